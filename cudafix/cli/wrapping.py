"""Fit a line to a terminal. Prose wraps; a path or a command stays on one line, so that it can be pasted."""

from __future__ import annotations

import re

# Half of a surrogate pair, which no file name or decoded text holds.
_KEPT_SPACE = "\ud800"
_PROGRAM = (
    r"cudafix (?:plan|emit|verify|apply|install|run|probe|explain|inspect|example|clean)\b|\S*python[\d.]* -|"
    r"(?:uv )?pip (?:un)?install |(?:conda|pixi) (?:install|add|remove|shell) |module (?:use|load) |jupyter |"
    r"sudo |export [A-Z]|source [\"'/]"
)
# In a sentence, a command runs to the next mark of punctuation or gap.
_COMMAND = rf"(?<!\S)(?:{_PROGRAM}).*?(?=[.,;:] |  | \(|$)"
_STEP_IN = 2
_SHORT = 56


def harmless(line: str) -> str:
    """The line with its control characters spelt out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line)


def whole(text: str) -> str:
    """The text, marked so that no line is broken inside it."""
    return text.replace(" ", _KEPT_SPACE)


def aside(remark: str) -> str:
    """The remark in brackets, on one line if it is short."""
    return f"({whole(remark) if len(remark) <= _SHORT else remark})"


def fitted(line: str, width: int | None) -> list[str]:
    """The line in pieces of at most `width` columns, as far as its words allow. With None it stays one line."""
    pieces = _wrapped(line, width) if width and len(line) > width else [line]
    return [piece.replace(_KEPT_SPACE, " ") for piece in pieces]


def _wrapped(line: str, width: int) -> list[str]:
    line = re.sub(_COMMAND, lambda command: whole(command[0]), line)
    margin = len(line) - len(line.lstrip(" "))
    # A table's row goes on below its second column, if that leaves half of the width.
    columns = [gap.end() for gap in re.finditer(r"(?<=\S) {2,}", line) if gap.end() <= width // 2]
    hang = columns[0] if columns else margin
    first, *words = re.findall(r" *[^ ]+", line) or [""]
    pieces = [first]
    for word in words:
        bare, room = word.lstrip(" "), width - len(pieces[-1])
        if len(word) > room and hang + len(bare) > width:
            hang = min(hang, margin + _STEP_IN)
        # A word that fits on no line gains nothing from one of its own.
        if len(word) <= room or (hang + len(bare) > width and len(pieces[-1]) <= width // 4):
            pieces[-1] += word
        else:
            pieces.append(" " * hang + bare)
    return pieces
