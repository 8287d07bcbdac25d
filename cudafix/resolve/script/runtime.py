"""The runtime folder: only the libraries that would otherwise not be found, or be found too old."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from cudafix.data.libraries import LIBRARIES, is_cuda_library
from cudafix.model.libraries import Library, Listing, first_library, stem
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import release
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.lending import library_listings
from cudafix.resolve.rules.library_path import LIBCUDA, LIBCUDA_NAMES, Harm, wheel_library
from cudafix.resolve.rules.python_parts import with_builtins

_NEWEST_WINS = {name for row in LIBRARIES.values() if row.newest_wins for name in row.stems}


def runtime_links(context: Context, selection: Selection, harms: Sequence[Harm]) -> dict[str, str]:
    """The links that the set needs: the driver, the toolkit's libraries and the compiler's libstdc++."""
    kept = _kept_folders(context, harms)
    links = driver_links(context, context.libcuda.path) if context.libcuda and _needs_driver(context, kept) else {}
    if selection.toolkit:
        links |= _toolkit_links(context, selection.toolkit, kept)
    if selection.toolkit and selection.compiler:
        # conda's compiler writes its own folder into what it links, which serves programs but not extensions.
        served = selection.compiler.origin == "conda" and not any(
            consumer.imports_its_builds for consumer in selection.consumers
        )
        if not served and (library := libstdcxx.replacement(context, selection.compiler)):
            links[libstdcxx.NAME] = library.path
    return links


def _kept_folders(context: Context, harms: Iterable[Harm]) -> list[Listing]:
    """The folders on LD_LIBRARY_PATH, less the files that must not be loaded."""
    gone = {(harm.folder.path, name) for harm in harms for name in harm.names}
    return [
        Listing(one.path, tuple(name for name in one.names if (one.path, name) not in gone), one.versions)
        for one in context.host.loader.on_path(context.env)
    ]


def driver_links(context: Context, libcuda: str) -> dict[str, str]:
    """Links to the libcuda at this path, here or on the nodes, and to the parts that it loads by name."""
    companions = (found.companions for machine in context.machines if (found := machine.driver.library_at(libcuda)))
    links = {name: f"{os.path.dirname(libcuda)}/{name}" for names in companions for name in names}
    return links | dict.fromkeys(LIBCUDA_NAMES, libcuda)


def _needs_driver(context: Context, kept: Sequence[Listing]) -> bool:
    """Whether the loader would miss the working driver, with or without the user's LD_LIBRARY_PATH."""
    if context.target.compat and context.libcuda and context.libcuda.kind == "compat":
        # The script puts that one's whole folder in front, on the machines that need it.
        return False
    system = context.host.loader.from_system(LIBCUDA)
    reached = (system, first_library(kept, LIBCUDA) or system)
    return not all(library and context.host.driver.library_at(library.path) == context.libcuda for library in reached)


def _toolkit_links(context: Context, toolkit: Toolkit, kept: Sequence[Listing]) -> dict[str, str]:
    folders = library_listings(context, toolkit)
    names = {name for folder in folders for name in folder.sonames if is_cuda_library(name)}
    # libnvvm keeps one soname across CUDA majors, and everyone who needs it opens it by path.
    sources = (_source(context, toolkit, name, folders, kept) for name in names if stem(name) != "libnvvm")
    links = {library.name: library.path for library in sources if library}
    for name, path in list(links.items()):
        if stem(name) == "libnvrtc":
            links |= with_builtins(context, Library(path))
    return links


def _source(
    context: Context, toolkit: Toolkit, name: str, folders: Sequence[Listing], kept: Sequence[Listing]
) -> Library | None:
    """The copy to link under this name; None if the system already gives a good one, or none is safe."""
    own = first_library(folders, name)
    assert own is not None
    wheel = wheel_library(context, name)
    own_version = own.version or (toolkit.version if stem(name) == "libcudart" else None)
    loaded = first_library(context.host.loader.on_path(context.env), name)
    found = [machine.loader.from_system(name) for machine in context.machines]
    if all(library and _is_as_good(library, own, own_version) for library in (*found, loaded or own)):
        return None
    if wheel and not _is_older(wheel.version, own_version):
        own, own_version = wheel, wheel.version
    elif wheel and stem(name) not in _NEWEST_WINS:
        # The math libraries come in matched sets: ours would split the wheels' set, and theirs is too old for us.
        return None
    if loaded is None or loaded != first_library(kept, name) or (wheel and loaded.version is None):
        return own
    # What the user's programs load now stays, unless it is known to be older.
    return own if _is_older(loaded.version, own_version) else loaded


def _is_as_good(library: Library, own: Library, own_version: str | None) -> bool:
    """A copy that does not tell its version may be any."""
    return library.path == own.path or (library.version is not None and not _is_older(library.version, own_version))


def _is_older(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and release(one) < release(other)
