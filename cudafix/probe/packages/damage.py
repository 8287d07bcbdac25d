"""The files of a package that are gone, cut short, or overwritten by another package's."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from cudafix.probe.packages.installed import Entry, Installed
from cudafix.state.package_cache import Watch

Claims = Mapping[str, Sequence[tuple[Installed, Entry]]]
"""By a file's path, each package whose RECORD lists it."""
_HEADER = (".h", ".hpp", ".cuh")
# Images are made smaller by deleting these, which no import misses.
_DISPENSABLE = re.compile(r"(^|/)(tests?|examples?|benchmarks?|docs?)/|^\.\./")


def is_library_wheel(package: Installed) -> bool:
    """Whether it is one of NVIDIA's wheels that put only libraries and headers under `nvidia/`."""
    if not package.name.startswith("nvidia-"):
        return False
    own = [path for path in package.recorded if path.startswith("nvidia/")]
    return bool(own) and not any(path.endswith(".py") and not path.endswith("__init__.py") for path in own)


def vital_files(package: Installed) -> dict[str, Entry]:
    """Returns the files that it cannot lose unnoticed: libraries and modules, or a library wheel's headers."""
    kinds = _HEADER if is_library_wheel(package) else (".py",)
    others = {
        f"{package.site}/{path}": entry
        for path, entry in package.recorded.items()
        if path.endswith(kinds) and entry.size and not _DISPENSABLE.search(path)
    }
    libraries = {path: entry for path, entry in package.binaries.items() if entry.size}
    return {
        path: entry for path, entry in libraries.items() if not _DISPENSABLE.search(package.relative(path))
    } | others


def claims_of(packages: Iterable[Installed]) -> Claims:
    claims: dict[str, list[tuple[Installed, Entry]]] = {}
    for package in packages:
        for path, entry in (vital_files(package) if is_library_wheel(package) else package.binaries).items():
            if entry.digest:
                claims.setdefault(path, []).append((package, entry))
    return claims


def gone_files(package: Installed, watch: Watch) -> list[str]:
    def is_there(path: str) -> bool:
        if path in package.binaries:
            return bool(watch.size(path))
        return watch.has(path) or watch.has(f"{path}c")

    return [path for path in vital_files(package) if not is_there(path)]


def overwritten_files(claims: Claims, watch: Watch) -> dict[tuple[str, str], dict[str, list[str]]]:
    """Returns, by the site and name of each package that lost files, the packages that won them and the files.

    A file that merely differs from its RECORD is no damage: people strip, patch and rebuild libraries.
    """
    lost: dict[tuple[str, str], dict[str, list[str]]] = {}
    for path, owners in claims.items():
        if len({entry.digest for _, entry in owners}) < 2:
            continue
        size = watch.size(path)
        fitting = [(package, entry) for package, entry in owners if entry.size == size]
        if len({entry.digest for _, entry in fitting}) > 1:
            digest = digest_of(path)
            fitting = [(package, entry) for package, entry in fitting if entry.digest == digest]
        for winner, held in fitting[:1]:
            for package in (package for package, entry in owners if entry.digest != held.digest):
                lost.setdefault((package.site, package.name), {}).setdefault(winner.name, []).append(path)
    return lost


def digest_of(path: str) -> str | None:
    """Returns a file's digest as a RECORD spells it."""
    sha = hashlib.sha256()
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            while block := file.read(1 << 20):
                sha.update(block)
    except OSError:
        return None
    return "sha256=" + base64.urlsafe_b64encode(sha.digest()).decode().rstrip("=")
