"""Bounded reads of a file whose own offsets and sizes cannot be trusted."""

from __future__ import annotations

import struct
from typing import IO, Any

from cudafix.model.record import record

LARGEST_READ = 64 << 20
MOST_RECORDS = 500_000


class Malformed(Exception):
    """Why a file cannot be read, worded to follow its name."""


class Source:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._records = 0

    def count_record(self) -> None:
        """Count one record, and raise past the limit. Every loop over a file calls this, so that each ends."""
        self._records += 1
        if self._records > MOST_RECORDS:
            raise Malformed(f"has more than {MOST_RECORDS:,} records of GPU code or linking, which is the limit")


@record
class Span:
    source: Source
    start: int
    size: int

    @classmethod
    def of(cls, file: IO[bytes], size: int) -> Span:
        return cls(Source(file), 0, size)

    def part(self, offset: int, size: int, what: str) -> Span:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Malformed(f"is cut short or damaged: its {what} runs past the end")
        return Span(self.source, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        start = self.part(offset, size, what).start
        if size > LARGEST_READ:
            raise Malformed(f"has a {what} over the limit of {LARGEST_READ >> 20} MiB")
        self.source.file.seek(start)
        data = self.source.file.read(size)
        if len(data) != size:
            raise Malformed(f"is cut short in its {what}")
        return data

    def head(self, size: int, offset: int = 0) -> bytes:
        """Read up to `size` bytes from `offset`, fewer at the end of the span."""
        return self.read(offset, min(size, self.size - offset), "content")

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))
