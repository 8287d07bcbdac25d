"""Where the dynamic loader would find the CUDA libraries and libstdc++ that a binary links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from cudafix.binary.gpu_code import Contents
from cudafix.data.libraries import is_cuda_library
from cudafix.model import variables
from cudafix.model.binary import Binary, LinkedLibrary
from cudafix.model.environment import path_entries
from cudafix.model.host import Host
from cudafix.probe.libraries import chunks
from cudafix.probe.search_folders import search_folders

LIBSTDCXX = "libstdc++.so.6"
_MOST_FOLDERS = 200


def with_needs(contents: Contents, host: Host, *, is_package: bool) -> Iterator[Binary]:
    """Each binary with the CUDA libraries and libstdc++ that it links, and where they are found.

    A package loads its own libraries and the wheels' before its extensions, so those count as found.
    """
    in_package = is_package or contents.is_wheel
    beside = {os.path.basename(binary.path): binary.path for binary in contents.binaries} if in_package else {}
    versions_in = cache(_versions_in)
    for binary in contents.binaries:
        needs = []
        for name in binary.linking.needed:
            in_python = in_package or _is_extension(binary)
            if name == LIBSTDCXX:
                own = host.python.own_libstdcxx if host.python and in_python else None
                found = own.path if own else _locate(name, binary, host, in_python=False)
                wanted = binary.linking.libstdcxx_versions if found else ()
                needs.append(
                    LinkedLibrary(
                        name, found, tuple(version for version in wanted if version not in versions_in(found))
                    )
                )
            elif is_cuda_library(name) and "/" not in name and not contents.brings_cuda:
                needs.append(LinkedLibrary(name, _locate(name, binary, host, in_python) or beside.get(name)))
        yield replace(binary, needs=tuple(needs))


def _is_extension(binary: Binary) -> bool:
    links_torch = any(name.startswith(("libtorch", "libc10")) for name in binary.linking.needed)
    return links_torch or bool(re.search(r"\.(cpython-[\w-]+|abi3)\.so$", binary.path))


def _locate(name: str, binary: Binary, host: Host, in_python: bool) -> str | None:
    linking = binary.linking
    # A program's $ORIGIN is where its file really lies. A library's is the folder that it was asked for in.
    is_library = ".so" in os.path.basename(binary.path)
    origin = os.path.dirname(os.path.abspath(binary.path) if is_library else os.path.realpath(binary.path))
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
