"""Write a shared library that only a linker can use: names and a soname, with no code and nothing to load."""

from __future__ import annotations

import struct
from collections.abc import Iterable

_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
_HEADER = struct.Struct("<4sBBB9xHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SHARED_OBJECT, _GLOBAL_FUNCTION, _SONAME = 3, 0x12, 14
_CODE, _STRINGS, _DYNAMIC, _DYNAMIC_SYMBOLS = 1, 3, 6, 11
_ALLOCATED, _EXECUTABLE = 2, 4
# The places of two sections in the table; the first is the null section.
_TEXT_AT, _STRINGS_AT = 1, 2


def link_stub(soname: str, symbols: Iterable[str], machine: str) -> bytes:
    """The file's bytes. It has no program headers, so the dynamic loader refuses it."""
    strings = bytearray(1)

    def stored(text: str) -> int:
        at = len(strings)
        strings.extend(text.encode() + b"\0")
        return at

    text, dynstr, dynsym, dynamic = map(stored, (".text", ".dynstr", ".dynsym", ".dynamic"))
    functions = (_SYMBOL.pack(stored(name), _GLOBAL_FUNCTION, 0, _TEXT_AT, _HEADER.size, 0) for name in symbols)
    symbol_table = bytes(_SYMBOL.size) + b"".join(functions)
    entries = struct.pack("<qQqQ", _SONAME, stored(soname), 0, 0)
    # Each with its name, type, flags, content, linked section, first global symbol and size of an entry.
    sections = (
        (text, _CODE, _ALLOCATED | _EXECUTABLE, bytes(8), 0, 0, 0),
        (dynstr, _STRINGS, _ALLOCATED, bytes(strings), 0, 0, 0),
        (dynsym, _DYNAMIC_SYMBOLS, _ALLOCATED, symbol_table, _STRINGS_AT, 1, _SYMBOL.size),
        (dynamic, _DYNAMIC, _ALLOCATED, entries, _STRINGS_AT, 0, 16),
    )
    body, table = b"", bytes(_SECTION.size)
    for name, kind, flags, content, link, first_global, entry_size in sections:
        at = _HEADER.size + len(body)
        table += _SECTION.pack(name, kind, flags, at, at, len(content), link, first_global, 8, entry_size)
        body += content + bytes(-len(content) % 8)
    identity = (b"\x7fELF", 2, 1, 1, _SHARED_OBJECT, _MACHINES.get(machine, 0), 1)
    layout = (0, 0, _HEADER.size + len(body), 0, _HEADER.size, 0, 0, _SECTION.size, len(sections) + 1, _STRINGS_AT)
    return _HEADER.pack(*identity, *layout) + body + table
