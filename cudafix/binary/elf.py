"""The parts of an ELF file that say what GPU code it holds and what it links."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from cudafix.binary.spans import Malformed, Span
from cudafix.model.binary import Linking
from cudafix.model.record import record
from cudafix.model.versions import version

MAGIC = b"\x7fELF"
_CUDA_MACHINE = 190
_HEADER = struct.Struct("<4sBB12xH20xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SEGMENTS = struct.Struct("<18xH12xQ14xHH")
_SEGMENT = struct.Struct("<II48x")
_STACK_SEGMENT, _EXECUTABLE = 0x6474E551, 1
_VERSION_FILE = struct.Struct("<2xHIII")
_VERSION_NAME = struct.Struct("<8xII")
_DYNAMIC, _NO_BITS, _VERSIONS_NEEDED = 6, 8, 0x6FFFFFFE
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_NAME_IN_FIRST_SECTION = 0xFFFF
_USUAL_STRING, _LONGEST_STRING, _MOST_LIBRARIES = 512, 1 << 17, 2000


class NoSections(Malformed):
    """The file has no section table."""


@record
class Elf:
    fatbins: tuple[Span, ...]
    linking: Linking
    machine: int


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
    linking = _linking(file, table, by_type) if _DYNAMIC in by_type else Linking()
    return Elf(tuple(spans), linking, file.unpack(_SEGMENTS, 0, "ELF header")[0])


def sections_of_type(file: Span, wanted: int) -> Iterator[tuple[Span, Span]]:
    """Yields each section of a type, with its string table."""
    table, _ = _section_table(file)
    for _, kind, offset, size, link in _SECTION.iter_unpack(table):
        if kind == wanted:
            yield file.part(offset, size, "symbol table"), _section(file, table, link)


def _section_table(file: Span) -> tuple[bytes, bytes]:
    """The section headers, and the text of their names."""
    _, bits, order, _, offset, entry_size, count, names_at = file.unpack(_HEADER, 0, "ELF header")
    if (bits, order) != (2, 1):
        raise Malformed("is not a 64-bit little-endian ELF file, as every CUDA program is")
    if offset == 0:
        raise NoSections("has had its section table removed, so its GPU code cannot be found")
    if entry_size != _SECTION.size:
        raise Malformed(f"is damaged: its section headers claim {entry_size} bytes each")
    if count == 0 or names_at == _NAME_IN_FIRST_SECTION:
        *_, real_count, real_names_at = file.unpack(_SECTION, offset, "section table")
        count = count or real_count
        if names_at == _NAME_IN_FIRST_SECTION:
            names_at = real_names_at
    table = file.read(offset, count * _SECTION.size, "section table")
    names = _section(file, table, names_at)
    return table, names.read(0, names.size, "string table")


def _section(file: Span, table: bytes, index: int) -> Span:
    if (index + 1) * _SECTION.size > len(table):
        raise Malformed(f"is damaged: it refers to section {index}, which it does not have")
    _, _, offset, size, _ = _SECTION.unpack_from(table, index * _SECTION.size)
    return file.part(offset, size, "string table")


def string_at(strings: Span, offset: int) -> str:
    """Reads one name, and not its whole table, which in TensorFlow is larger than all the memory that we use."""
    for size in (_USUAL_STRING, _LONGEST_STRING):
        text, ended, _ = strings.head(size, min(offset, strings.size)).partition(b"\0")
        if ended:
            return text.decode("utf-8", "backslashreplace")
    raise Malformed("is damaged: a name lies outside its string table")


def _linking(file: Span, table: bytes, by_type: dict[int, tuple[Span, int]]) -> Linking:
    dynamic, strings_at = by_type[_DYNAMIC]
    versions = by_type[_VERSIONS_NEEDED][0].head(1 << 20) if _VERSIONS_NEEDED in by_type else b""
    strings = _section(file, table, strings_at)
    entries = dynamic.head(_MOST_LIBRARIES * _DYNAMIC_ENTRY.size)
    texts: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
    for tag, value in _DYNAMIC_ENTRY.iter_unpack(entries[: len(entries) - len(entries) % _DYNAMIC_ENTRY.size]):
        if tag == 0:
            break
        if tag in texts:
            texts[tag].append(string_at(strings, value))
    rpath, runpath = (tuple(filter(None, "".join(texts[tag][-1:]).split(":"))) for tag in (_RPATH, _RUNPATH))
    wanted = list(_versions_needed(versions, strings)) if versions else []
    glibcs = [name.removeprefix("GLIBC_") for _, name in wanted if re.fullmatch(r"GLIBC_\d{1,3}(\.\d{1,3})+", name)]
    return Linking(
        tuple(dict.fromkeys(texts[_NEEDED])),
        rpath,
        runpath,
        tuple(dict.fromkeys(name for library, name in wanted if library.startswith("libstdc++.so"))),
        max(glibcs, key=version, default=None),
        _has_executable_stack(file),
        next(iter(texts[_SONAME]), None),
    )


def _versions_needed(records: bytes, strings: Span) -> Iterator[tuple[str, str]]:
    """Yields each library with each symbol version that is needed of it."""
    for at, (_, name, first) in _chain(records, _VERSION_FILE, 0):
        library = string_at(strings, name)
        for _, (needed,) in _chain(records, _VERSION_NAME, at + first):
            strings.source.count_record()
            yield library, string_at(strings, needed)


def _has_executable_stack(file: Span) -> bool:
    _, offset, size, count = file.unpack(_SEGMENTS, 0, "ELF header")
    segments = _SEGMENT.iter_unpack(file.read(offset, count * size, "segment table") if size == _SEGMENT.size else b"")
    return any(kind == _STACK_SEGMENT and flags & _EXECUTABLE for kind, flags in segments)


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
