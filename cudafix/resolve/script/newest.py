"""Keep the runtime folder from handing a program an older library than its own.

LD_LIBRARY_PATH outranks a program's RUNPATH and the ld cache. So each link leads to the newest copy
that is known, and where that copy would not do for the consumers, the user is told.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.data.libraries import is_cuda_library, library_of_file
from cudafix.model.libraries import Library, Listing, first_library, stem
from cudafix.model.versions import release, version
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.archs import driver_reads_ptx
from cudafix.resolve.rules.library_path import library_name, wheel_library
from cudafix.resolve.rules.python_parts import known_folders
from cudafix.resolve.script.draft import Draft

_NAMED_IN_A_WARNING = 6


def keep_newer_copies(context: Context, selection: Selection, draft: Draft) -> None:
    """Point each runtime link at the newest known copy, or warn of the one that it outranks."""
    outranked: dict[str, list[str]] = {}
    for name, path in list(draft.runtime.items()):
        ours = _versioned(context, name, path)
        if ours is None:
            continue
        on_path = first_library(context.host.loader.on_path(context.env), name)
        # With a copy on the path, RUNPATH and the ld cache had no say before either.
        rivals = [on_path] if on_path else _copies_off_path(context, name)
        newer = [rival for rival in rivals if rival.path != path and _rank(rival) > _rank(ours)]
        if not newer:
            continue
        newest = max(newer, key=_rank)
        if on_path or not _serves_the_consumers(context, selection, newest):
            outranked.setdefault(newest.folder, []).append(name)
        else:
            draft.runtime |= _with_its_parts(context, newest)
    for folder, names in outranked.items():
        listed = ", ".join(sorted(names)[:_NAMED_IN_A_WARNING]) + (", ..." if len(names) > _NAMED_IN_A_WARNING else "")
        draft.warn(
            f"A program that takes {listed} from {folder} will get an older copy, and may miss a symbol.",
            f"Start such a program with {folder} first on LD_LIBRARY_PATH.",
        )


def _with_its_parts(context: Context, library: Library) -> dict[str, str]:
    """Links to a library and to what it finds through $ORIGIN, which a link moves."""
    beside = (listing for listing in _programs_folders(context) if listing.path == library.folder)
    names = [name for listing in beside for name in listing.sonames if library_name(name) == library_name(library.name)]
    parts = [library.path, *(f"{library.folder}/{name}" for name in names)]
    needs = [path for part in parts for path in context.host.loader.private_needs.get(part, ())]
    return {os.path.basename(path): path for path in (*needs, *parts)}


def _rank(library: Library) -> tuple[int, ...]:
    """Its place among the copies of one library. CUDA's add symbols by release, and libstdc++ in its last digit."""
    if library.version is None:
        return ()
    return version(library.version).release if library.name == libstdcxx.NAME else release(library.version)


def _versioned(context: Context, name: str, path: str) -> Library | None:
    """The link's target with its version; None if that is unknown, or the library is not CUDA's or libstdc++."""
    if name != libstdcxx.NAME and (not is_cuda_library(name) or stem(name) == "libnvvm"):
        return None
    host = context.host
    copies = [listing.library(name) for listing in known_folders(context)]
    copies += (compiler.libstdcxx for compiler in host.compilers)
    return next((copy for copy in (*copies, *host.loader.system) if copy and copy.path == path and copy.version), None)


def _copies_off_path(context: Context, name: str) -> list[Library]:
    host = context.host
    copies = [host.loader.from_system(name), *(listing.library(name) for listing in _programs_folders(context))]
    if name == libstdcxx.NAME:
        # conda's compiler writes an RPATH, which nothing outranks.
        copies += (found.libstdcxx for found in host.compilers if found.origin != "conda" and not found.modules)
    return list(filter(None, copies))


def _programs_folders(context: Context) -> Iterator[Listing]:
    """Where a RUNPATH may lead. A module puts its own folders in front of ours, and our installs are ours alone."""
    yield from context.host.loader.beside_programs
    for toolkit in context.host.toolkits:
        if not (toolkit.modules or toolkit.view_of or toolkit.root in context.request.installed_prefixes):
            yield from toolkit.libraries


def _serves_the_consumers(context: Context, selection: Selection, library: Library) -> bool:
    """Whether this newer copy can stand in for the one that was picked."""
    if context.request.nodes:
        # Nobody has asked the nodes whether they see it.
        return False
    if library_name(library.name) == "nvrtc":
        # The frameworks have picked theirs, and a newer one writes newer PTX.
        has_frameworks = any(consumer.uses_wheels for consumer in selection.consumers)
        return not has_frameworks and driver_reads_ptx(context, library.version or "0") is not False
    row = library_of_file(library.name)
    # The math libraries come in matched sets, and a newer one would split the wheels' set.
    return row is None or row.newest_wins or wheel_library(context, library.name) is None
