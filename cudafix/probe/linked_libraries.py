"""Where the dynamic loader would find the CUDA libraries and libstdc++ that a binary links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from cudafix.binary.gpu_code import Contents, with_file
from cudafix.binary.spans import Malformed
from cudafix.binary.symbols import given_symbols, needed_symbols
from cudafix.data.libraries import is_cuda_library
from cudafix.model import variables
from cudafix.model.binary import Binary, LinkedLibrary
from cudafix.model.environment import path_entries
from cudafix.model.host import Host
from cudafix.probe.libraries import chunks
from cudafix.probe.search_folders import search_folders

LIBSTDCXX = "libstdc++.so.6"
_MOST_FOLDERS = 200


def with_linked_libraries(contents: Contents, host: Host, *, is_package: bool) -> Iterator[Binary]:
    """Each binary with the CUDA libraries and libstdc++ that it links, and where they are found.

    A package loads its own libraries and the wheels' before its extensions, so those count as found.
    """
    in_package = is_package or contents.is_wheel
    beside = {os.path.basename(binary.path): binary.path for binary in contents.binaries} if in_package else {}
    versions_in = cache(_versions_in)
    for binary in contents.binaries:
        needs = []
        in_python = in_package or _is_extension(binary)
        for name in binary.linking.needed:
            if name == LIBSTDCXX:
                own = host.python.own_libstdcxx if host.python and in_python else None
                found = own.path if own else _locate(name, binary, host, in_python=False)
                wanted = binary.linking.libstdcxx_versions if found else ()
                lacks = tuple(version for version in wanted if version not in versions_in(found))
                needs.append(LinkedLibrary(name, found, lacks))
            elif is_cuda_library(name) and "/" not in name and not contents.brings_cuda:
                found = _locate(name, binary, host, in_python) or beside.get(name)
                needs.append(_against_own_copy(binary, LinkedLibrary(name, found)))
        yield replace(binary, needs=tuple(needs))


def _is_extension(binary: Binary) -> bool:
    links_torch = any(name.startswith(("libtorch", "libc10")) for name in binary.linking.needed)
    return links_torch or bool(re.search(r"\.(cpython-[\w-]+|abi3)\.so$", binary.path))


def _origin(binary: Binary) -> str:
    """Its $ORIGIN: where a program's file really lies, and the folder that a library was asked for in."""
    is_library = ".so" in os.path.basename(binary.path)
    return os.path.dirname(os.path.abspath(binary.path) if is_library else os.path.realpath(binary.path))


def _against_own_copy(binary: Binary, need: LinkedLibrary) -> LinkedLibrary:
    """The need with the symbols that the binary loses, if LD_LIBRARY_PATH outranks the copy in its RUNPATH."""
    folders = search_folders(binary.linking.runpath[:_MOST_FOLDERS], _origin(binary))
    own = next(filter(os.path.isfile, (os.path.normpath(f"{folder}/{need.name}") for folder in folders)), None)
    if not (own and need.found) or need.found == own:
        return need
    try:
        lost = with_file(own, given_symbols) - with_file(need.found, given_symbols)
        lacks = tuple(name for name in with_file(binary.path, needed_symbols) if name.encode() in lost)
    except (Malformed, OSError):
        return need
    return replace(need, lacks=lacks, outranks=own)


def _locate(name: str, binary: Binary, host: Host, in_python: bool) -> str | None:
    """The file that the loader would give the binary under this name."""
    linking, origin = binary.linking, _origin(binary)
    own = search_folders((linking.runpath or linking.rpath)[:_MOST_FOLDERS], origin)
    on_path = search_folders(path_entries(host.env, "LD_LIBRARY_PATH"), origin)
    # RPATH outranks LD_LIBRARY_PATH; RUNPATH, which replaces it, does not.
    folders = [*on_path, *own] if linking.runpath else [*own, *on_path]
    if in_python and host.python:
        folders += [wheel.lib.path for wheel in host.python.wheels]
        if host.python.kind == "conda":
            folders.append(f"{host.python.prefix}/lib")
        if "torch" in host.python.modules:
            folders.append(f"{host.python.modules['torch']}/lib")
    cached = host.loader.from_system(name)
    paths = [os.path.join(folder, name) for folder in folders] + ([cached.path] if cached else [])
    paths += [os.path.join(folder, name) for folder in variables.system_library_folders(host.system.machine)]
    return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), None)


def _versions_in(path: str) -> frozenset[str]:
    pattern = re.compile(rb"(?:GLIBCXX|CXXABI)_[\w.]{1,24}(?=\0)")
    return frozenset(name.decode() for chunk in chunks(path) for name in pattern.findall(chunk))
