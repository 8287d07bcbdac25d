"""The headers of NVIDIA's fat binaries, cubins and PTX. No payload is unpacked.

The format is not published; the tests hold these little-endian fields to the flags of real builds by nvcc 12.0 to
13.5. A section is a run of containers, one for each unit: the magic, a u16 header size at offset 6, and the u64 size
of its entries at 8. Each entry has:

    0       u16         kind: PTX, cubin or LTO IR
    4, 8    u32, u64    header size and payload size
    24, 26  u16         minor and major of the PTX version, or of the cubin's ABI
    28      u32         architecture
    40      u64         flags: the suffixes `a` and `f`, and the compression
    56      u64         size when unpacked
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from cudafix.binary import elf
from cudafix.binary.spans import Malformed, Span
from cudafix.model.binary import Code, Unit

MAGIC = (0xBA55ED50).to_bytes(4, "little")
_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _CUBIN, _LTO = 1, 2, 8
_LZ4, _ZSTD, _EXACT, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_MOST_ENTRIES = 1000
# A cubin with no function is under 1.8 kB from CUDA 12.0 to 13.5; one with an empty kernel is over 2.4 kB.
_LARGEST_EMPTY_CUBIN, _LARGEST_EMPTY_PTX = 2100, 80
_LARGEST_SEARCHED = 8 << 10
_NEW_CUBIN_ABI = 8


def read_units(section: Span) -> Iterator[Unit]:
    return (unit for unit, _ in read_containers(section))


def read_containers(section: Span) -> Iterator[tuple[Unit, Span]]:
    """Yields each unit of a section with its bytes, which the driver can load as they are."""
    at = 0
    while at < section.size:
        section.source.count_record()
        start = section.head(_CONTAINER.size, at)
        if padding := len(start) - len(start.lstrip(b"\0")):
            at += padding
            continue
        magic, header_size, size = section.unpack(_CONTAINER, at, "fat binary header")
        if magic != MAGIC or header_size < _CONTAINER.size:
            raise Malformed(f"is damaged: there is no fat binary header at byte {section.start + at}")
        if unit := tuple(_entries(section.part(at + header_size, size, "fat binary"))):
            yield unit, section.part(at, header_size + size, "fat binary")
        at += header_size + size


def _entries(container: Span) -> Iterator[Code]:
    at = 0
    for _ in range(_MOST_ENTRIES):
        if at == container.size:
            return
        container.source.count_record()
        kind, header_size, size, minor, major, sm, flags, unpacked = container.unpack(_ENTRY, at, "GPU code header")
        if header_size < _ENTRY.size:
            raise Malformed(f"is damaged: the GPU code header at byte {container.start + at} is too short")
        payload = container.part(at + header_size, size, "GPU code")
        at += header_size + size
        if kind in (_PTX, _CUBIN, _LTO) and not 10 <= sm < 1000:
            raise Malformed(f"is damaged: it claims code for architecture {sm}")
        suffix = "a" if flags & _EXACT else "f" if flags & _FAMILY else ""
        size = unpacked if flags & (_LZ4 | _ZSTD) else size
        zstd = bool(flags & _ZSTD)
        if kind == _PTX:
            yield Code("ptx", sm, suffix, (major, minor), empty=size <= _LARGEST_EMPTY_PTX, zstd=zstd)
        elif kind == _CUBIN:
            start = b"" if zstd else payload.head(_LARGEST_SEARCHED if size <= _LARGEST_SEARCHED else 64)
            made_with, empty = _cuda_major(start, minor, sm), _is_empty(start, size)
            yield Code("cubin", sm, suffix, cuda_major=made_with, empty=empty, zstd=zstd, release=_release(start))
        elif kind == _LTO:
            yield Code("lto", sm, suffix)
    raise Malformed(f"has more than {_MOST_ENTRIES} architectures in one fat binary, which is the limit")


def _is_empty(start: bytes, size: int) -> bool:
    """Whether a cubin holds no function. `start` is empty where its compression hides the content."""
    if not start:
        return size <= _LARGEST_EMPTY_CUBIN
    # Every function has a .text section, and LZ4 leaves the first mention of a word as it is.
    return size <= _LARGEST_SEARCHED and b"text" not in start


def _release(start: bytes) -> str | None:
    """The release in ptxas's note, which the new ABI keeps near the start of a cubin."""
    found = re.search(rb"Cuda compilation tools, release (\d\d\.\d+),", start)
    return found[1].decode() if found else None


def _cuda_major(start: bytes, abi: int, sm: int) -> int | None:
    """The CUDA major that built a cubin, where its header shows that.

    CUDA 12 uses the new ABI only from sm_100 on; the old one keeps the release in the ELF version.
    """
    if abi >= _NEW_CUBIN_ABI:
        return 13 if sm < 100 else 12
    release = int.from_bytes(start[20:24], "little") if elf.is_cubin(start) else 0
    return release // 10 if 90 <= release < 130 else None


def read_cubin(file: Span) -> Unit:
    header = file.read(0, 64, "ELF header")
    abi, flags = header[8], int.from_bytes(header[48:52], "little")
    start = file.head(1 << 20)
    sm = (flags >> 8 if abi >= _NEW_CUBIN_ABI else flags) & 0xFF
    # The new ABI has no flag for the suffix, but keeps the options that ptxas was given.
    named = re.search(rb"-arch sm_%d([af])\b" % sm, start)
    suffix = named[1].decode() if named else "a" if abi < _NEW_CUBIN_ABI and flags & 0x800 else ""
    if sm < 10:
        raise Malformed(f"is damaged: it claims code for architecture {sm}")
    empty = len(start) == file.size and b".text." not in start
    return (Code("cubin", sm, suffix, cuda_major=_cuda_major(header, abi, sm), empty=empty, release=_release(start)),)


def read_ptx(start: bytes) -> Unit | None:
    """The code that a PTX file declares in its header, or None if the text is not PTX."""
    found = re.search(rb"(?m)^\.version +(\d\d?)\.(\d)\s+\.target +sm_(\d{2,3})([af]?)\b", start)
    return (Code("ptx", int(found[3]), found[4].decode(), (int(found[1]), int(found[2]))),) if found else None
