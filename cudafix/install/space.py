"""Whether a folder has room, and whether other nodes will see it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence

from cudafix.model.errors import CudafixError
from cudafix.system.files import nearest_existing
from cudafix.system.sizes import size_text

# Measured: compilers unpack to 4.5 times their archives, and the large GPU libraries to 2.5 times.
_LARGE_ARCHIVE = 100e6
# Even an empty package unpacks to its metadata.
_FEWEST_FILES = 8
MAKE_ROOM = "Make room, or move things: --dir the environment, PIXI_CACHE_DIR the downloads, CUDAFIX_HOME both"
_LOCAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run", "/local", "/localscratch", "/lscratch", "/scratch/local")
_SCHEDULER_VARIABLES = ("SLURM_JOB_ID", "SLURM_CONF", "PBS_JOBID", "LSF_ENVDIR", "SGE_ROOT")
_SCHEDULER_FILES = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf", "/etc/pbs.conf")
_LOCAL_VARIABLES = ("SLURM_TMPDIR", "PBS_JOBFS", "LSCRATCH", "L_SCRATCH")


def check_space(
    downloads: Sequence[int], archives: Sequence[int], cache: str, prefix: str, say: Callable[[str], None]
) -> None:
    """Say how much an install downloads and takes on disk, and raise if there is no room for it.

    `archives` are the sizes of the packages to install, and `downloads` of those that the cache lacks.
    """
    cache, prefix = nearest_existing(cache), nearest_existing(prefix)
    needs = {cache: _unpacked(downloads)}
    if os.stat(cache).st_dev != os.stat(prefix).st_dev:
        # Files cannot be hard-linked across file systems.
        needs[prefix] = _unpacked(archives)
    say(f"  {size_text(sum(downloads))} to download, about {size_text(sum(needs.values()))} on disk")
    for folder, needed in needs.items():
        check_room(folder, needed, _FEWEST_FILES * len(downloads if folder == cache else archives))


def check_room(folder: str, size: int, files: int) -> None:
    """Raise unless the folder's file system has room for this many bytes and files."""
    folder = nearest_existing(folder)
    free, status = shutil.disk_usage(folder).free, os.statvfs(folder)
    if size > free:
        message = f"not enough space in {folder}: about {size_text(size)} is needed and {size_text(free)} is free"
        raise CudafixError(message, f"{MAKE_ROOM}.")
    # A file system that reports no inodes at all makes them as it goes.
    if status.f_files and files > status.f_favail:
        raise out_of_inodes(folder)


def out_of_inodes(folder: str) -> CudafixError:
    free = size_text(shutil.disk_usage(nearest_existing(folder)).free)
    message = f"the file system of {folder} has run out of inodes: it has {free} free, but takes no more files"
    return CudafixError(message, f"{MAKE_ROOM}.")


def _unpacked(archives: Sequence[int]) -> int:
    return int(sum(size * (2.5 if size > _LARGE_ARCHIVE else 4.5) for size in archives))


def has_scheduler(env: Mapping[str, str]) -> bool:
    """Whether this machine is part of a cluster: this is a job, or a scheduler is set up, and not merely installed."""
    return any(name in env for name in _SCHEDULER_VARIABLES) or any(map(os.path.exists, _SCHEDULER_FILES))


def looks_node_local(folder: str, env: Mapping[str, str]) -> bool:
    """Whether the folder lies where other nodes of a cluster usually cannot see it."""
    named = filter(os.path.isabs, (env.get(name, "") for name in _LOCAL_VARIABLES))
    roots = (os.path.join(os.path.realpath(root), "") for root in (*_LOCAL_FOLDERS, *named))
    return f"{os.path.realpath(folder)}/".startswith(tuple(roots))
