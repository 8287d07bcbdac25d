"""The journal and the kept files of each change to a Python's packages: one numbered entry for each, in order."""

from __future__ import annotations

import os
import shutil

from cudafix.model.change import Step
from cudafix.model.digests import digest
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import CHANGES
from cudafix.system.files import names_in

LOCK, _SCRATCH = "lock", "scratch-"
_JOURNAL, _KEPT, _UNSETTLED = "journal.json", "files", "unsettled.json"


@record
class Run:
    """The process that is moving or checking an entry's files."""

    hostname: str
    process: int

    @classmethod
    def ours(cls) -> Run:
        return cls(os.uname().nodename, os.getpid())


@record
class Journal:
    prefix: str
    steps: tuple[Step, ...]
    added: dict[str, tuple[int, int]]
    """The size and time of each file that the change brings."""
    kept: dict[str, tuple[int, int]]
    """The same of each file that it takes away or overwrites."""
    folders: dict[str, int]
    """The mode of each folder on the way to them, of those that were there before."""


def folder_for(home: str, prefix: str) -> str:
    return os.path.join(home, CHANGES, digest(os.path.realpath(prefix), 16))


def entries(folder: str) -> list[str]:
    """One Python's entries that have a journal, the oldest first."""
    return [entry for entry in _numbered(folder) if os.path.exists(os.path.join(entry, _JOURNAL))]


def leftovers(folder: str) -> list[str]:
    """What a killed run may have left and no undo needs. Only the holder of the lock may delete them."""
    scratch = [os.path.join(folder, name) for name in names_in(folder) if name.startswith(_SCRATCH)]
    return [*scratch, *sorted(set(_numbered(folder)) - set(entries(folder)))]


def new_scratch(folder: str) -> str:
    """A path that no earlier run had: an installer that outlives a killed run goes on writing to that one's."""
    return os.path.join(folder, _SCRATCH + os.urandom(4).hex())


def next_entry(folder: str) -> str:
    last = max((int(os.path.basename(entry)) for entry in _numbered(folder)), default=0)
    return os.path.join(folder, f"{last + 1:04}")


def folders(home: str) -> list[str]:
    """The folder of each Python that cudafix has set out to change."""
    return [os.path.join(home, CHANGES, name) for name in names_in(os.path.join(home, CHANGES))]


def unsettled(home: str) -> dict[str, Run]:
    """The entries whose change is under way or was cut short, each with its run."""
    last = (entry for folder in folders(home) for entry in entries(folder)[-1:])
    return {entry: run for entry in last if (run := run_of(entry))}


def run_of(entry: str) -> Run | None:
    """The run that began on this entry and has not settled it, if there is one."""
    return stored.load(Run, os.path.join(entry, _UNSETTLED))


def begin(entry: str) -> None:
    """Mark the entry as one that the next run takes back, unless this one settles it."""
    stored.save(os.path.join(entry, _UNSETTLED), Run.ours())


def settle(entry: str) -> None:
    stored.discard(os.path.join(entry, _UNSETTLED))


def kept_copy(entry: str, path: str) -> str:
    return os.path.join(entry, _KEPT) + path


def load(entry: str) -> Journal | None:
    return stored.load(Journal, os.path.join(entry, _JOURNAL))


def save(entry: str, journal: Journal) -> None:
    stored.save(os.path.join(entry, _JOURNAL), journal)


def discard(entry: str) -> None:
    """Delete an entry, its journal first, so that a part of it is never taken for the whole."""
    stored.discard(os.path.join(entry, _JOURNAL))
    shutil.rmtree(entry, ignore_errors=True)


def _numbered(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in names_in(folder) if name.isdecimal()]
