"""What the dynamic loader would find."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from cudafix.data.libraries import is_cuda_library
from cudafix.model.environment import path_entries
from cudafix.model.libraries import DRIVER_LIBRARY, Listing, Loader
from cudafix.model.variables import system_library_folders
from cudafix.probe.libraries import library_at, list_folder, with_versions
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
    return Loader(tuple(folders), tuple(system), tuple(path for path in cached if "/libcuda.so" in path))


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
