"""What a log shows apart from its known messages: its last error, its system, and the reports pasted into it."""

from __future__ import annotations

import re

from cudafix.explain.reading import Piece, decoded, tidy
from cudafix.model.record import record

# The surest sign of a failure first.
_FAILURE_MARKS = (
    b"Error: ",
    b"Exception: ",
    b"error: ",
    b"Segmentation fault",
    b"FAILED",
    b"ERROR",
    b" failed ",
    b" failed.",
)
_SPACE = rb"[\s\xc2\xa0]{1,80}"
# Each starts with plain letters, which makes it quick to find.
_REPORT_MARKS = tuple(
    re.compile(mark.replace(b" ", _SPACE))
    for mark in (
        rb"Torch version",
        rb"NVIDIA(?:-SMI| .{1,40}UUID)",
        rb"compilation tools",
        rb"\[(?:pip3|conda)\]",
        rb"torch(?: |==)\d",
        rb"ackage(?: Version|s in environment)",
    )
)
_MOST_REPORT_TEXT = 1 << 20
_AROUND_REPORT, _TRACEBACK, _LINE = 32 << 10, 4000, 300
_WINDOWS = re.compile(
    rb"(?<![\w\\])[A-Z]:[\\/]+[\w .()-]+[\\/]|\.(?:dll|pyd)\b|WinError|\b(?:cl|nvcc)\.exe"
    rb"|Visual (?:Studio(?! Code)|C\+\+)|DLL load failed|python\.exe|\b(?:error C|LNK)\d{4}\b|paging file"
)
_BUILD = re.compile(rb"setup\.py|build_ext|[Bb]uilding wheel|build wheels|ninja: build stopped|CMake Error")


@record
class Ending:
    """The log's last error with the traceback above it, or its last lines if it shows none."""

    lines: tuple[str, ...]
    error: str | None
    is_build: bool
    is_windows: bool


class Outline:
    """Takes in a log piece by piece, and keeps a bounded part of it."""

    def __init__(self) -> None:
        self.reports = ""
        """The text around whatever may be the output of nvidia-smi, pip list and their like."""
        self._failures: dict[bytes, bytes] = {}
        self._tail = b""

    def take(self, piece: Piece) -> Piece:
        text = piece.text
        self._tail = text[-_TRACEBACK:]
        for mark in _FAILURE_MARKS:
            if (at := text.rfind(mark, piece.start, piece.end + len(mark))) >= 0:
                self._failures[mark] = text[max(at - _TRACEBACK, 0) : at] + text[at : at + _LINE].partition(b"\n")[0]
        if len(self.reports) < _MOST_REPORT_TEXT:
            places = [found.start() for mark in _REPORT_MARKS for found in mark.finditer(text)]
            if places:
                self.reports += (
                    decoded(text[max(min(places) - _AROUND_REPORT, 0) : max(places) + _AROUND_REPORT]) + "\n"
                )
        return piece

    @property
    def ending(self) -> Ending:
        failure = next((self._failures[mark] for mark in _FAILURE_MARKS if mark in self._failures), None)
        text = failure or self._tail
        lines = tuple(tidy(line) for line in decoded(text.rpartition(b"Traceback (most")[2]).split("\n"))
        error = lines[-1][-2 * _LINE :] if failure else None
        return Ending(lines, error, bool(_BUILD.search(text)), looks_like_windows(text))


def looks_like_windows(text: bytes) -> bool:
    # Linux programs mention DLLs too, in advice for all systems.
    return bool(_WINDOWS.search(text)) and not re.search(rb"\.so\b|/lib/python\d|/mnt/[a-z]/", text)
