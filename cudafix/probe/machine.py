"""The operating system."""

from __future__ import annotations

import os

import distro

from cudafix.model.host import System
from cudafix.system.files import read_or_empty

_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", ".singularity.d")


def probe_system(root: str) -> System:
    release = distro.LinuxDistribution(root_dir=root)
    uname = os.uname()
    return System(
        machine=uname.machine,
        name=release.name(pretty=True) or "Linux",
        hostname=uname.nodename,
        glibc=_glibc(),
        wsl="microsoft" in read_or_empty(os.path.join(root, "proc/sys/kernel/osrelease")).lower(),
        container=any(os.path.exists(os.path.join(root, mark)) for mark in _CONTAINER_MARKS),
    )


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None
