"""The settings by which plain g++, CMake and setup scripts find the toolkit's headers and libraries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from cudafix.data.libraries import LIBRARIES
from cudafix.model import variables
from cudafix.model.environment import Insert, Prepend
from cudafix.model.libraries import Listing
from cudafix.model.plan import LINK_STUB, Folder, GeneratedFile
from cudafix.model.toolchain import Toolkit
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.lending import header_listings, lent_copies, lent_libstdcxx
from cudafix.resolve.rules.libraries import best_copy, needs_of
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder


def configure_libraries(context: Context, selection: Selection, draft: Draft) -> None:
    toolkit, compiler, home = selection.toolkit, selection.compiler, draft.cuda_home
    if not (toolkit and compiler and home and any(consumer.builds for consumer in selection.consumers)):
        return
    _set_search_paths(context, toolkit, home, draft)
    _point_at_separate_libraries(context, toolkit, home, draft)
    if newer := lent_libstdcxx(context, toolkit, compiler):
        # Never an older one than programs get now, or than the compiler's own output needs.
        loaded = context.host.loader.find(libstdcxx.NAME, context.env)
        newest = libstdcxx.newest([newer, loaded, libstdcxx.replacement(context, compiler)]) or newer
        draft.runtime[libstdcxx.NAME] = newest.path


def _set_search_paths(context: Context, toolkit: Toolkit, home: str, draft: Draft) -> None:
    why = "so that plain g++ finds CUDA's headers and libraries"
    stubs = toolkit.stubs if _own_stub(context, toolkit, "libcuda.so") else None
    if made := stub_folder(context, toolkit):
        stubs = draft.add(made)
        draft.settings.append(Insert("CMAKE_LIBRARY_PATH", stubs, "so that CMake finds the driver's libraries"))
    draft.settings.append(
        Prepend("LIBRARY_PATH", f"{draft.add(_linker_folder(context, toolkit, home, draft))}/lib", why)
    )
    if stubs:
        draft.settings.append(Insert("LIBRARY_PATH", stubs, "the driver's libraries, for the linker alone"))
    if needs_of(context):
        draft.settings.append(Prepend("CPATH", f"{home}/include", why))
    else:
        draft.settings.append(Insert("CPATH", f"{home}/include", why))
    if any("cccl" in folder.names for folder in header_listings(context, toolkit)):
        # A system path, as nvcc makes it, so that a project's own Thrust still comes first.
        draft.settings.append(Insert("CPLUS_INCLUDE_PATH", f"{home}/include/cccl", "Thrust and CUB, for host code"))


def _linker_folder(context: Context, toolkit: Toolkit, home: str, draft: Draft) -> Folder:
    """The toolkit's libraries again, for LIBRARY_PATH.

    CMake writes no RUNPATH for a folder that is on that path, so its programs would start only under the script.
    """
    links = {name: f"{listing.path}/{name}" for listing in reversed(toolkit.libraries) for name in listing.names}
    files: list[GeneratedFile] = []
    if view := next((folder for folder in draft.folders if folder.path == home), None):
        links = {os.path.basename(name): path for name, path in view.links.items() if name.startswith("lib64/lib")}
        scripts = (file for file in view.files if file.name.startswith("lib64/"))
        files += (replace(file, name=f"lib/{os.path.basename(file.name)}") for file in scripts)
    links = {f"lib/{name}": path for name, path in links.items()}
    return generated_folder(context, "linker", links, tuple(files), forbidden=":;")


def _point_at_separate_libraries(context: Context, toolkit: Toolkit, home: str, draft: Draft) -> None:
    """Set the variables by which builds find cuDNN and NCCL, which they do not expect in a toolkit."""
    served = {copy.name for copy in lent_copies(context, toolkit)}
    served.update(need.name for need in needs_of(context) if best_copy(context, toolkit, need))
    separate = [row for row in LIBRARIES.values() if row.name in served and row.ships_with == "nothing"]
    for library in separate:
        folders = {name: os.path.normpath(os.path.join(home, below)) for name, below in library.variables.items()}
        draft.assign(f"where builds look for {library.label}", **folders)
    if separate:
        why = f"so that CMake finds {', '.join(library.label for library in separate)}"
        draft.settings.append(Prepend("CMAKE_INCLUDE_PATH", f"{home}/include", why))
        draft.settings.append(Prepend("CMAKE_LIBRARY_PATH", f"{home}/lib64", why))


def stub_folder(context: Context, toolkit: Toolkit) -> Folder | None:
    """Stubs for -lcuda and -lnvidia-ml, if the toolkit lacks one and the linker would find no real library either.

    They have no versioned name, and the loader refuses those that cudafix makes, so none can stand in for a driver.
    """
    includes = header_listings(context, toolkit)
    links, files = {}, []
    for library in (row for row in LIBRARIES.values() if row.ships_with == "driver"):
        name = f"{library.stems[0]}.so"
        if own := _own_stub(context, toolkit, name):
            links[name] = own
        elif (headers := _paths_of(library.declared_in, includes)) and not _is_linkable(context, name):
            values = {"SONAME": (f"{name}.1",), "SYMBOLS": (library.symbol_pattern,), "HEADERS": headers}
            files.append(GeneratedFile(name, LINK_STUB, values))
    return generated_folder(context, "stubs", links, tuple(files), forbidden=":;") if files else None


def _own_stub(context: Context, toolkit: Toolkit, name: str) -> str | None:
    path = f"{toolkit.stubs}/{name}"
    return path if toolkit.stubs and context.host.has(path) else None


def _paths_of(headers: Sequence[str], includes: Sequence[Listing]) -> tuple[str, ...]:
    holders = {name: folder.path for folder in reversed(includes) for name in headers if name in folder.names}
    return tuple(f"{folder}/{name}" for name, folder in sorted(holders.items()))


def _is_linkable(context: Context, name: str) -> bool:
    """Whether the system's own folders give it, on a script that serves only this machine."""
    folders = variables.system_library_folders(context.host.system.machine)
    return context.target.local and any(context.host.has(f"{folder}/{name}") for folder in folders)
