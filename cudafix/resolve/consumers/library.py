"""A CUDA library that was asked for: builds must be able to include it and link it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.data.libraries import LIBRARIES, CudaLibrary
from cudafix.model import variables
from cudafix.model.finding import Finding, Objection, fault
from cudafix.model.libraries import LibraryCopy, LibraryPick, Need
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.libraries import (
    MISSING,
    best_copy,
    conda_versions,
    copies,
    copy_objection,
    is_torchs,
    unmet_need,
)

_REASONS = {
    "named": "in use now, by {}",
    "toolkit": "the toolkit's own",
    "wheel": "the served Python's wheel",
    "conda": "the conda environment's",
    "search": "the newest in a searched folder that fits",
    "system": "the system's",
    "module": "from module load {}",
}


class LibraryConsumer(Consumer):
    needs_toolkit = True
    needs_compiler = True
    uses_wheels = False

    def __init__(self, need: Need) -> None:
        self.name, self.need, self.library = need.name, need, LIBRARIES[need.name]

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if context.judges_offers:
            # It is yet to be installed, and the library can come with it.
            fits = conda_versions(context, self.need, major(toolkit.version)) or best_copy(context, toolkit, self.need)
            unmet = None if fits else self.need
        else:
            unmet = unmet_need(context, toolkit, self.need)
        if unmet:
            yield Objection("library", MISSING, f"has no {wanted(unmet)} that fits")

    def picked(self, context: Context, selection: Selection) -> LibraryPick:
        copy = self._copy(context, selection)
        soname = self.library.main_soname(copy.lib) or ""
        number = copy.version or soname.partition(".so.")[2] or copy.cuda
        return LibraryPick(self.name, number, copy.source, copy.prefix)

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        copy, picked = self._copy(context, selection), self.picked(context, selection)
        reason = _REASONS[copy.source].format(copy.found_by)
        if self.library.ships_with == "nothing" and is_torchs(context, copy):
            reason += ", which torch loads"
        yield Pick(self.name, f"{picked.version or 'version unknown'}  {picked.path}", reason)

    def _copy(self, context: Context, selection: Selection) -> LibraryCopy:
        copy = best_copy(context, selection.toolkit, self.need) if selection.toolkit else None
        assert copy is not None
        return copy

    def diagnose(self, context: Context) -> Iterator[Finding]:
        toolkit = context.toolkit_on_path
        if toolkit is None:
            if context.host.toolkits:
                yield fault("nvcc-not-on-path", "A toolkit is installed, but no nvcc is on PATH.")
            return
        copy = _found_now(context, toolkit, self.library)
        includes = variables.include_folders(context.env)
        unseen = [
            header
            for header in self.library.headers
            if not (toolkit.has_header(header) or any(context.host.has(f"{path}/{header}") for path in includes))
        ]
        if not (self.library.headers_suffice or _is_linkable(context, toolkit, f"{self.library.stems[0]}.so")):
            unseen.append(f"{self.library.stems[0]}.so")
        if unseen:
            yield fault(MISSING, f"A build with the nvcc on PATH does not find {', '.join(unseen)}.")
        elif copy and (objection := copy_objection(context, toolkit, self.need, copy)):
            message = f"A build finds the {self.library.label} in {copy.prefix}, which {objection.reason}."
            yield fault(objection.cause, message)
        elif copy and not self.library.headers_suffice:
            soname = self.library.main_soname(copy.lib)
            if soname and context.host.loader.find(soname, context.env) is None:
                message = f"A program that links {soname} does not find it when it starts, unless it has an rpath."
                yield fault("cuda-library-not-found", message, "warning")


def picked_libraries(context: Context, selection: Selection) -> tuple[LibraryPick, ...]:
    served = (consumer for consumer in selection.consumers if isinstance(consumer, LibraryConsumer))
    return tuple(consumer.picked(context, selection) for consumer in served)


def wanted(need: Need) -> str:
    """`cuDNN 8`, or `cuDNN` if any major will do."""
    label = LIBRARIES[need.name].label
    return label if need.major is None else f"{label} {need.major}"


def _found_now(context: Context, toolkit: Toolkit, library: CudaLibrary) -> LibraryCopy | None:
    """The copy whose header a build with this toolkit's nvcc includes in the environment as it stands."""
    found = copies(context, toolkit, library)
    if toolkit.has_header(library.headers[0]):
        return next((copy for copy in found if copy.source == "toolkit"), None)
    by_folder = {copy.include.path: copy for copy in found}
    return next(filter(None, map(by_folder.get, variables.include_folders(context.env))), None)


def _is_linkable(context: Context, toolkit: Toolkit, name: str) -> bool:
    folders = variables.link_folders(context.env, context.host.system.machine)
    in_toolkit = any(name in listing.names for listing in toolkit.libraries)
    return in_toolkit or any(context.host.has(os.path.join(folder, name)) for folder in folders)
