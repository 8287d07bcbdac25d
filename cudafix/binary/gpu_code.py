"""Read the GPU code of a file, a wheel or a folder, without loading or running any of it."""

from __future__ import annotations

import os
import re
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from cudafix.binary import elf, fatbin, pe
from cudafix.binary.spans import Malformed, Span
from cudafix.model.binary import Binary, Unit
from cudafix.model.errors import InputError
from cudafix.model.record import record

T = TypeVar("T")
LARGEST_WHEEL = 16 << 30
_ARCHIVE, _ZIP = b"!<arch>\n", b"PK\x03\x04"
_ARCHIVE_HEADER = 60
_MOST_COMBINATIONS = 10_000
_READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
_CODE_FILE = re.compile(r"\.(so(\.[\d.]+)?|cubin|fatbin|ptx|dll|pyd|exe)$")
_KINDS = "Give a library, object file, executable, cubin, fatbin, PTX file, wheel, folder or installed package."


class NotABinary(Malformed):
    pass


@record
class Contents:
    binaries: tuple[Binary, ...]
    is_one_file: bool = False
    is_wheel: bool = False
    brings_cuda: bool = False
    """A wheel depends on NVIDIA's, so that installing it installs its CUDA libraries."""


def read_path(path: str) -> Contents:
    if os.path.isdir(path):
        return read_files(files_under(path))
    try:
        return _read_wheel(path) if with_file(path, _is_zip) else Contents((_read_file(path),), is_one_file=True)
    except NotABinary as error:
        raise InputError(f"{path} {error}", _KINDS) from None
    except Malformed as error:
        raise InputError(f"{path} {error}") from None
    except _READ_ERRORS as error:
        raise InputError(f"{path} {_unreadable(error)}") from None


def files_under(folder: str) -> Iterator[str]:
    """The files below a folder that, by their names, could hold GPU code."""
    for parent, folders, names in os.walk(folder):
        folders.sort()
        for name in sorted(names):
            if _CODE_FILE.search(name) or name.endswith((".a", ".o", ".out")) or "." not in name:
                yield os.path.join(parent, name)


def read_files(paths: Iterable[str]) -> Contents:
    """Read the binaries among these paths, each once, whatever links lead to it."""
    by_real_path: dict[str, str] = {}
    for path in sorted(filter(os.path.isfile, paths), key=os.path.islink):
        by_real_path.setdefault(os.path.realpath(path), path)
    found = (_one_of_many(path, partial(_read_file, path)) for path in sorted(by_real_path.values()))
    return Contents(tuple(filter(None, found)))


def _one_of_many(path: str, read: Callable[[], Binary]) -> Binary | None:
    """Read one file of a set; None if it is no binary. Damage is recorded, so that the rest are still read."""
    try:
        return read()
    except NotABinary:
        return None
    except Malformed as error:
        return Binary(path, unreadable=str(error))
    except _READ_ERRORS as error:
        return Binary(path, unreadable=_unreadable(error))


def _unreadable(error: Exception) -> str:
    return f"cannot be read: {getattr(error, 'strerror', None) or str(error) or 'it ends early'}"


def with_file(path: str, use: Callable[[Span], T]) -> T:
    # Without O_NONBLOCK, opening a named pipe would wait for a writer.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise NotABinary("is not a regular file")
        return use(Span.of(file, status.st_size))


def _is_zip(file: Span) -> bool:
    return file.head(4) == _ZIP


def _read_file(path: str) -> Binary:
    return with_file(path, partial(read_binary, path))


def read_binary(path: str, file: Span) -> Binary:
    start = file.head(4096)
    if elf.is_cubin(start):
        return Binary(path, {fatbin.read_cubin(file): 1})
    if start.startswith(elf.MAGIC):
        read = elf.read_elf(file)
        return Binary(path, _count(read.fatbins), read.linking)
    if start.startswith(_ARCHIVE):
        objects = (member for member in _archive_members(file) if member.head(4) == elf.MAGIC)
        return Binary(path, _count(section for member in objects for section in elf.read_elf(member).fatbins))
    if start.startswith(fatbin.MAGIC):
        return Binary(path, _count([file]))
    if unit := fatbin.read_ptx(start):
        return Binary(path, {unit: 1})
    if start.startswith(pe.MAGIC):
        if not pe.is_64_bit(file):
            raise NotABinary("is not a 64-bit Windows binary, as every CUDA program there is")
        fatbins, linking = pe.read_pe(file)
        return Binary(path, _count(fatbins), linking, is_windows=True)
    raise NotABinary("is not a binary that can hold GPU code" if start else "is empty")


def _count(sections: Iterable[Span]) -> dict[Unit, int]:
    units: Counter[Unit] = Counter()
    for unit in (unit for section in sections for unit in fatbin.read_units(section)):
        units[unit] += 1
        if len(units) > _MOST_COMBINATIONS:
            raise Malformed(f"has more than {_MOST_COMBINATIONS:,} combinations of architectures, which is the limit")
    return dict(units)


def _archive_members(file: Span) -> Iterator[Span]:
    at = len(_ARCHIVE)
    while at < file.size:
        file.source.count_record()
        size = file.read(at, _ARCHIVE_HEADER, "archive header")[48:58].strip()
        if not size.isdigit():
            raise Malformed(f"is damaged: the archive header at byte {at} has no size")
        yield file.part(at + _ARCHIVE_HEADER, int(size), "archive member")
        at += _ARCHIVE_HEADER + int(size) + int(size) % 2


def _read_wheel(path: str) -> Contents:
    with zipfile.ZipFile(path) as wheel:
        members = [member for member in wheel.infolist() if os.path.basename(member.filename)]
        wanted = [
            member
            for member in members
            if _CODE_FILE.search(member.filename) or "." not in os.path.basename(member.filename)
        ]
        if sum(member.file_size for member in wanted) > LARGEST_WHEEL:
            raise Malformed(f"unpacks to more than {LARGEST_WHEEL >> 30} GiB, which is the limit")
        paths = {f"{path}/{member.filename}": member for member in wanted}
        found = [_one_of_many(name, partial(_read_member, wheel, member, name)) for name, member in paths.items()]
        metadata = [member for member in members if member.filename.endswith(".dist-info/METADATA")][:1]
        brings_cuda = any(_depends_on_cuda(wheel, member) for member in metadata)
    return Contents(tuple(filter(None, found)), is_wheel=True, brings_cuda=brings_cuda)


def _is_streamed(member: zipfile.ZipInfo) -> bool:
    """Whether zipfile unpacks this member piece by piece. Its other methods have no bound on memory."""
    return member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _read_member(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, path: str) -> Binary:
    if not _is_streamed(member):
        raise Malformed("is packed by a method that wheels do not use")
    with wheel.open(member) as file:
        span = Span.of(file, member.file_size)
        # Going back in a packed file means unpacking it again, which an archive would do for every member.
        if span.head(len(_ARCHIVE)) == _ARCHIVE:
            raise NotABinary("is a static library")
        return read_binary(path, span)


def _depends_on_cuda(wheel: zipfile.ZipFile, metadata: zipfile.ZipInfo) -> bool:
    if not _is_streamed(metadata):
        return False
    with wheel.open(metadata) as file:
        return bool(
            re.search(rb"(?mi)^Requires-Dist: (nvidia[-_]cu|cuda[-_]toolkit)(?!.*extra ==)", file.read(1 << 20))
        )
