"""Records kept as small JSON files. One that is corrupt, or from a later release, counts as absent."""

from __future__ import annotations

import contextlib
import json
import os
from typing import TypeVar

from cudafix.model.digests import fingerprint
from cudafix.model.errors import InputError
from cudafix.model.json_records import SCHEMA, from_json, to_json
from cudafix.system.files import names_in, read_or_empty, write_atomically

T = TypeVar("T")
_LIMIT = 256 << 20


def record_path(home: str, kind: str, key: object) -> str:
    return os.path.join(home, kind, f"{fingerprint(key)}.json")


def load(record: type[T], path: str) -> T | None:
    try:
        value = json.loads(read_or_empty(path, _LIMIT))
        return from_json(record, value) if value["schema"] <= SCHEMA else None
    except (InputError, KeyError, RecursionError, TypeError, ValueError):
        return None


def load_all(record: type[T], home: str, kind: str) -> dict[str, T]:
    """Every readable record of one kind, by the path of its file."""
    paths = (os.path.join(home, kind, name) for name in names_in(os.path.join(home, kind)) if name.endswith(".json"))
    return {path: found for path in paths if (found := load(record, path))}


def save(path: str, record: object) -> None:
    write_atomically(path, json.dumps({"schema": SCHEMA, **to_json(record)}, indent=1) + "\n")


def discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
