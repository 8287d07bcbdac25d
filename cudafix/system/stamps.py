"""Tell whether a file, or cudafix's own code, has changed since something was learnt from it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache

from cudafix.model.digests import digest
from cudafix.model.record import record
from cudafix.system.files import names_in
from cudafix.system.quick_imports import source_status

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_PROBING_PARTS = ("probe", "binary", "system", "data", "model")
_SECOND_NS = 10**9
_CLOCK_TICK_NS = 10**7

Mark = list[int]
"""A stricter stamp, for caches: size, ctime, inode and mtime. It also tells a copy that kept its size and date.

It is a plain list, as a plan compares thousands.
"""


@record
class Stamp:
    """What every machine that shares a file sees alike: no device or inode number."""

    size: int
    modified_ns: int
    mode: int


def stamp(path: str) -> Stamp | None:
    """The file's stamp, through any links; None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_mode)


def stamps_of(paths: Iterable[str]) -> dict[str, Stamp | None]:
    return {path: stamp(path) for path in paths}


def mark(path: str) -> Mark | None:
    """The file's mark, through any links; None if there is no such file."""
    try:
        return _mark_of(os.stat(path))
    except OSError:
        return None


def _mark_of(status: os.stat_result) -> Mark:
    return [status.st_size, status.st_ctime_ns, status.st_ino, status.st_mtime_ns]


def is_settled(seen: Mark | None, now_ns: int) -> bool:
    """Whether the file was last changed so long before `now_ns` that any later change gives it another mark."""
    if seen is None:
        return True
    changed = seen[1]
    # Some file systems, such as Lustre, count whole seconds.
    return now_ns - changed > (_CLOCK_TICK_NS if changed % _SECOND_NS else 2 * _SECOND_NS)


@cache
def probing_code() -> str:
    """A digest that changes with the code and data by which cudafix reads a machine, for the caches that they fill."""
    folders = [os.path.join(_PACKAGE, part) for part in _PROBING_PARTS]
    return digest(repr([_mark_of(source_status(path)) for folder in folders for path in _code_in(folder)]), 16)


def _code_in(folder: str) -> Iterator[str]:
    for name in names_in(folder):
        if name.endswith((".py", ".json")):
            yield f"{folder}/{name}"
        elif name not in ("__pycache__", "explain"):
            yield from _code_in(f"{folder}/{name}")
