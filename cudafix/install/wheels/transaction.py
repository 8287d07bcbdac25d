"""Swap files in the served Python so that the swap can always be taken back, even after a kill.

The old files are kept and a journal is written before the first one is touched. Taking a swap back needs only those
two, and can be cut short and run again any number of times.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence

from cudafix.install.wheels.contents import Swap
from cudafix.model.change import Step
from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.state import changes
from cudafix.state.changes import Journal
from cudafix.state.running import spared_by_clean
from cudafix.system.files import make_folder, names_in, writing
from cudafix.system.locks import take_lock

_BYTECODE = "__pycache__"
_PARTIAL = ".cudafix-partial"


@record
class Turn:
    """The sole right to change one Python."""

    prefix: str
    folder: str
    recovered: bool
    """A change that was cut short has just been taken back."""
    waited: bool
    """Another run had its turn first, and may have changed the packages."""
    scratch: str
    """An empty folder that lasts as long as the turn, on the same file system as the kept files."""

    @contextlib.contextmanager
    def swapped(self, swap: Swap, steps: Sequence[Step]) -> Iterator[None]:
        """Make the swap, and take it back if the block raises."""
        entry = changes.next_entry(self.folder)
        try:
            journal = _prepare(entry, self.prefix, swap, tuple(steps))
        except BaseException:
            shutil.rmtree(entry, ignore_errors=True)
            raise
        try:
            with writing(self.prefix):
                _apply(journal, swap)
            yield
        except BaseException:
            _take_back(entry, journal)
            raise
        changes.settle(entry)

    def last_change(self) -> Journal | None:
        entries = changes.entries(self.folder)
        return changes.load(entries[-1]) if entries else None

    def undo(self, journal: Journal) -> None:
        """Take back the last change, unless that would lose something that was installed or edited since."""
        entry = changes.entries(self.folder)[-1]
        if obstacle := _obstacle(entry, journal):
            raise CudafixError(f"the last change cannot be undone: {obstacle}", _where_kept(entry))
        changes.begin(entry)
        _take_back(entry, journal)


@contextlib.contextmanager
def turn(home: str, prefix: str, reporter: Reporter) -> Iterator[Turn]:
    """Wait for other runs that change this Python, and take back what a killed one left half done."""
    folder = changes.folder_for(home, prefix)
    with spared_by_clean(home), contextlib.ExitStack() as stack:
        with writing(folder):
            make_folder(folder)
            lock = stack.enter_context(open(os.path.join(folder, changes.LOCK), "ab"))
        waited = not take_lock(lock, wait=False)
        if waited:
            reporter.say(f"Waiting for another change to {prefix}")
            take_lock(lock, wait=True)
        ours = Turn(prefix, folder, _recover(folder, reporter), waited, changes.new_scratch(folder))
        make_folder(ours.scratch)
        try:
            yield ours
        finally:
            shutil.rmtree(ours.scratch, ignore_errors=True)


def recover_killed(home: str, reporter: Reporter) -> None:
    """Take back each change whose run was killed on this machine, and warn of those that may still be going."""
    ours = changes.Run.ours()
    for entry, run in changes.unsettled(home).items():
        folder = os.path.dirname(entry)
        if run == ours or (journal := changes.load(entry)) is None:
            continue
        with contextlib.suppress(OSError), open(os.path.join(folder, changes.LOCK), "ab") as lock:
            # Locks do not reach across nodes on every file system, so a run elsewhere may still be going.
            if run.hostname == ours.hostname and take_lock(lock, wait=False):
                _recover(folder, reporter)
                continue
        reporter.warn(
            f"a change to {journal.prefix}, begun on {run.hostname}, is not finished. "
            "If that run is over: cudafix apply --undo-repair"
        )


def _recover(folder: str, reporter: Reporter) -> bool:
    """Clear away what a killed run left, and return whether a change was taken back."""
    for leftover in changes.leftovers(folder):
        shutil.rmtree(leftover, ignore_errors=True)
    entries = changes.entries(folder)
    journal = changes.load(entries[-1]) if entries and changes.run_of(entries[-1]) else None
    if journal is None:
        return False
    if obstacle := _obstacle(entries[-1], journal):
        reporter.warn(f"a change that was cut short is left as it is: {obstacle}. {_where_kept(entries[-1])}")
        changes.settle(entries[-1])
        return False
    _take_back(entries[-1], journal)
    reporter.note(f"a change to {journal.prefix} was cut short, and has been taken back")
    return True


def _prepare(entry: str, prefix: str, swap: Swap, steps: tuple[Step, ...]) -> Journal:
    """Keep every file that the swap would lose, and write its journal."""
    touched = {*swap.old, *swap.new}
    kept = {path: mark for path in (*touched, *_bytecode_of(touched)) if (mark := _mark(path))}
    with writing(entry):
        for path in kept:
            _duplicate(path, changes.kept_copy(entry, path))
    folders = {
        folder: stat.S_IMODE(os.stat(folder).st_mode) for folder in _folders_of(touched) if os.path.isdir(folder)
    }
    added = {path: mark for path, copy in swap.new.items() if (mark := _mark(copy))}
    journal = Journal(prefix, steps, added, kept, folders)
    changes.begin(entry)
    changes.save(entry, journal)
    return journal


def _apply(journal: Journal, swap: Swap) -> None:
    for path in journal.kept:
        os.unlink(path)
    # An empty folder would still import, as a namespace package.
    in_a_site = tuple(f"{site}/" for site in swap.sites)
    _remove_if_empty(folder for folder in _folders_of(journal.kept) if folder.startswith(in_a_site))
    for path, copy in swap.new.items():
        _duplicate(copy, path)


def _take_back(entry: str, journal: Journal) -> None:
    touched = {*journal.added, *journal.kept}
    with writing(journal.prefix):
        for path in (*journal.added, *_bytecode_of(touched), *(path + _PARTIAL for path in touched)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                os.unlink(path)
        _remove_if_empty(_folders_of(touched) - set(journal.folders))
        for folder, mode in sorted(journal.folders.items()):
            if not os.path.isdir(folder):
                os.mkdir(folder)
            if stat.S_IMODE(os.stat(folder).st_mode) != mode:
                with contextlib.suppress(PermissionError):
                    os.chmod(folder, mode)
        for path in journal.kept:
            if not os.path.lexists(path):
                _duplicate(changes.kept_copy(entry, path), path)
    changes.discard(entry)


def _obstacle(entry: str, journal: Journal) -> str | None:
    """Why taking the change back would not give what was there before, or would lose something; else None."""
    for path in journal.kept:
        if not os.path.lexists(changes.kept_copy(entry, path)):
            return f"the kept copy of {path} is gone"
    for path in sorted({*journal.added, *journal.kept}):
        now = _mark(path)
        if now and now not in (journal.added.get(path), journal.kept.get(path)) and not path.endswith(".pyc"):
            return f"{path} has been changed since"
    return None


def _where_kept(entry: str) -> str:
    return f"The files that it replaced are in {changes.kept_copy(entry, '')}."


def _mark(path: str) -> tuple[int, int] | None:
    """A file's size and time, which a copy on any file system shares; None for a folder, or if there is nothing."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return None if stat.S_ISDIR(status.st_mode) else (status.st_size, int(status.st_mtime))


def _duplicate(source: str, path: str) -> None:
    """Make `path` a hard link to `source`, or else a copy that appears whole or not at all."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.link(source, path, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise
        shutil.copy2(source, path + _PARTIAL, follow_symlinks=False)
        os.rename(path + _PARTIAL, path)


def _bytecode_of(paths: Collection[str]) -> Iterator[str]:
    """The compiled copies that Python has made of these source files."""
    for folder in {os.path.dirname(path) for path in paths if path.endswith(".py")}:
        for name in names_in(f"{folder}/{_BYTECODE}"):
            if f"{folder}/{name.partition('.')[0]}.py" in paths:
                yield f"{folder}/{_BYTECODE}/{name}"


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above these files, and the bytecode folder beside each."""
    folders: set[str] = set()
    for parent in set(map(os.path.dirname, paths)):
        folders.add(f"{parent}/{_BYTECODE}")
        while parent not in folders:
            folders.add(parent)
            parent = os.path.dirname(parent)
    return folders


def _remove_if_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
