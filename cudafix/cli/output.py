"""Write to the terminal. Text from files and snapshots never gets to control it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from cudafix.cli.wrapping import fitted, harmless, whole
from cudafix.model.reporter import Activity, Display, Reporter

if TYPE_CHECKING:
    from rich.live import Live

_COLOURS = {
    **dict.fromkeys(("error", "failed", "blocked", "Broken", "Blocked"), 31),
    **dict.fromkeys(("warning", "built"), 33),
    **dict.fromkeys(("ready", "ran", "Sound", "Verified"), 32),
}
# A cell of a table, or the word that opens a verdict.
_STATUS_WORD = re.compile(rf"(?:^|(?<=  ))(?=[a-z]+(?:  |$)|^[A-Z])({'|'.join(_COLOURS)})\b(?! packages)")


def _rendered(lines: Iterable[str], stream: TextIO) -> Iterator[str]:
    """The lines as they are written: in a log as they are, and on a terminal wrapped and coloured."""
    is_coloured = _takes_codes(stream) and not os.environ.get("NO_COLOR")
    width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else None
    for line in lines:
        first, *rest = fitted(harmless(line), width)
        yield _STATUS_WORD.sub(_in_colour, first) if is_coloured else first
        yield from rest


def _in_colour(status: re.Match[str]) -> str:
    return f"\x1b[{_COLOURS[status[1]]}m{status[1]}\x1b[0m"


def _takes_codes(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")


def _write(lines: Iterable[str], stream: TextIO) -> None:
    stream.write("".join(f"{line}\n" for line in _rendered(lines, stream)))
    stream.flush()


class _Stderr(Display):
    """Lines, and below them while long work runs, a row for each activity."""

    def __init__(self) -> None:
        self._live: Live | None = None
        # Shown while no activity is, so that no wait is silent. Its clock starts with each line.
        self._waiting = Activity("", "", None)

    def __call__(self, *lines: str) -> None:
        if (live := self._live) and live.is_started:
            self._waiting = Activity("", "", None)
            for line in _rendered(lines, sys.stderr):
                live.console.out(line, highlight=False)
        else:
            _write(lines, sys.stderr)

    def verbatim(self, line: str) -> None:
        self(whole(line))

    @contextmanager
    def live(self) -> Iterator[None]:
        """Show that work goes on while the block runs, if stderr is a terminal that can redraw a line."""
        if not _takes_codes(sys.stderr):
            yield
            return
        from cudafix.cli.live import live_rows

        self.activities, self._waiting = [], Activity("", "", None)
        self._live = live_rows(lambda: [*(self.activities or [self._waiting])])
        try:
            with self._live:
                yield
        finally:
            self._live = self.activities = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the rows away while the user types."""
        live = self._live
        if live:
            live.stop()
        yield
        if live:
            self._waiting = Activity("", "", None)
            live.start()


def show(*lines: str) -> None:
    """Print the command's result, on stdout."""
    _write(lines, sys.stdout)


tell = _Stderr()
"""Prints progress, warnings and errors, on stderr."""
reporter = Reporter(tell)


def agrees(question: str) -> bool | None:
    """Ask on the terminal. Anything but a yes is a no, and the end of the input is None."""
    with tell.paused():
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.buffer.readline() if sys.stdin else b""
        if not (answer and sys.stdin.isatty()):
            print(file=sys.stderr)
    return answer.strip().lower() in (b"y", b"yes") if answer else None


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))] if rows else []
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
