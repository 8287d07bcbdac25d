"""The locks that keep `clean` away from a run in progress, and from another `clean`."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import IO

from cudafix.state.home import LOCKS
from cudafix.system.files import make_folder
from cudafix.system.locks import take_lock


@contextlib.contextmanager
def spared_by_clean(home: str) -> Iterator[None]:
    """While this lasts, `clean` removes nothing that a run could use. Any number of runs may hold it."""
    with _lock_file(home, ".runs") as file:
        if file:
            # Some cluster file systems are mounted without locks.
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_SH)
        yield


@contextlib.contextmanager
def cleaning(home: str) -> Iterator[bool]:
    """Wait for any other `clean`, then give whether no run is in progress. If none is, new ones wait for us."""
    with _lock_file(home, ".clean") as turn, _lock_file(home, ".runs") as runs:
        if turn:
            take_lock(turn, wait=True)
        yield runs is None or take_lock(runs, wait=False)


@contextlib.contextmanager
def _lock_file(home: str, name: str) -> Iterator[IO[bytes] | None]:
    """The open file; None where our folder cannot be written, and so cannot be cleaned from here either."""
    with contextlib.ExitStack() as stack:
        file = None
        with contextlib.suppress(OSError):
            make_folder(os.path.join(home, LOCKS))
            descriptor = os.open(os.path.join(home, LOCKS, name), os.O_RDWR | os.O_CREAT, 0o600)
            file = stack.enter_context(open(descriptor, "r+b"))
        yield file
