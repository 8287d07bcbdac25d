"""The headers and libraries of another toolkit that the environment puts before the picked one's."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from cudafix.model import variables
from cudafix.model.environment import path_entries
from cudafix.model.finding import Finding, fault
from cudafix.model.generated import FOLDERS
from cudafix.model.record import record
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context


@record
class Intruder:
    variable: str
    spelling: str
    """The entry or the flag, as the variable has it."""
    option: str | None
    """-I, -isystem or -L for a flag; None for an entry of a search path."""
    cuda: str


def intrusion_faults(context: Context, toolkit: Toolkit) -> Iterator[Finding]:
    for found in intruders(context, toolkit):
        mixes = f"mixes CUDA {short(found.cuda)} into builds with {short(toolkit.version)}"
        is_same_major = major(found.cuda) == major(toolkit.version)
        message = f"{found.variable} has {found.spelling}, which {mixes}."
        yield fault("toolkit-parts-mixed", message, "warning" if is_same_major else "error")


def intruders(context: Context, toolkit: Toolkit) -> Iterator[Intruder]:
    """The folders of other releases that no folder of the toolkit's own release comes before."""
    own = toolkit.part_versions.get("headers", toolkit.version)
    for name in variables.HEADER_PATH_VARIABLES:
        for entry, cuda in _with_releases(context, path_entries(context.env, name)):
            if short(cuda) != short(own):
                yield Intruder(name, entry, None, cuda)
            elif _is_our_copy(context, toolkit, entry):
                break
    for name in (*variables.HOST_FLAG_VARIABLES, *variables.CUDA_FLAG_VARIABLES):
        shielded: set[str] = set()
        for flag in variables.folder_flags(context.env.get(name, "")):
            for _, cuda in _with_releases(context, flag.folders):
                # Host code builds with any headers of its major; nvcc's own steps need those of its release.
                is_strict = name in variables.CUDA_FLAG_VARIABLES and flag.option != "-L"
                if short(cuda) == short(own):
                    shielded.add(flag.option)
                elif flag.option not in shielded and (is_strict or major(cuda) != major(own)):
                    yield Intruder(name, flag.spelling, flag.option, cuda)


def _with_releases(context: Context, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    for folder in dict.fromkeys(folders):
        if cuda := context.host.cuda_folders.get(os.path.normpath(folder)):
            yield folder, cuda


def _is_our_copy(context: Context, toolkit: Toolkit, entry: str) -> bool:
    """Whether a script put it there. The toolkit's own folder shields nothing: given -isystem too, gcc demotes it."""
    return entry.startswith(f"{context.request.home}/{FOLDERS}/") and not entry.startswith(f"{toolkit.root}/")
