"""Open a snapshot that `cudafix probe` printed, or the pasted output of nvidia-smi and its like."""

from __future__ import annotations

import json
import re

from cudafix.data.tables import Tables, shipped_tables
from cudafix.model.errors import InputError
from cudafix.model.host import Host
from cudafix.system.files import read_user_text

SNAPSHOT_LIMIT = 32 << 20
_RETAKE = "Take one with: cudafix probe > FILE    (the output of nvidia-smi will also do)"


def read_snapshot(path: str, tables: Tables | None = None) -> Host:
    text = read_user_text(path, "snapshot", SNAPSHOT_LIMIT).strip("\ufeff\x1a\0 \t\r\n")
    if not text:
        raise InputError(f"snapshot {path} is empty", _RETAKE)
    if '"schema"' not in text and (pasted := _pasted(text, tables)):
        return pasted
    try:
        return Host.from_json(json.loads(_without_surroundings(text)))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"snapshot {path} is not JSON: {error.msg} ({where})", _RETAKE) from None
    except (RecursionError, ValueError):
        raise InputError(f"snapshot {path} is nested too deeply or has an absurd number", _RETAKE) from None
    except InputError as error:
        raise InputError(f"snapshot {path} cannot be used: {error.message}", error.hint or _RETAKE) from None


def _pasted(text: str, tables: Tables | None) -> Host | None:
    from cudafix.inputs.pasted import read_pasted

    return read_pasted(text, tables or shipped_tables())


def _without_surroundings(text: str) -> str:
    """The JSON less a login banner or Markdown fence. A second snapshot stays, to be refused and not lost."""
    start, end = text.find("{"), text.rfind("}") + 1
    if not 0 <= start < end or text[:start].rpartition("\n")[2].strip() or re.search(r'^\s*[",\]]|\{', text[end:]):
        return text
    # Errors keep their line numbers.
    return "\n" * text.count("\n", 0, start) + text[start:end]
