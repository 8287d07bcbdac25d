"""Read files that may be absent or odd, and write files that are never seen half done."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from cudafix.model.errors import CudafixError, InputError

# Short texts are too little to choose among all encodings by. Only the wide ones put zero bytes in ASCII.
_NARROW = ["utf_8", "cp1252"]
_WIDE = [*_NARROW, "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_FEW_INODES, _AMPLE_SPACE = 10_000, 1e9


def names_in(folder: str) -> list[str]:
    """Sorted; empty if the folder cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def read_or_empty(path: str, limit: int = 4 << 20) -> str:
    """The start of a regular file of the machine; empty if it cannot be read."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            return file.read(limit).decode("utf-8", "surrogateescape")
    except OSError:
        return ""


def read_end(path: str, limit: int) -> str:
    """The last `limit` bytes of a log of ours."""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - limit))
        return file.read().decode(errors="replace")


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def is_script(path: str) -> bool:
    return read_or_empty(path, 2) == "#!"


def encoding_of(content: bytes) -> str:
    """The name of the codec that `content` was saved with."""
    from charset_normalizer import from_bytes

    # The library takes colour escapes and padding for signs of the wrong encoding. Wide text keeps its last unit whole.
    text = content.replace(b"\x1b", b" ").rstrip(b"\0")
    sample, candidates = (text + bytes(-len(text) % 4), _WIDE) if b"\0" in text else (text, _NARROW)
    match = from_bytes(sample, cp_isolation=candidates, threshold=1).best()
    return match.encoding if match else "utf_8"


def read_user_text(path: str, what: str, limit: int) -> str:
    """A text file that the user names, however their editor encoded it."""
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"{what} {path} is over the limit of {limit / 2**20:g} MiB")
    return content.decode(encoding_of(content), "replace").removeprefix("\ufeff")


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn a failure to write `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        hint = "Free some space, or name a folder that you can write to (CUDAFIX_HOME moves cudafix's own)."
        cause = error.strerror or error
        if error.errno == errno.ENOSPC and is_short_of_inodes(path):
            cause = "its file system has run out of inodes"
        raise CudafixError(f"cannot write {path}: {cause}", hint) from None


def nearest_existing(path: str) -> str:
    """The path, or else the innermost of its folders that exists."""
    return path if os.path.exists(path) else nearest_existing(os.path.dirname(os.path.abspath(path)))


def is_short_of_inodes(path: str) -> bool:
    """Whether the path's file system lacks inodes rather than space.

    Both shortages give the same error, and by now the failed work may have freed some of either, or all that it took.
    """
    status = os.statvfs(nearest_existing(path))
    if status.f_files and status.f_favail < _FEW_INODES and status.f_bavail * status.f_frsize > _AMPLE_SPACE:
        return True
    return status.f_favail < status.f_files * min(0.5, status.f_bavail / (status.f_blocks or 1))


def make_folder(path: str) -> None:
    """Like makedirs, with no level writable by others whatever the umask."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o755)


def temporary_name(path: str) -> str:
    """Beside `path`, and unique even between machines that share the folder."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")


def write_atomically(path: str, text: str, *, executable: bool = False) -> None:
    """Replace `path` in one step. If it already holds `text`, nothing is written."""
    path = os.path.realpath(path)
    if os.path.isfile(path) and read_or_empty(path, 4 * len(text) + 1) == text:
        return
    temporary = temporary_name(path)
    with writing(path):
        make_folder(os.path.dirname(path))
        try:
            mode = 0o755 if executable else 0o644
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(text.encode("utf-8", "surrogateescape"))
                if os.path.isfile(path):
                    os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
