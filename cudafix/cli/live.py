"""The rows that show long work on a terminal. rich is slow to import, so only such work loads this."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from cudafix.cli.wrapping import harmless
from cudafix.model.reporter import Activity

_FRAMES, _FRAMES_A_SECOND = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", 8
_BAR = 20
_MOST_ROWS = 8


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Leave the cursor alone, as a kill or Ctrl-Z would leave it hidden."""
        return False


def live_rows(activities: Callable[[], Sequence[Activity]]) -> Live:
    """A row on stderr for each activity, redrawn until the display stops and then erased."""

    def rows() -> RenderableType:
        return Group(*map(_row, activities()[:_MOST_ROWS]))

    return Live(
        console=_Console(file=sys.stderr, force_terminal=True),
        get_renderable=rows,
        refresh_per_second=_FRAMES_A_SECOND,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def _row(activity: Activity) -> Text:
    seconds = time.monotonic() - activity.started
    frame = _FRAMES[int(seconds * _FRAMES_A_SECOND) % len(_FRAMES)]
    row = Text.assemble((frame, "cyan"), f" {int(seconds // 60)}:{int(seconds % 60):02}", overflow="ellipsis")
    row.no_wrap = True
    filled = min(_BAR, _BAR * activity.done // activity.total) if activity.total else 0
    bar = Text.assemble(("━" * filled, "cyan"), ("─" * (_BAR - filled), "dim")) if activity.total else ""
    for part in filter(None, (harmless(activity.label), bar, activity.count, harmless(activity.detail))):
        row.append("  ").append(part)
    return row
