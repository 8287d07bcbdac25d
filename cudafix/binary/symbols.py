"""The dynamic symbols of an ELF file: those that it needs from others, and those that it gives."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from cudafix.binary import elf
from cudafix.binary.spans import Span

_SYMBOL = struct.Struct("<IBxH16x")
_DYNAMIC_SYMBOLS, _UNDEFINED, _GLOBAL = 11, 0, 1


def needed_symbols(file: Span) -> list[str]:
    """Returns the symbols that the file cannot be loaded without. A weak one may stay undefined."""
    found = []
    for symbols, strings in elf.sections_of_type(file, _DYNAMIC_SYMBOLS):
        for name, info, section in _entries(symbols):
            if section == _UNDEFINED and info >> 4 == _GLOBAL:
                found.append(elf.string_at(strings, name))
    return found


def given_symbols(file: Span) -> frozenset[bytes]:
    """Returns the symbols that the file defines for others. They stay bytes, as torch alone has 100,000."""
    for symbols, strings in elf.sections_of_type(file, _DYNAMIC_SYMBOLS):
        text = strings.read(0, strings.size, "string table")
        defined = (name for name, _, section in _entries(symbols) if section != _UNDEFINED)
        return frozenset(text[name : text.find(b"\0", name)] for name in defined)
    return frozenset()


def _entries(symbols: Span) -> Iterator[tuple[int, int, int]]:
    return _SYMBOL.iter_unpack(symbols.read(0, symbols.size - symbols.size % _SYMBOL.size, "symbol table"))
