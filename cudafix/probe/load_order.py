"""The libraries that load whatever LD_LIBRARY_PATH says: the preloaded ones, and those that torch's RPATH finds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from cudafix.binary.elf import read_elf
from cudafix.binary.spans import Malformed, Span
from cudafix.data.libraries import is_cuda_library, library_of_file
from cudafix.model.binary import Linking
from cudafix.model.libraries import Library, Preload, preload_entries
from cudafix.probe.libraries import library_version
from cudafix.probe.search_folders import search_folders
from cudafix.system.files import names_in

# In the order in which `import torch` loads them.
_TORCH_LIBRARIES = ("libtorch_global_deps.so", "libtorch_cuda.so")


def preloads(envs: Sequence[Mapping[str, str]]) -> tuple[Preload, ...]:
    """The files that LD_PRELOAD names by path. A bare name is looked for like any other library."""
    entries = dict.fromkeys(entry for env in envs for entry in preload_entries(env) if "/" in entry)
    sonames = {entry: linking_of(entry).soname for entry in entries}
    return tuple(
        Preload(entry, soname, Library(os.path.abspath(entry), library_version(entry)))
        for entry, soname in sonames.items()
        if soname
    )


def found_by_rpath(torch_folder: str) -> tuple[str, ...]:
    """The CUDA libraries that torch loads through an RPATH, which outranks LD_LIBRARY_PATH.

    The first file to ask for a library decides. It inherits the RPATH of the files that led to it,
    unless it has a RUNPATH, which LD_LIBRARY_PATH outranks.
    """
    by_rpath: dict[str, bool] = {}
    for first in _TORCH_LIBRARIES:
        queue: list[tuple[str, list[str]]] = [(f"{torch_folder}/lib/{first}", [])]
        for path, inherited in queue:
            linking = linking_of(path)
            rpath = [*_folders(() if linking.runpath else linking.rpath, path), *inherited]
            folders = _folders(linking.runpath, path) or rpath
            for name in filter(is_cuda_library, (*linking.needed, *_own_parts(path))):
                found = _first_file(folders, name)
                if name not in by_rpath:
                    by_rpath[name] = bool(found and not linking.runpath)
                    if found:
                        queue.append((found, rpath))
    return tuple(sorted(name for name, is_safe in by_rpath.items() if is_safe))


def private_needs(path: str, usual: Sequence[str]) -> tuple[str, ...]:
    """What a library loads from its own RPATH or RUNPATH, however indirectly, and the `usual` folders lack."""
    found = [path]
    for file in found:
        linking = linking_of(file)
        folders = _folders(linking.runpath or linking.rpath, file)
        for name in linking.needed:
            own = _first_file(folders, name)
            if own and own not in found and not (is_cuda_library(name) or _first_file(usual, name)):
                found.append(own)
    return tuple(found[1:])


def _first_file(folders: Sequence[str], name: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.normpath(f"{folder}/{name}") for folder in folders)), None)


def _own_parts(path: str) -> list[str]:
    """The other files of the same library, which cuDNN and nvrtc open by name when they need them."""
    folder, name = os.path.split(path)
    library = library_of_file(name)
    return [other for other in names_in(folder) if ".so." in other and library_of_file(other) is library]


def _folders(entries: Sequence[str], path: str) -> list[str]:
    return search_folders(entries, os.path.dirname(path))


def linking_of(path: str) -> Linking:
    """What a library asks of the loader; nothing if the file is no library."""
    if not os.path.isfile(path):
        return Linking()
    try:
        with open(path, "rb") as file:
            return read_elf(Span.of(file, os.path.getsize(path))).linking
    except (OSError, Malformed):
        return Linking()
