r"""Match a message however it was wrapped, quoted or spelled.

Logs and wordings are both squeezed to lower-case letters, digits and dots. A line break inside a word, curly
quotes, a Windows path and `CUDA_ERROR_NO_DEVICE` for `cudaErrorNoDevice` then make no difference.

A wording is the message as printed, without its own parentheses and brackets. `(a|b)`, `(a)?`, `(?!a)`, `(?<!a)`,
`[a-z]{1,9}` and `\d` are as in a regular expression. `*` and `**` match up to 100 and 400 characters. `{sm}`, `{path}`
and the other slots of clues.json match a value, which can become a fact.
"""

from __future__ import annotations

import re
import string
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, product
from math import prod

_LOWER = bytes(range(256)).lower()
_KEPT = (string.ascii_lowercase + string.digits + ".").encode()
_DROPPED = bytes(byte for byte in range(256) if _LOWER[byte] not in _KEPT)
_SYNTAX = re.compile(r"(\(\?<?[!=]|\)\??|[(|]|(?:\[[^\]]+\]|\\d)(?:\?|\{\d+(?:,\d+)?\})?|\{[a-z_]+\}|\*\*?)")
_GAPS = {"*": ".{0,100}?", "**": ".{0,400}?", "(": "(?:"}
_REACH, _PAGE = 1000, 4096
_GRAM, _STRIDE = 8, 4
_RARE, _MOST_ANCHORS = 14, 48
Spellings = list[bytes]
"""Every text that a part of a wording can match; empty if there are too many to list."""


def squeeze(text: bytes) -> bytes:
    return text.translate(_LOWER, _DROPPED)


def slot_values(match: re.Match[bytes]) -> dict[str, str]:
    return {slot: value.decode() for slot, value in match.groupdict().items() if value and slot != "path"}


class Squeezed:
    """A text with its squeezed form, and the way back from one to the other."""

    def __init__(self, original: bytes) -> None:
        self.original = original
        parts = [squeeze(original[at : at + _PAGE]) for at in range(0, len(original), _PAGE)]
        self.text = b"".join(parts)
        self._page_starts = [0, *accumulate(map(len, parts))]

    def offset_of(self, original_offset: int) -> int:
        page = original_offset // _PAGE
        return self._page_starts[page] + len(squeeze(self.original[page * _PAGE : original_offset]))

    def original_offset(self, offset: int) -> int:
        page = bisect_right(self._page_starts, offset) - 1
        end = min((page + 1) * _PAGE, len(self.original))
        return bisect_right(range(end + 1), offset, lo=min(page * _PAGE, end), key=self.offset_of) - 1


class Wording:
    def __init__(self, source: str, slots: Mapping[str, str]) -> None:
        self.source, self._slots = source, slots
        parts = enumerate(_SYNTAX.split(source))
        self._tokens: list[str | bytes] = [part if at % 2 else squeeze(part.encode()) for at, part in parts if part]

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(b"".join(map(self._expression, self._tokens)))

    @cached_property
    def _after_gap(self) -> re.Pattern[bytes] | None:
        """What follows the last gap that is not inside a group."""
        depth, after = 0, 0
        for at, token in enumerate(self._tokens, 1):
            if isinstance(token, str):
                depth += token.startswith("(") - token.startswith(")")
                after = at if depth == 0 and token in ("*", "**", "{path}") else after
        return re.compile(b"".join(map(self._expression, self._tokens[after:]))) if after else None

    def _expression(self, token: str | bytes) -> bytes:
        if isinstance(token, bytes):
            return token.replace(b".", rb"\.")
        if token.startswith("{"):
            return f"(?P<{token[1:-1]}>{self._slots[token[1:-1]]})".encode()
        return _GAPS.get(token, token).encode()

    @cached_property
    def anchors(self) -> frozenset[bytes]:
        """Texts of which every match holds one: as few as can be, and long enough to be rare."""
        items = _alternatives(iter(self._tokens))[0][0]
        runs = (_joined(items[start:end]) for end in range(len(items) + 1) for start in range(end))
        return frozenset(max((run for run in runs if run), key=lambda run: (min(_RARE, *map(len, run)), -len(run))))

    def matches(self, squeezed: bytes, anchors: Iterable[bytes]) -> Iterator[re.Match[bytes]]:
        """Searches only between the first and last of `anchors`, those of its own that the text may hold."""
        firsts = {anchor: first for anchor in anchors if (first := squeezed.find(anchor)) >= 0}
        if not firsts:
            return iter(())
        start, end = max(min(firsts.values()) - _REACH, 0), max(map(squeezed.rfind, firsts)) + _REACH
        # Trying every length of a gap is slow, and pointless if what follows it is nowhere.
        if self._after_gap and not self._after_gap.search(squeezed, start, end):
            return iter(())
        return self.pattern.finditer(squeezed, start, end)


def _alternatives(tokens: Iterator[str | bytes]) -> tuple[list[list[Spellings]], bool]:
    """The items of each branch up to the end of a group, and whether the group is optional."""
    branches: list[list[Spellings]] = [[]]
    for token in tokens:
        if isinstance(token, bytes):
            branches[-1].append([token])
        elif token == "|":
            branches.append([])
        elif token.startswith(")"):
            return branches, token == ")?"
        elif token.startswith("("):
            inner, optional = _alternatives(tokens)
            spelled = [_joined(branch) for branch in inner]
            texts = [text for spellings in spelled for text in spellings] if all(spelled) else []
            if texts and optional:
                texts.append(b"")
            branches[-1].append(texts if token == "(" else [b""])
        else:
            branches[-1].append([])
    return branches, False


def _joined(items: Sequence[Spellings]) -> Spellings:
    return [b"".join(parts) for parts in product(*items)] if prod(map(len, items)) <= _MOST_ANCHORS else []


class AnchorIndex:
    """Says which of many anchors a text may hold, in about the time that fifty plain searches take.

    It looks up the eight bytes at every fourth position. Any eleven bytes in a row cover one of those, wherever
    they lie, so an anchor is likely if both its first and its last eleven were seen. A shorter anchor is listed
    with every neighbour that it can have.
    """

    def __init__(self, anchors: Iterable[bytes]) -> None:
        self._by_start: dict[int, list[bytes]] = {}
        self._by_end: dict[int, list[bytes]] = {}
        for anchor in set(anchors):
            spare = len(anchor) - (_GRAM + _STRIDE - 1)
            for table, first in ((self._by_start, 0), (self._by_end, spare)):
                for gram in _grams(anchor, first if spare >= 0 else -1):
                    table.setdefault(gram, []).append(anchor)
        self._grams = frozenset({*self._by_start, *self._by_end})

    def likely_in(self, squeezed: bytes) -> set[bytes]:
        """Every anchor that the text holds, and a few that it does not."""
        seen: set[int] = set()
        # An anchor at the very end needs neighbours too.
        padded = memoryview(squeezed + b"." * _STRIDE)
        for shift in range(0, _GRAM, _STRIDE):
            view = padded[shift:]
            seen |= self._grams.intersection(view[: len(view) - len(view) % _GRAM].cast("Q"))
        starts, ends = (
            {anchor for gram in seen for anchor in table.get(gram, ())} for table in (self._by_start, self._by_end)
        )
        return starts & ends


def _grams(anchor: bytes, first: int) -> Iterator[int]:
    """The eight bytes at four places from `first` on, in every spelling of those that lie outside the anchor."""
    for at in range(first, first + _STRIDE):
        before, after = max(-at, 0), max(at + _GRAM - len(anchor), 0)
        for outside in map(bytes, product(_KEPT, repeat=before + after)):
            yield int.from_bytes(outside[:before] + anchor[at + before : at + _GRAM] + outside[before:], sys.byteorder)
