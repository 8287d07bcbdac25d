"""What the served Python's packages held, kept until a file or folder that it was read from changes."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from typing import Any

from cudafix.model.digests import digest
from cudafix.model.errors import CudafixError
from cudafix.model.json_records import from_json, to_json
from cudafix.model.packages import Distribution
from cudafix.state import stored
from cudafix.state.home import PACKAGES
from cudafix.system.files import names_in, read_or_empty, write_atomically
from cudafix.system.stamps import Mark, mark

_LIMIT = 256 << 20


class Watch:
    """Notes each file and folder as it is read."""

    def __init__(self) -> None:
        self.files: dict[str, Mark | None] = {}
        self.folders: dict[str, tuple[Mark | None, str]] = {}
        self._names: dict[str, frozenset[str]] = {}

    def size(self, path: str) -> int | None:
        """Returns a file's size, or None if it is not there. Any change to it voids the cache."""
        found = self.files.setdefault(path, mark(path))
        return found[0] if found else None

    def names(self, folder: str) -> frozenset[str]:
        """Returns a folder's entries. A new or lost entry voids the cache."""
        if folder not in self._names:
            before = mark(folder)
            self._names[folder] = names = frozenset(names_in(folder))
            self.folders[folder] = before, _names_digest(names)
        return self._names[folder]

    def has(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self.names(folder)


def _names_digest(names: frozenset[str]) -> str:
    return digest("/".join(sorted(names - {"__pycache__"})), 8)


def cached_distributions(home: str, key: object, made_by: str) -> tuple[Distribution, ...] | None:
    """Returns what was kept for this environment by the code that `made_by` names, if nothing has changed."""
    path = stored.record_path(home, PACKAGES, key)
    try:
        entry = json.loads(read_or_empty(path, _LIMIT))
        if entry["made_by"] != made_by or any(mark(file) != known for file, known in entry["files"].items()):
            return None
        folders = entry["folders"]
        touched = {folder: now for folder, (known, _) in folders.items() if (now := mark(folder)) != known}
        # Python touches a folder when it first imports from it, to make its __pycache__.
        for folder, now in touched.items():
            if _names_digest(frozenset(names_in(folder))) != folders[folder][1]:
                return None
            folders[folder][0] = now
        if touched:
            _write(path, entry)
        return from_json(tuple[Distribution, ...], entry["distributions"])
    except (CudafixError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None


def keep_distributions(home: str, key: object, made_by: str, found: Sequence[Distribution], watch: Watch) -> None:
    listed = [_without_defaults(to_json(distribution)) for distribution in found]
    for distribution in listed:
        distribution["parts"] = list(map(_without_defaults, distribution.get("parts", ())))
    entry = {"made_by": made_by, "files": watch.files, "folders": watch.folders, "distributions": listed}
    _write(stored.record_path(home, PACKAGES, key), entry)


def _without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _write(path: str, entry: object) -> None:
    # The home may be read-only, and the cache only saves time.
    with contextlib.suppress(CudafixError):
        write_atomically(path, json.dumps(entry))
