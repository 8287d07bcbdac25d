"""The one way for work in hand to say how it is going."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from cudafix.model.record import record

if TYPE_CHECKING:
    from cudafix.model.report import Check


@record
class Reporter:
    write: Callable[[str], None] | None = None
    """Is given each line. With None, nothing is said."""

    def say(self, line: str) -> None:
        if self.write:
            self.write(line)

    def warn(self, message: str) -> None:
        self.say(f"cudafix: warning: {message}")

    def note(self, message: str) -> None:
        self.say(f"cudafix: note: {message}")

    def check(self, name: str, check: Check | None) -> None:
        """Say that a check has ended, or with None that it has started."""
        self.say(f"{name}: {check.status} after {check.seconds:.1f} s" if check else f"{name}: started")


SILENT = Reporter()
