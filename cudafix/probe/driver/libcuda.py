"""Every libcuda on the machine that a program could end up loading."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from cudafix.binary.elf import read_note
from cudafix.binary.spans import Malformed, Span
from cudafix.model.driver import DriverLibrary
from cudafix.model.libraries import DRIVER_LIBRARY, Loader
from cudafix.model.versions import major, short
from cudafix.probe.libraries import library_version
from cudafix.probe.locations import usual_prefixes
from cudafix.state.probe_cache import ProbeCache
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
    loader: Loader, prefixes: Sequence[str], machine: str, root: str, cache: ProbeCache
) -> tuple[list[DriverLibrary], list[DriverLibrary]]:
    """The libcuda files in reach, the system's first, and the compat ones that only a script would bring in reach."""
    system = [library.path for library in loader.system if library.name in _NAMES]
    folders = [
        *map(os.path.dirname, loader.cached),
        *(listing.path for listing in loader.folders),
        *(os.path.join(root, folder.format(machine=machine)) for folder in _DRIVER_FOLDERS),
    ]
    reachable = [*system, *(f"{folder}/{name}" for folder in folders for name in _NAMES)]
    reachable += (preload.library.path for preload in loader.preloads if preload.soname == _NAMES[0])
    homes = (*prefixes, *usual_prefixes(root))
    compat = (
        f"{home}/{folder}/{_NAMES[0]}" for home in homes for folder in _COMPAT_FOLDERS if cache.may_hold(home, folder)
    )
    by_file: dict[str, list[str]] = {}
    for path in filter(os.path.isfile, dict.fromkeys([*reachable, *compat])):
        by_file.setdefault(os.path.realpath(path), []).append(path)
    in_reach = [_describe(real, paths) for real, paths in by_file.items() if paths[0] in reachable]
    return in_reach, [_describe(real, paths) for real, paths in by_file.items() if paths[0] not in reachable]


def _with_note(library: DriverLibrary) -> DriverLibrary:
    """The library with the CUDA release and the driver branches that it names itself. Older ones name none."""
    try:
        with open(library.path, "rb") as file:
            content = read_note(Span.of(file, os.fstat(file.fileno()).st_size), b".note.cuda.fwd_compatibility")
        note = json.loads((content or b"").rstrip(b"\0"))
        return replace(library, cuda=short(note["CUDA version"]), branches=tuple(map(int, note["driver"])))
    except (OSError, Malformed, KeyError, TypeError, ValueError):
        return library


def _describe(real: str, paths: Sequence[str]) -> DriverLibrary:
    # By its soname, which unlike the real file's name outlives a driver upgrade.
    path = min(paths, key=lambda path: not path.endswith(_NAMES[0]))
    kind: Literal["driver", "stub", "compat"] = "driver"
    if re.search(r"/stubs/[^/]*$", real):
        kind = "stub"
    elif re.search(r"/(cuda-)?compat/(lib[^/]*/)?[^/]*$", real):
        kind = "compat"
    own = library_version(real)
    library = DriverLibrary(
        path,
        kind,
        # WSL2's is called libcuda.so.1.1, which is no driver version.
        version=own if own and major(own) > 100 else None,
        aliases=tuple(alias for alias in paths if alias != path),
        companions=tuple(filter(DRIVER_LIBRARY.match, names_in(os.path.dirname(path)))),
    )
    return _with_note(library) if kind == "compat" else library
