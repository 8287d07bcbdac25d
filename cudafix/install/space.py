"""Whether a folder has room, and whether other nodes will see it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence

from cudafix.model.errors import CudafixError
from cudafix.system.sizes import size_text

# Measured: compilers unpack to 4.5 times their archives, and the large GPU libraries to 2.5 times.
_LARGE_ARCHIVE = 100e6
_LOCAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run", "/local", "/localscratch", "/lscratch", "/scratch/local")
_LOCAL_VARIABLES = ("SLURM_TMPDIR", "PBS_JOBFS", "LSCRATCH", "L_SCRATCH")


def check_space(
    downloads: Sequence[int], archives: Sequence[int], cache: str, prefix: str, say: Callable[[str], None]
) -> None:
    """Say how much an install downloads and takes on disk, and raise if there is no room for it.

    `archives` are the sizes of the packages to install, and `downloads` of those that the cache lacks.
    """
    cache, prefix = _nearest(cache), _nearest(prefix)
    needs = {cache: _unpacked(downloads)}
    if os.stat(cache).st_dev != os.stat(prefix).st_dev:
        # Files cannot be hard-linked across file systems.
        needs[prefix] = _unpacked(archives)
    say(f"  {size_text(sum(downloads))} to download, about {size_text(sum(needs.values()))} on disk")
    for folder, needed in needs.items():
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise CudafixError(
                f"not enough space in {folder}: about {size_text(needed)} is needed and {size_text(free)} is free",
                "Free some space, or move things: --dir the environment, PIXI_CACHE_DIR the downloads.",
            )


def _unpacked(archives: Sequence[int]) -> int:
    return int(sum(size * (2.5 if size > _LARGE_ARCHIVE else 4.5) for size in archives))


def _nearest(path: str) -> str:
    return path if os.path.exists(path) else _nearest(os.path.dirname(path))


def looks_node_local(folder: str, env: Mapping[str, str]) -> bool:
    """Whether the folder lies where other nodes of a cluster usually cannot see it."""
    named = filter(os.path.isabs, (env.get(name, "") for name in _LOCAL_VARIABLES))
    roots = (os.path.join(os.path.realpath(root), "") for root in (*_LOCAL_FOLDERS, *named))
    return f"{os.path.realpath(folder)}/".startswith(tuple(roots))
