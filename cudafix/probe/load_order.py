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
                found = next(filter(os.path.isfile, (f"{folder}/{name}" for folder in folders)), None)
                if name not in by_rpath:
                    by_rpath[name] = bool(found and not linking.runpath)
                    if found:
                        queue.append((found, rpath))
    return tuple(sorted(name for name, is_safe in by_rpath.items() if is_safe))


def _own_parts(path: str) -> list[str]:
    """The other files of the same library, which cuDNN and nvrtc open by name when they need them."""
    folder, name = os.path.split(path)
    library = library_of_file(name)
    return [other for other in names_in(folder) if ".so." in other and library_of_file(other) is library]


def _folders(entries: Sequence[str], path: str) -> list[str]:
    origin = os.path.dirname(path)
    return [entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for entry in entries]


def linking_of(path: str) -> Linking:
    """What a library asks of the loader; nothing if the file is no library."""
    if not os.path.isfile(path):
        return Linking()
    try:
        with open(path, "rb") as file:
            return read_elf(Span.of(file, os.path.getsize(path))).linking
    except (OSError, Malformed):
        return Linking()
