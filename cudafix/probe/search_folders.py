"""The folders that the dynamic loader makes of the entries of an RPATH, a RUNPATH or LD_LIBRARY_PATH."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache

from cudafix.system import child
from cudafix.system.files import read_or_empty

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})")


def search_folders(entries: Iterable[str], origin: str) -> list[str]:
    """The absolute folders in the loader's order: $ORIGIN, $LIB and $PLATFORM filled in, and glibc-hwcaps first."""

    def value(token: re.Match[str]) -> str:
        name = token[1] or token[2]
        return origin if name == "ORIGIN" else _lib() if name == "LIB" else _platform()

    folders: list[str] = []
    for folder in filter(os.path.isabs, (_TOKEN.sub(value, entry) for entry in dict.fromkeys(entries))):
        if os.path.isdir(f"{folder}/glibc-hwcaps"):
            folders += (f"{folder}/glibc-hwcaps/{level}" for level in _hardware_levels())
        folders.append(folder)
    return folders


@cache
def _loader() -> str:
    """The path of the loader that started this process."""
    found = re.search(r" (/\S*/ld-[^/\s]*)$", read_or_empty("/proc/self/maps"), re.MULTILINE)
    return found[1] if found else "/lib64/ld.so"


def _lib() -> str:
    """`lib64`, or Debian's `lib/x86_64-linux-gnu`: where glibc itself lies."""
    return os.path.dirname(_loader()).removeprefix("/usr").lstrip("/")


@cache
def _help() -> str:
    """What the loader says of its search. Before glibc 2.33 it says nothing, and has no glibc-hwcaps."""
    return child.run([_loader(), "--help"], {}).stdout


def _platform() -> str:
    named = re.search(r"(\S+) \(AT_PLATFORM", _help())
    return named[1] if named else os.uname().machine


def _hardware_levels() -> list[str]:
    section = _help().partition("glibc-hwcaps directories")[2].partition("\n\n")[0]
    return re.findall(r"(\S+) \(supported, searched\)", section)
