"""The files and folders whose change voids an answer of the probe's cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from cudafix.model.libraries import preload_entries
from cudafix.model.toolchain import Toolkit
from cudafix.model.variables import absolute_entries
from cudafix.system.files import names_in

LD_CACHE = "/etc/ld.so.cache"
_READ_HEADERS = ("cuda_runtime_api.h", "crt/host_config.h", "crt/math_functions.h")


def loader_sources(env: Mapping[str, str]) -> list[str]:
    """Those that decide which libraries a program starts with."""
    return [LD_CACHE, *absolute_entries(env, "LD_LIBRARY_PATH"), *filter(os.path.isabs, preload_entries(env))]


def folder_sources(folder: str, names: Iterable[str]) -> list[str]:
    """A folder, and those entries that can change while it does not: `names` that link out of it, and dead links."""
    wanted = set(names)
    links = [name for name in names_in(folder) if os.path.islink(f"{folder}/{name}")]
    outward = [name for name in links if "/" in os.readlink(f"{folder}/{name}")]
    return [
        folder,
        *(f"{folder}/{name}" for name in outward if name in wanted or not os.path.exists(f"{folder}/{name}")),
    ]


def toolkit_sources(toolkit: Toolkit) -> Iterator[str]:
    """Each file of a toolkit that was run or read, and each folder whose entries count."""
    root, include = toolkit.root, toolkit.includes[0].path
    yield from filter(None, map(toolkit.programs.get, ("nvcc", "nvcc.profile", "ptxas", "cicc")))
    yield from (f"{include}/{name}" for name in _READ_HEADERS)
    targets = [f"{root}/targets/{name}" for name in names_in(f"{root}/targets")]
    for folder in (root, f"{root}/nvvm", f"{root}/targets", *targets):
        yield from folder_sources(folder, names_in(folder))
    yield from (f"{root}/nvvm/lib64", f"{root}/libdevice" if toolkit.layout == "debian" else f"{root}/nvvm/libdevice")
    if toolkit.missing:
        yield f"{root}/nvvm/bin"
    for folder in {os.path.dirname(path) for name, path in toolkit.programs.items() if name != "cicc"}:
        yield from folder_sources(folder, toolkit.programs)
    for listing in filter(None, (*toolkit.includes, *toolkit.libraries, toolkit.libnvvm)):
        yield from folder_sources(listing.path, listing.names)
    # Two levels up lie a wheel's version, in site-packages, and the HPC SDK's math libraries.
    above = os.path.dirname(os.path.dirname(root))
    if toolkit.layout == "wheel":
        yield above
    elif toolkit.layout in ("standard", "nvhpc"):
        yield f"{above}/math_libs/{os.path.basename(root)}"


def real_sources(path: str) -> Iterator[str]:
    """The real file behind a path, and the folder of each link on the way to it.

    gcc spells one folder in many ways, and the compilers of one site share most of theirs.
    """
    yield os.path.realpath(path)
    while path != os.path.dirname(path):
        if os.path.islink(path):
            folder = os.path.realpath(os.path.dirname(path))
            yield folder
            if os.path.exists(path):
                yield from real_sources(os.path.join(folder, os.readlink(path)))
        path = os.path.dirname(path)
