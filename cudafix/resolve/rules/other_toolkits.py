"""The headers and libraries of another toolkit that the environment puts before the picked one's."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.model import variables
from cudafix.model.environment import DropFlag, Remove, path_entries
from cudafix.model.finding import Finding, fault
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context


def removals(context: Context, toolkit: Toolkit) -> Iterator[Remove | DropFlag]:
    for name, entry, cuda in _intruders(context, toolkit):
        why = f"the files of CUDA {short(cuda)} would come before the toolkit's own"
        yield Remove(name, entry, why) if name in variables.INCLUDE_VARIABLES else DropFlag(name, entry, why)


def intrusion_faults(context: Context, toolkit: Toolkit) -> Iterator[Finding]:
    for name, entry, cuda in _intruders(context, toolkit):
        message = f"{name} has {entry}, which mixes CUDA {short(cuda)} into builds with {short(toolkit.version)}."
        yield fault("toolkit-parts-mixed", message, "warning" if major(cuda) == major(toolkit.version) else "error")


def _intruders(context: Context, toolkit: Toolkit) -> Iterator[tuple[str, str, str]]:
    """Each as its variable, its spelling there, and its release."""
    releases, own = context.host.cuda_folders, toolkit.part_versions.get("headers", toolkit.version)
    for name in variables.INCLUDE_VARIABLES:
        for entry in dict.fromkeys(path_entries(context.env, name)):
            if (cuda := releases.get(os.path.normpath(entry))) and short(cuda) != short(own):
                yield name, entry, cuda
    for name in variables.HOST_FLAG_VARIABLES:
        for flag, folder in variables.folder_flags(context.env.get(name, "")).items():
            # Host code builds with any headers of its major, and may need the other libraries in that folder.
            if (cuda := releases.get(folder)) and major(cuda) != major(own):
                yield name, flag, cuda
