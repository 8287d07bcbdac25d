"""The parts of an ELF file that say what GPU code it holds and what it links."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise

from cudafix.binary.spans import Malformed, Span
from cudafix.model.binary import Linking
from cudafix.model.record import record

MAGIC = b"\x7fELF"
_CUDA_MACHINE = 190
_HEADER = struct.Struct("<4sBB12xH20xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_VERSION_FILE = struct.Struct("<2xHIII")
_VERSION_NAME = struct.Struct("<8xII")
_DYNAMIC, _NO_BITS, _VERSIONS_NEEDED = 6, 8, 0x6FFFFFFE
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_NAME_IN_FIRST_SECTION = 0xFFFF
_LONGEST_STRING, _MOST_LIBRARIES = 1 << 14, 2000


@record
class Elf:
    fatbins: tuple[Span, ...]
    linking: Linking


def is_cubin(start: bytes) -> bool:
    return start.startswith(MAGIC) and int.from_bytes(start[18:20], "little") == _CUDA_MACHINE


def read_elf(file: Span) -> Elf:
    table, names = _section_table(file)
    fatbins: dict[bytes, list[Span]] = {b".nv_fatbin\0": [], b"__nv_relfatbin\0": []}
    by_type: dict[int, tuple[Span, int]] = {}
    for name, kind, offset, size, link in _SECTION.iter_unpack(table):
        if kind in (_DYNAMIC, _VERSIONS_NEEDED):
            by_type[kind] = file.part(offset, size, "dynamic section"), link
        for wanted, spans in fatbins.items():
            if kind != _NO_BITS and names.startswith(wanted, name):
                file.source.count_record()
                spans.append(file.part(offset, size, "GPU code section"))
    linked, relocatable = fatbins.values()
    # A linked file keeps the relocatable code that its own was made from, and never loads it.
    spans = sorted(linked if linked and _DYNAMIC in by_type else linked + relocatable, key=lambda span: span.start)
    if any(span.start + span.size > other.start for span, other in pairwise(spans)):
        raise Malformed("is damaged: its GPU code sections overlap")
    return Elf(tuple(spans), _linking(file, table, by_type) if _DYNAMIC in by_type else Linking())


def _section_table(file: Span) -> tuple[bytes, bytes]:
    """The section headers, and the text of their names."""
    _, bits, order, _, offset, entry_size, count, names_at = file.unpack(_HEADER, 0, "ELF header")
    if (bits, order) != (2, 1):
        raise Malformed("is not a 64-bit little-endian ELF file, as every CUDA program is")
    if offset == 0:
        raise Malformed("has had its section table removed, so its GPU code cannot be found")
    if entry_size != _SECTION.size:
        raise Malformed(f"is damaged: its section headers claim {entry_size} bytes each")
    if count == 0 or names_at == _NAME_IN_FIRST_SECTION:
        *_, real_count, real_names_at = file.unpack(_SECTION, offset, "section table")
        count = count or real_count
        if names_at == _NAME_IN_FIRST_SECTION:
            names_at = real_names_at
    table = file.read(offset, count * _SECTION.size, "section table")
    return table, _section_bytes(file, table, names_at)


def _section_bytes(file: Span, table: bytes, index: int) -> bytes:
    if (index + 1) * _SECTION.size > len(table):
        raise Malformed(f"is damaged: it refers to section {index}, which it does not have")
    _, _, offset, size, _ = _SECTION.unpack_from(table, index * _SECTION.size)
    return file.read(offset, size, "string table")


def _string(strings: bytes, offset: int) -> str:
    end = strings.find(b"\0", offset, offset + _LONGEST_STRING) if offset < len(strings) else -1
    if end < 0:
        raise Malformed("is damaged: a name lies outside its string table")
    return strings[offset:end].decode("utf-8", "backslashreplace")


def _linking(file: Span, table: bytes, by_type: dict[int, tuple[Span, int]]) -> Linking:
    dynamic, strings_at = by_type[_DYNAMIC]
    versions = by_type[_VERSIONS_NEEDED][0].head(1 << 20) if _VERSIONS_NEEDED in by_type else b""
    strings = _section_bytes(file, table, strings_at)
    entries = dynamic.head(_MOST_LIBRARIES * _DYNAMIC_ENTRY.size)
    texts: dict[int, list[str]] = {_NEEDED: [], _RPATH: [], _RUNPATH: []}
    for tag, value in _DYNAMIC_ENTRY.iter_unpack(entries[: len(entries) - len(entries) % _DYNAMIC_ENTRY.size]):
        if tag == 0:
            break
        if tag in texts:
            texts[tag].append(_string(strings, value))
    rpath, runpath = (tuple(filter(None, "".join(texts[tag][-1:]).split(":"))) for tag in (_RPATH, _RUNPATH))
    wanted = tuple(dict.fromkeys(_libstdcxx_versions(versions, strings))) if versions else ()
    return Linking(tuple(dict.fromkeys(texts[_NEEDED])), rpath, runpath, wanted)


def _libstdcxx_versions(records: bytes, strings: bytes) -> Iterator[str]:
    for at, (_, name, first) in _chain(records, _VERSION_FILE, 0):
        if _string(strings, name).startswith("libstdc++.so"):
            yield from (_string(strings, version) for _, (version,) in _chain(records, _VERSION_NAME, at + first))
            return


def _chain(records: bytes, layout: struct.Struct, at: int) -> Iterator[tuple[int, list[int]]]:
    """The offset and fields of each record in a list whose records end in the distance to the next."""
    for _ in range(_MOST_LIBRARIES):
        if at + layout.size > len(records):
            break
        *fields, step = layout.unpack_from(records, at)
        yield at, fields
        if step == 0:
            return
        at += step
    raise Malformed("is damaged: its list of symbol versions has no end")


def read_note(file: Span, section: bytes) -> bytes | None:
    """The content of the first note in the section of that name; None if there is no such section."""
    table, names = _section_table(file)
    for name, _, offset, size, _ in _SECTION.iter_unpack(table):
        if names.startswith(section + b"\0", name):
            note = file.part(offset, size, "note")
            owner_size, content_size = note.unpack(struct.Struct("<II4x"), 0, "note")
            return note.read(12 + (owner_size + 3) // 4 * 4, content_size, "note")
    return None
