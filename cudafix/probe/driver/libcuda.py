"""Every libcuda on the machine that a program could end up loading."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Literal

from cudafix.model.driver import DriverLibrary
from cudafix.model.libraries import DRIVER_LIBRARY, Loader
from cudafix.model.versions import major, version
from cudafix.probe.libraries import library_version
from cudafix.probe.locations import usual_prefixes
from cudafix.system.files import names_in

_NAMES = ("libcuda.so.1", "libcuda.so")
# Where WSL2, Kubernetes, Colab, Apptainer, NixOS and some clusters put the driver.
_DRIVER_FOLDERS = (
    "usr/lib/wsl/lib",
    "usr/local/nvidia/lib64",
    "usr/lib64-nvidia",
    ".singularity.d/libs",
    "run/opengl-driver/lib",
    "usr/lib64/nvidia",
    "usr/lib/{machine}-linux-gnu/nvidia/current",
)
_COMPAT_FOLDERS = ("compat", "compat/lib.real", "cuda-compat")


def find_libcuda(
    loader: Loader, prefixes: Sequence[str], kernel_version: str | None, machine: str, root: str
) -> list[DriverLibrary]:
    """Every libcuda in reach, none of them tried yet. The system's come first, as the ones to fall back on."""
    system = [library.path for library in loader.system if library.name in _NAMES]
    folders = [
        *map(os.path.dirname, loader.cached),
        *(listing.path for listing in loader.folders),
        *(os.path.join(root, folder.format(machine=machine)) for folder in _DRIVER_FOLDERS),
    ]
    reachable = [*system, *(f"{folder}/{name}" for folder in folders for name in _NAMES)]
    homes = (*prefixes, *usual_prefixes(root)) if kernel_version else ()
    compat = (f"{home}/{folder}/{_NAMES[0]}" for home in homes for folder in _COMPAT_FOLDERS)
    useful = [path for path in filter(os.path.isfile, compat) if _is_newer(path, kernel_version)]
    by_file: dict[str, list[str]] = {}
    for path in filter(os.path.isfile, dict.fromkeys([*reachable, *useful])):
        by_file.setdefault(os.path.realpath(path), []).append(path)
    return [_describe(real, paths) for real, paths in by_file.items()]


def _is_newer(path: str, kernel_version: str | None) -> bool:
    """Whether a compat driver is newer than the kernel's. One that is not can never help, so it is not tried."""
    own = library_version(path)
    return bool(own and kernel_version and version(own) > version(kernel_version))


def _describe(real: str, paths: Sequence[str]) -> DriverLibrary:
    # By its soname, which unlike the real file's name outlives a driver upgrade.
    path = min(paths, key=lambda path: not path.endswith(_NAMES[0]))
    kind: Literal["driver", "stub", "compat"] = "driver"
    if re.search(r"/stubs/[^/]*$", real):
        kind = "stub"
    elif re.search(r"/(cuda-)?compat/(lib[^/]*/)?[^/]*$", real):
        kind = "compat"
    own = library_version(real)
    return DriverLibrary(
        path,
        kind,
        # WSL2's is called libcuda.so.1.1, which is no driver version.
        version=own if own and major(own) > 100 else None,
        aliases=tuple(alias for alias in paths if alias != path),
        companions=tuple(filter(DRIVER_LIBRARY.match, names_in(os.path.dirname(path)))),
    )
