"""The one way for work in hand to say how it is going."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cudafix.model.record import record

if TYPE_CHECKING:
    from cudafix.model.report import Check

_LINES_FOR_AN_ACTIVITY = 10
_LONGEST_SILENCE = 30.0


class Activity:
    """A piece of long work. A terminal draws it as it stands; `log` is given a line for each tenth of it."""

    def __init__(self, label: str, unit: str, log: Callable[[str], None] | None) -> None:
        self.label, self.unit, self.detail = label, unit, ""
        self.done = self.total = 0
        self.started = self._told_at = time.monotonic()
        self._log, self._told = log, 0

    @property
    def count(self) -> str:
        """As in `3 of 7 files`, or `file 3` with no total; empty until something is counted."""
        if self.total:
            return f"{self.done} of {self.total} {self.unit}"
        return f"{self.unit.removesuffix('s')} {self.done}" if self.done else ""

    def advance(self, done: int, total: int = 0, detail: str = "") -> None:
        """Note how much is done, of how much if that is known, and what is in hand."""
        if done < self.done:
            self._told = 0
        self.done, self.total, self.detail = done, total, detail
        # With no total, the lines thin out as the count grows.
        is_due = done > self._told and done - self._told >= (
            total / _LINES_FOR_AN_ACTIVITY if total else self._told / 2
        )
        if self._log and (is_due or time.monotonic() - self._told_at >= _LONGEST_SILENCE):
            self._told, self._told_at = done, time.monotonic()
            self._log(f"  {self.count}" + (f": {detail}" if detail else ""))


class Display:
    """A `write` for a Reporter that can do more than take lines."""

    activities: list[Activity] | None = None
    """The activities that it draws, while it is live."""

    def __call__(self, line: str) -> None:
        raise NotImplementedError

    def verbatim(self, line: str) -> None:
        """Write a line that must not be wrapped."""
        raise NotImplementedError


@record
class Reporter:
    write: Callable[[str], None] | None = None
    """Is given each line. With None, nothing is said."""

    @property
    def is_live(self) -> bool:
        return isinstance(self.write, Display) and self.write.activities is not None

    def say(self, line: str) -> None:
        if self.write:
            self.write(line)

    def quote(self, line: str) -> None:
        """Say a command, or a line of a program's output, as it is."""
        (self.write.verbatim if isinstance(self.write, Display) else self.say)(line)

    def warn(self, message: str) -> None:
        self.say(f"cudafix: warning: {message}")

    def note(self, message: str) -> None:
        self.say(f"cudafix: note: {message}")

    def check(self, name: str, check: Check | None) -> None:
        """Say that a check has ended, or with None that it has started."""
        self.say(f"{name}: {check.status} after {check.seconds:.1f} s" if check else f"{name}: started")

    @contextmanager
    def activity(self, label: str = "", unit: str = "", *, is_logged: bool = True) -> Iterator[Activity]:
        """Work that is drawn while the block runs. Where nothing is drawn, its progress is said if `is_logged`."""
        drawn = self.write.activities if isinstance(self.write, Display) else None
        activity = Activity(label, unit, self.write if is_logged and drawn is None else None)
        drawn = [] if drawn is None else drawn
        drawn.append(activity)
        try:
            yield activity
        finally:
            drawn.remove(activity)


SILENT = Reporter()
