"""Write to the terminal. Text from files and snapshots never gets to control it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from cudafix.model.reporter import Reporter

_COLOURS = {"error": 31, "failed": 31, "blocked": 31, "warning": 33, "built": 33, "ready": 32, "ran": 32}
_STATUS_WORD = re.compile(rf"(?:^|(?<=  ))({'|'.join(_COLOURS)})(?=  |$)")


def _write(lines: Iterable[str], stream: TextIO) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        line = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line)
        if coloured:
            line = _STATUS_WORD.sub(lambda match: f"\x1b[{_COLOURS[match[1]]}m{match[1]}\x1b[0m", line)
        stream.write(line + "\n")
    stream.flush()


def show(*lines: str) -> None:
    """Print the command's result, on stdout."""
    _write(lines, sys.stdout)


def tell(*lines: str) -> None:
    """Print progress, warnings and errors, on stderr."""
    _write(lines, sys.stderr)


reporter = Reporter(tell)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))] if rows else []
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
