"""What the dynamic loader would find."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cudafix.data.libraries import is_cuda_library
from cudafix.model.environment import path_entries
from cudafix.model.libraries import DRIVER_LIBRARY, Listing, Loader
from cudafix.model.python import Python
from cudafix.model.variables import absolute_entries, system_library_folders
from cudafix.probe.libraries import library_at, list_folder, with_versions
from cudafix.probe.load_order import found_by_rpath, preloads, private_needs
from cudafix.system import child
from cudafix.system.files import read_or_empty

_LDCONFIGS = ("/sbin/ldconfig", "/usr/sbin/ldconfig")
_CACHE_LINE = re.compile(r"^\s*(\S+) \(libc6,(?:x86-64|AArch64|64bit)[^)]*\) => (.+)$", re.MULTILINE)
_ALWAYS_SOUGHT = ("libcuda.so.1", "libcuda.so", "libstdc++.so.6")


def probe_loader(envs: Sequence[Mapping[str, str]], machine: str) -> Loader:
    entries = dict.fromkeys(entry for env in envs for entry in path_entries(env, "LD_LIBRARY_PATH"))
    folders = filter(None, map(_path_folder, filter(os.path.isabs, entries)))
    cached = _ld_cache()
    defaults = [f"{folder}/{name}" for folder in system_library_folders(machine) for name in _ALWAYS_SOUGHT]
    defaults = [path for path in defaults if not _is_32_bit(*os.path.split(path))]
    system = filter(None, map(library_at, dict.fromkeys([*cached, *defaults])))
    beside = tuple(_beside_programs(envs[0]))
    theirs = (f"{listing.path}/{name}" for listing in beside for name in listing.sonames)
    links = {entry: f"{entry}/libcuda.so.1" for entry in entries}
    return Loader(
        tuple(folders),
        tuple(system),
        tuple(path for path in cached if "/libcuda.so" in path),
        preloads=preloads(envs),
        beside_programs=beside,
        private_needs={
            path: needs for path in theirs if (needs := private_needs(path, system_library_folders(machine)))
        },
        awaited_drivers={
            entry: os.readlink(link)
            for entry, link in links.items()
            if os.path.islink(link) and not os.path.exists(link)
        },
    )


def with_torch_rpath(loader: Loader, python: Python | None) -> Loader:
    """The loader with what torch keeps out of LD_LIBRARY_PATH's reach. That is read only if the path has a rival."""
    has_rival = any(is_cuda_library(name) for folder in loader.folders for name in folder.versions)
    if python and "torch" in python.modules and has_rival:
        return replace(loader, by_torch_rpath=found_by_rpath(python.modules["torch"]))
    return loader


def _beside_programs(env: Mapping[str, str]) -> Iterator[Listing]:
    """The library folders beside PATH's entries, but for the system's, a toolkit's and conda's, which uses RPATH."""
    prefixes = dict.fromkeys(map(os.path.dirname, absolute_entries(env, "PATH")))
    for prefix in prefixes:
        if prefix not in ("/", "/usr") and not any(
            os.path.isdir(f"{prefix}/{name}") for name in ("conda-meta", "nvvm")
        ):
            listings = (list_folder(f"{prefix}/{name}", _matters) for name in ("lib", "lib64"))
            yield from (with_versions(listing) for listing in listings if listing.sonames)


def _is_nvidia(name: str) -> bool:
    return bool(is_cuda_library(name) or DRIVER_LIBRARY.match(name))


def _matters(name: str) -> bool:
    return _is_nvidia(name) or name == "libstdc++.so.6"


def _path_folder(entry: str) -> Listing | None:
    listing = list_folder(entry, lambda name: ".so" in name and not _is_32_bit(entry, name))
    if not any(map(_is_nvidia, listing.names)):
        # Such a folder is never taken off the path, so its other libraries need no record.
        listing = Listing(entry, tuple(filter(_matters, listing.names)))
    return with_versions(listing, _matters) if listing.names else None


def _is_32_bit(folder: str, name: str) -> bool:
    """Whether this is a 32-bit library, which the loader passes over. Only the driver and libstdc++ come so."""
    return name in _ALWAYS_SOUGHT and read_or_empty(f"{folder}/{name}", 5) == "\x7fELF\x01"


def _ld_cache() -> list[str]:
    ldconfig = next(filter(os.path.exists, _LDCONFIGS), None)
    output = child.run([ldconfig, "-p"], {}).stdout if ldconfig else ""
    return [path for name, path in _CACHE_LINE.findall(output) if _matters(name)]
