"""A log -> its causes, best first."""

from __future__ import annotations

from collections.abc import Iterable
from io import BufferedIOBase

from cudafix.explain.machine import Machine
from cudafix.explain.outline import Outline
from cudafix.explain.ranking import rank
from cudafix.explain.reading import BLOCK, pieces, utf8_blocks
from cudafix.explain.scanning import Log, complaints, scan
from cudafix.model.cause import Cause


def scan_text(text: str) -> Log:
    return _scan(text[at : at + BLOCK].encode("utf-8", "replace") for at in range(0, len(text), BLOCK))


def scan_stream(stream: BufferedIOBase, name: str) -> Log:
    """Scan a log of any size, encoding and packing."""
    return _scan(utf8_blocks(stream, name))


def _scan(blocks: Iterable[bytes]) -> Log:
    outline = Outline()
    hits = scan(map(outline.take, pieces(blocks)))
    return Log((*hits, *complaints(outline.passages)), outline.ending, outline.reports)


def causes_of(log: Log, machine: Machine | None = None) -> list[Cause]:
    """The causes of a log's errors, ranked and advised on for `machine`."""
    return rank(log, machine or Machine(is_windows=log.is_windows))
