"""Tell whether a file, or cudafix's own code, has changed since something was learnt from it."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from functools import cache

from cudafix.model.digests import digest
from cudafix.model.record import record
from cudafix.system.files import read_or_empty

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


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


@cache
def code_digest(*parts: str) -> str:
    """A digest of the code and data in these folders of the package, for the key of a cache that they fill."""
    patterns = (f"{part}/**/*.{extension}" for part in parts for extension in ("py", "json"))
    names = sorted(name for pattern in patterns for name in glob.glob(pattern, root_dir=_PACKAGE, recursive=True))
    return digest("\0".join(read_or_empty(os.path.join(_PACKAGE, name)) for name in names), 16)
