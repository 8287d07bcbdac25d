"""Write to the terminal. Text from files and snapshots never gets to control it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from cudafix.cli.wrapping import fitted
from cudafix.model.reporter import Reporter

_COLOURS = {
    **dict.fromkeys(("error", "failed", "blocked", "Broken", "Blocked"), 31),
    **dict.fromkeys(("warning", "built"), 33),
    **dict.fromkeys(("ready", "ran", "Sound", "Verified"), 32),
}
# A cell of a table, or the word that opens a verdict.
_STATUS_WORD = re.compile(rf"(?:^|(?<=  ))(?=[a-z]+(?:  |$)|^[A-Z])({'|'.join(_COLOURS)})\b(?! packages)")


def harmless(line: str) -> str:
    """The line with its control characters spelt out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line)


def _write(lines: Iterable[str], stream: TextIO) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else None
    for line in (piece for given in lines for piece in fitted(harmless(given), width)):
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
