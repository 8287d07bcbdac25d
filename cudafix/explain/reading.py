"""A log as people have it -> overlapping pieces of plain UTF-8, in bounded memory."""

from __future__ import annotations

import codecs
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase, BufferedReader, RawIOBase
from itertools import chain
from typing import Any, cast

from cudafix.data import load
from cudafix.model.errors import InputError
from cudafix.model.record import record
from cudafix.system.files import encoding_of

BLOCK = 1 << 19
MARGIN = 8 << 10
"""How much text on either side of a message is sure to be in the same piece."""
# bzip2's mark is plain text, so the mark of its first block, or of its end, must follow.
_PACKERS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](?:1AY&|\x17rE8)": "bz2", rb"\xfd7zXZ\0": "lzma"}
_NOT_LOGS = {
    b"\x7fELF": ("a program or library", "For a binary, use: cudafix inspect PATH"),
    b"PK\x03\x04": ("a zip archive", "Unpack it first, or pipe it in: unzip -p FILE | cudafix explain"),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", "Pipe it in: zstdcat FILE | cudafix explain"),
    b"\x89PNG": ("a picture", "Give the error as text."),
    b"\xff\xd8\xff": ("a picture", "Give the error as text."),
    b"%PDF-": ("a PDF", "Give the error as text."),
}
# An escape character as web pages, JSON and `cat -v` show it, and the entities of pasted HTML.
_RESPELLED = {
    **dict.fromkeys((rb"\u001b", rb"\x1b", rb"\033", "\u241b".encode()), b"\x1b"),
    **dict.fromkeys((b"^[[", "\ufffd[".encode()), b"\x1b["),
    **dict.fromkeys((b"&#39;", b"&#x27;", b"&apos;"), b"'"),
    b"&quot;": b'"',
    b"&lt;": b"<",
    b"&gt;": b">",
    b"&nbsp;": b" ",
    b"\r\n": b"\n",
    b"\r": b"\n",
    # The system's own phrases. They are all of other scripts, so a log in English pays nothing for them.
    **{
        phrase.encode(): english.encode()
        for english, phrases in load("explain/languages")["in_english"].items()
        for phrase in phrases
    },
}
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\([A-Z0-9])")
_BARE_COLOUR = re.compile(rb"\[(?:\d\d?(?:;\d{1,3}){0,9}m(?![ ,]\d|s\]|\])|m\[K)(?:\[K)?")
# These run on every line. `(a|)` is quicker than `(a)?`, and so is a branch that starts with a fixed byte or class.
_AFTER_HOUR = rb":\d\d:\d\d(?:[.,]\d+|)(?:Z|[+-]\d\d:?\d\d|)"
_AFTER_YEAR = rb"[-/]\d\d[-/]\d\d[T ]\d\d"
_PREFIXES = (
    rb"\[(?:rank ?|default|)\d+(?:,\d+|)\](?:<std\w+>|):",  # torchrun, mpirun
    rb"\[\d\d(?:\d\d" + _AFTER_YEAR + rb"|)" + _AFTER_HOUR + rb"\]?:?",
    rb"\d\d(?:\d\d" + _AFTER_YEAR + rb"|)" + _AFTER_HOUR + rb"\]?:?",
    rb"\[ *\d+\.\d+\]|#\d+ \d+\.\d+|\d\d*:(?= )",  # dmesg, docker build, srun --label
    rb"\([\w:. -]{0,40}pid=\d+[^)\n]{0,40}\)",  # Ray, vLLM
    rb"ERROR \d\d-\d\d \d\d" + _AFTER_HOUR + rb"(?: \[?[\w./]+:\d+\]|)",
    rb"[A-Z][a-z][a-z] [ \d]\d \d\d" + _AFTER_HOUR + rb" \S{1,64} \S{1,64}:",  # syslog
    rb"[a-z][\w-]{1,41}(?<=\d)(?: +\||:(?= ))",  # docker compose, pdsh
    rb"E(?=   )",  # pytest
)
# Indents, and the bars of quotes and of pip's boxes.
_ONE_PREFIX = rb"[ \t>|\xe2\x94\x82]{0,32}(?![ \t>|\xe2])(?:" + b"|".join(_PREFIXES) + b")"
_PREFIX = re.compile(rb"\n(?=...)%b(?:%b(?:%b(?:%b|)|)|)" % ((_ONE_PREFIX,) * 4))


@record
class Piece:
    """Messages that start between `start` and `end` belong to this piece; the rest is their context."""

    text: bytes
    start: int
    end: int


def pieces(blocks: Iterable[bytes]) -> Iterator[Piece]:
    text, start, held = b"", 0, b"\n"
    for block in blocks:
        raw = held + block
        # Cut at a line's start where there is one, so that no escape or prefix is cut in two.
        cut = max(raw.rfind(b"\n", -MARGIN), raw.rfind(b"\x1b", -64) if b"\n" not in raw[-MARGIN:] else -1)
        raw, held = (raw[:cut], raw[cut:]) if cut >= 0 else (raw, b"")
        text += _plain(raw)
        if len(text) > 4 * MARGIN:
            yield Piece(text, start, len(text) - MARGIN)
            text, start = text[-2 * MARGIN :], MARGIN
    text += _plain(held)
    yield Piece(text, start, len(text))


def _plain(raw: bytes) -> bytes:
    for spelling, meaning in _RESPELLED.items():
        if spelling[:1] in raw:
            raw = raw.replace(spelling, meaning)
    return _PREFIX.sub(b"\n", _BARE_COLOUR.sub(b"", _ESCAPE.sub(b"", raw)))


def decoded(text: bytes) -> str:
    """Part of a piece as text, less the bytes of other encodings and of a character that was cut in two."""
    return text.decode("utf-8", "ignore")


def tidy(line: str) -> str:
    """A message on one line and unquoted, with its own spacing, so that grep finds it in the log."""
    parts = (part.lstrip(" \t>|\u2502\ufeff").rstrip(" \t|\u2502") for part in line.split("\n"))
    return "".join(c if c.isprintable() else " " * c.isspace() for c in " ".join(filter(None, parts)))


def utf8_blocks(stream: BufferedIOBase, name: str) -> Iterator[bytes]:
    blocks = _unpacked_blocks(stream, name)
    first = next(blocks, b"")
    for magic, (what, hint) in _NOT_LOGS.items():
        if first.startswith(magic):
            raise InputError(f"{name} is {what}, not a log", hint)
    encoding = encoding_of(first[:MARGIN])
    # Programs mix encodings in one log, and only its ASCII is matched.
    if not encoding.startswith(("utf_16", "utf_32")):
        return chain([first], blocks)
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    return (decoder.decode(block).encode("utf-8", "replace") for block in chain([first], blocks))


def _unpacked_blocks(stream: BufferedIOBase, name: str) -> Iterator[bytes]:
    start = stream.read(8)
    rejoined = BufferedReader(_Rejoined(start, stream))
    packer = next((module for magic, module in _PACKERS.items() if re.match(magic, start)), None)
    if packer is None:
        yield from iter(lambda: rejoined.read(BLOCK), b"")
        return
    module = __import__(packer)
    unpacked, block = cast(BufferedIOBase, module.open(rejoined)), b""
    try:
        while more := unpacked.read1(BLOCK):
            block += more
            if len(block) >= BLOCK:
                yield block
                block = b""
    except EOFError:
        # A job that was killed leaves its packed log unfinished; what is there still counts.
        if unpacked.tell() == 0:
            raise InputError(f"{name} is a {packer} file that is cut short") from None
    except (OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
        raise InputError(f"{name} is a damaged {packer} file: {error}") from None
    yield block


class _Rejoined(RawIOBase):
    """A stream whose first bytes were already taken; a pipe cannot seek back to them."""

    def __init__(self, start: bytes, rest: BufferedIOBase) -> None:
        self._start, self._rest = start, rest
        self._ended = len(start) < 8

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._start = self._start[: len(buffer)], self._start[len(buffer) :]
        # A terminal reports its end once, and would wait if asked again.
        if not (data or self._ended):
            data = self._rest.read1(len(buffer))
            self._ended = not data
        buffer[: len(data)] = data
        return len(data)
