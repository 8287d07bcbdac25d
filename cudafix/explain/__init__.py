"""A log -> its causes, best first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import BufferedIOBase

from cudafix.data.tables import Tables, shipped_tables
from cudafix.explain.machine import Testimony, testimony
from cudafix.explain.ranking import rank
from cudafix.explain.reading import BLOCK, pieces, utf8_blocks
from cudafix.explain.scanning import Hit, scan
from cudafix.model.cause import Cause
from cudafix.model.finding import Finding
from cudafix.model.host import Host


def scan_text(text: str) -> list[Hit]:
    """The known messages in a text."""
    return scan(pieces(text[at : at + BLOCK].encode("utf-8", "replace") for at in range(0, len(text), BLOCK)))


def scan_stream(stream: BufferedIOBase, name: str) -> list[Hit]:
    """The known messages in a log of any size, encoding and packing."""
    return scan(pieces(utf8_blocks(stream, name)))


def causes_of(
    hits: Sequence[Hit], host: Host | None = None, findings: Iterable[Finding] = (), tables: Tables | None = None
) -> list[Cause]:
    """The causes of these messages, ranked also by `host` and by what the resolver found there."""
    return rank(hits, host, testimony(host, findings) if host else Testimony(), tables or shipped_tables())
