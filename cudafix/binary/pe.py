"""The parts of a Windows DLL, .pyd or program that say what GPU code it holds and what it links."""

from __future__ import annotations

import struct
from itertools import takewhile

from cudafix.binary.spans import Malformed, Span
from cudafix.model.binary import Linking
from cudafix.model.record import record

MAGIC = b"MZ"
_HEADER_PLACE = struct.Struct("<60xI")
_HEADER = struct.Struct("<4s2xH12xH2xH")
_IMPORTS_PLACE = struct.Struct("<144xI")
_SECTION = struct.Struct("<8sIIII16x")
_IMPORT = struct.Struct("<12xI4x")
_OPTIONAL_HEADER_AT, _64_BIT = 24, 0x20B
_LONGEST_NAME, _MOST_LIBRARIES = 260, 2000
# A section's name is cut to eight bytes.
_FATBIN = b".nv_fatb"


@record
class _Section:
    name: bytes
    address: int
    content: Span


def is_64_bit(file: Span) -> bool:
    """Whether a file that starts with MAGIC is a 64-bit Windows binary, as every CUDA program there is."""
    try:
        signature, _, _, kind = file.unpack(_HEADER, file.unpack(_HEADER_PLACE, 0, "header")[0], "header")
    except Malformed:
        return False
    return (signature, kind) == (b"PE\0\0", _64_BIT)


def read_pe(file: Span) -> tuple[tuple[Span, ...], Linking]:
    """The sections with GPU code, and the DLLs that are imported."""
    (start,) = file.unpack(_HEADER_PLACE, 0, "header")
    _, count, optional_size, _ = file.unpack(_HEADER, start, "header")
    (imports,) = file.unpack(_IMPORTS_PLACE, start, "header")
    table = file.read(start + _OPTIONAL_HEADER_AT + optional_size, count * _SECTION.size, "section table")
    sections = [
        _Section(name, address, file.part(offset, min(size, stored), "section"))
        for name, size, address, stored, offset in _SECTION.iter_unpack(table)
    ]
    fatbins = tuple(section.content for section in sections if section.name == _FATBIN)
    return fatbins, Linking(_imported(sections, imports) if imports else ())


def _imported(sections: list[_Section], address: int) -> tuple[str, ...]:
    entries = _read_at(sections, address, _MOST_LIBRARIES * _IMPORT.size)
    whole = entries[: len(entries) - len(entries) % _IMPORT.size]
    places = list(takewhile(bool, (place for (place,) in _IMPORT.iter_unpack(whole))))
    if not places:
        return ()
    # In one read, as going back in a wheel's member means unpacking it again.
    first = min(places)
    names = _read_at(sections, first, max(places) - first + _LONGEST_NAME)
    found = (names[place - first :][:_LONGEST_NAME].partition(b"\0")[0] for place in places)
    return tuple(name.decode("ascii", "backslashreplace") for name in found if name)


def _read_at(sections: list[_Section], address: int, size: int) -> bytes:
    for section in sections:
        if 0 <= address - section.address < section.content.size:
            return section.content.head(size, address - section.address)
    raise Malformed("is damaged: its list of imports lies outside its sections")
