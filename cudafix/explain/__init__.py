"""A log -> its causes, best first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import BufferedIOBase

from cudafix.explain.machine import Testimony, testimony
from cudafix.explain.ranking import rank
from cudafix.explain.reading import BLOCK, pieces, utf8_blocks
from cudafix.explain.scanning import Hit, scan
from cudafix.model.cause import Cause
from cudafix.model.finding import Finding
from cudafix.model.host import Host


def explain_text(text: str, host: Host | None = None, findings: Iterable[Finding] = ()) -> list[Cause]:
    """The causes of the errors in `text`, ranked also by `host` and by what `plan` found there."""
    blocks = (text[at : at + BLOCK].encode("utf-8", "replace") for at in range(0, len(text), BLOCK))
    return causes_of(scan(pieces(blocks)), host, findings)


def scan_stream(stream: BufferedIOBase, name: str) -> list[Hit]:
    """The known messages in a log of any size, encoding and packing."""
    return scan(pieces(utf8_blocks(stream, name)))


def causes_of(hits: Sequence[Hit], host: Host | None = None, findings: Iterable[Finding] = ()) -> list[Cause]:
    return rank(hits, host, testimony(host, findings) if host else Testimony())
