"""What a log shows apart from its known messages: its last error, its system, and the reports pasted into it."""

from __future__ import annotations

import re

from cudafix.explain.reading import Piece, decoded, tidy
from cudafix.model.record import record

# The surest sign of a failure first.
_FAILURE_MARKS = (b"Error: ", b"Exception: ", b"error: ", b"Segmentation fault", b"FAILED", b"ERROR", b" failed")
_REPORT_MARKS = (
    *(b"PyTorch version", b"CUDA used to build", b"NVIDIA-SMI", b"compilation tools", b"[pip3]", b"[conda]"),
    *(b"torch ", b"torch\t", b"torch==", b"torch\xc2\xa0", b"# packages in environment", b"\nPackage "),
)
_MOST_REPORT_TEXT = 1 << 20
_AROUND_REPORT, _TRACEBACK, _LINE = 32 << 10, 4000, 300
_WINDOWS = re.compile(
    rb"(?<![\w\\])[A-Z]:[\\/]+[\w .()-]+[\\/]|\.(?:dll|pyd)\b|WinError|\b(?:cl|nvcc)\.exe|Visual Studio"
)
_FRAME = re.compile(rb"-packages[\\/]+(\w+)")


@record
class Failure:
    line: str
    names: tuple[str, ...]
    """The words of the line, then the packages of the frames above it, innermost first."""
    is_windows: bool


class Outline:
    """Takes in a log piece by piece, and keeps a bounded part of it."""

    def __init__(self) -> None:
        self.reports = ""
        """The text around whatever may be the output of nvidia-smi, pip list and their like."""
        self._failures: dict[bytes, bytes] = {}

    def take(self, piece: Piece) -> Piece:
        text = piece.text
        for mark in _FAILURE_MARKS:
            if (at := text.rfind(mark, piece.start, piece.end + len(mark))) >= 0:
                self._failures[mark] = text[max(at - _TRACEBACK, 0) : at] + text[at : at + _LINE].partition(b"\n")[0]
        if len(self.reports) < _MOST_REPORT_TEXT:
            places = [at for mark in _REPORT_MARKS for at in (text.find(mark), text.rfind(mark)) if at >= 0]
            if places:
                self.reports += (
                    decoded(text[max(min(places) - _AROUND_REPORT, 0) : max(places) + _AROUND_REPORT]) + "\n"
                )
        return piece

    @property
    def failure(self) -> Failure | None:
        text = next((self._failures[mark] for mark in _FAILURE_MARKS if mark in self._failures), None)
        if text is None:
            return None
        line = tidy(decoded(text.rpartition(b"\n")[2][-2 * _LINE :]))
        frames = _FRAME.findall(text.rpartition(b"Traceback (most")[2])
        return Failure(line, (*words_of(line), *(name.decode() for name in reversed(frames))), looks_like_windows(text))


def words_of(line: str) -> list[str]:
    """The words of a line that could be a package's name, spelled as its module would be."""
    return [word.replace("-", "_") for word in re.findall(r"[A-Za-z_][\w-]+", line)]


def looks_like_windows(text: bytes) -> bool:
    # Linux programs mention DLLs too, in advice for all systems.
    return bool(_WINDOWS.search(text)) and not re.search(rb"\.so\b|/lib/python\d|/mnt/[a-z]/", text)
