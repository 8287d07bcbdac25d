"""Write to a path that the user names, without ever losing what they had there."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import os
import shutil
import stat

from cudafix.model.digests import digest
from cudafix.model.errors import CudafixError
from cudafix.model.reporter import Reporter
from cudafix.state import stored
from cudafix.state.home import WRITTEN
from cudafix.system.files import read_or_empty, write_atomically, writing

_LARGEST_OF_OURS = 64 << 20


def write_user_file(home: str, path: str, text: str, reporter: Reporter) -> None:
    """Write `text`. Unless all that the file holds is what cudafix wrote, it is first kept beside itself."""
    copy = _keep_beside(path) if _holds_users_text(home, path, text) else None
    # If this cannot be noted, the next run makes one copy too many and loses nothing.
    with contextlib.suppress(CudafixError):
        write_atomically(_note_of(home, text), "{}\n")
    write_atomically(path, text)
    if copy:
        reporter.warn(f"{path} held text that cudafix did not write. That file is kept as {copy}")


def _note_of(home: str, text: str) -> str:
    """The file that says that we wrote this text. It goes by content, so a file may be moved but not edited."""
    return stored.record_path(home, WRITTEN, digest(text))


def _holds_users_text(home: str, path: str, text: str) -> bool:
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return False
    present = read_or_empty(path, _LARGEST_OF_OURS)
    return present != text and not os.path.exists(_note_of(home, present))


def _keep_beside(path: str) -> str:
    """Copy a file to the first free name, and return that.

    The name ends in ~, so that no module system or start-up folder takes the copy for a live file.
    """
    names = (f"{path}.before-cudafix-{number}~" for number in itertools.count(1))
    while True:
        copy = next(names)
        with writing(copy), contextlib.suppress(FileExistsError):
            if not (os.path.isfile(copy) and filecmp.cmp(path, copy, shallow=False)):
                _copy_to_new_file(path, copy)
            return copy


def _copy_to_new_file(path: str, copy: str) -> None:
    """Copy a file with its mode, which may keep it private. Half a copy is never left."""
    with open(path, "rb") as source:
        mode = stat.S_IMODE(os.fstat(source.fileno()).st_mode)
        descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with open(descriptor, "wb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(descriptor)
        except BaseException:
            os.unlink(copy)
            raise
