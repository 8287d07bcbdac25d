"""The digests that name what cudafix stores. To change one is to lose everything stored under it."""

from __future__ import annotations

import hashlib
import json
import os

from cudafix.model.json_records import to_json


def digest(content: str | bytes, length: int = 64) -> str:
    """The first `length` hex digits of the content's SHA-256."""
    return hashlib.sha256(os.fsencode(content)).hexdigest()[:length]


def fingerprint(*values: object, length: int = 16) -> str:
    """The digest of records and plain values, by way of their JSON."""
    return digest(json.dumps(to_json(values), sort_keys=True), length)
