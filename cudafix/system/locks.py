"""Locks that end with their last holder, so that a killed run leaves none behind."""

from __future__ import annotations

import fcntl
from typing import IO


def take_lock(file: IO[bytes], *, wait: bool) -> bool:
    """Lock the file, and return False if another process holds it. A child that inherits `file` holds it too."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        # Some cluster file systems are mounted without locks.
        pass
    return True
