"""Find and remove what cudafix made and no longer needs. Nothing outside its own folder is touched."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.state import changes, home as folders, stored
from cudafix.state.prefixes import all_installed, installed_in, unregister
from cudafix.state.usage import current, entries, reachable
from cudafix.system.files import names_in, temporary_name
from cudafix.system.locks import take_lock

When = Literal["always", "all", "forget"]
"""Which `clean` removes a thing: every one, or that with --all, or with --forget."""

# A younger work folder or temporary file may belong to a run that is still going, on any node.
ABANDONED_AFTER = 6 * 3600
_RECORD = r"[0-9a-f]{16}\.json"
_NAMED_BY_CONTENT = r".+-[0-9a-f]{12}"
_RUN = rf"cudafix-({folders.WORK}|{folders.LOGS})-\d{{8}}-\d{{6}}-\w+"
_TEMPORARY = r"\..+\.[0-9a-f]{12}\.tmp"
_WORKSPACE_FILES = {"pixi.toml", "pixi.lock", "conda-lock.yml", ".pixi"}


@record
class Kind:
    """One kind of thing under $CUDAFIX_HOME that `clean` may remove."""

    folder: str
    name: str
    """A pattern for its entries. The folder may hold the user's things too, so only names of our making count."""
    when: When
    reason: str
    as_one: bool = False
    """The folder is listed and removed whole, if all its entries are ours."""


KINDS = (
    Kind(folders.SCRIPTS, r"[0-9a-f]{8}-[0-9a-f]{8}\.\w+", "all", "superseded; a job script that sources it will fail"),
    Kind(folders.FOLDERS, _NAMED_BY_CONTENT, "all", "superseded; programs built under it may no longer start"),
    Kind(folders.WORKSPACES, _NAMED_BY_CONTENT, "all", "superseded; programs built with it may no longer start"),
    Kind(folders.CHANGES, "[0-9a-f]{16}", "all", "replaced packages; apply --undo-repair needs them"),
    Kind(folders.WHEELS, r".+-0[0-9a-f]{12}_[0-9a-f]{8}-.+\.whl", "all", "built wheel; install would build it again"),
    Kind(folders.CURES, _RECORD, "forget", "adjustments that made commands pass", as_one=True),
    Kind(folders.LOGS, _RUN, "always", "log of a failed check"),
    Kind(folders.DOWNLOADS, "pkgs|repodata", "always", "cache of downloads"),
    Kind(folders.MODULES, _RECORD, "always", "cache of what the modules give", as_one=True),
    Kind(folders.PACKAGES, _RECORD, "always", "cache of what the packages hold", as_one=True),
    Kind(folders.PROBES, _RECORD, "always", "cache of what the toolkits and compilers said", as_one=True),
    Kind(folders.OUTCOMES, _RECORD, "forget", "proven and failed sets", as_one=True),
    Kind(folders.TARGETS, _RECORD, "forget", "remembered targets", as_one=True),
    # A queued job may plan from these, so they are no mere cache.
    Kind(folders.NODES, _RECORD, "forget", "node snapshots", as_one=True),
    Kind(folders.PROOFS, _RECORD, "forget", "what was proven on which nodes", as_one=True),
    Kind(folders.JOBS, r"cudafix-\w+-[0-9a-f]{16}", "forget", "a job of apply --submit; cancel it first if it waits"),
)


@record
class Unused:
    path: str
    reason: str
    bytes: int
    """Without the files that have another hard link."""


def find_unused(home: str, env: Mapping[str, str]) -> dict[Unused, When]:
    """All that some `clean` would remove now, and which. Beside a run, only what killed ones left."""
    found: dict[str, tuple[str, When]] = {
        path: ("left by a run that was killed", "always") for path in _leftovers(home) if _is_abandoned(path)
    }
    if not shows_a_run(home):
        # A change that was cut short has the only copy of what it took away.
        needed = {*current(home, env), *map(os.path.dirname, changes.unsettled(home))}
        for kind in KINDS:
            found |= {path: (kind.reason, kind.when) for path in _members(home, kind) if path not in needed}
        for path in found.keys() & entries(home, folders.WORKSPACES):
            if not _is_only_ours(home, path):
                del found[path]
        if workspaces := found.keys() & entries(home, folders.WORKSPACES):
            orphans = workspaces - reachable(home, env)
            found |= dict.fromkeys(orphans, ("no script or view leads to this environment", "always"))
    return {Unused(path, reason, _size(path)): when for path, (reason, when) in sorted(found.items())}


def shows_a_run(home: str) -> bool:
    """Whether an install or a check is under way that holds no lock of ours, as on a node whose locks stay local."""
    is_installing = any(map(_is_held, entries(home, folders.LOCKS)))
    return is_installing or not all(map(_is_abandoned, _named(home, folders.WORK, _RUN)))


def remove_unused(home: str, unused: Sequence[Unused]) -> None:
    for item in unused:
        try:
            # First, so that no plan picks from an environment that is half gone.
            unregister(home, os.path.realpath(item.path))
            _remove(item.path)
        except OSError as error:
            raise CudafixError(f"cannot remove {item.path}: {error.strerror}") from None
    for installed in all_installed(home).values():
        if installed.folder.startswith(os.path.realpath(home) + os.sep) and not os.path.isdir(installed.folder):
            unregister(home, installed.folder)


def _remove(path: str) -> None:
    """Remove a file or folder that another `clean` may be removing too.

    A folder is renamed first, so that one which an interruption leaves half gone is never taken for whole.
    """
    if os.path.islink(path) or not os.path.isdir(path):
        stored.discard(path)
        return
    aside = temporary_name(path)
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, aside)
        shutil.rmtree(aside)


def _named(home: str, folder: str, name: str) -> list[str]:
    found = names_in(os.path.join(home, folder))
    return [os.path.join(home, folder, entry) for entry in found if re.fullmatch(name, entry)]


def _members(home: str, kind: Kind) -> list[str]:
    members = _named(home, kind.folder, kind.name)
    if not kind.as_one:
        return members
    every = set(_named(home, kind.folder, "(?s).*")) - set(_named(home, kind.folder, _TEMPORARY))
    return [os.path.join(home, kind.folder)] if members and every == set(members) else []


def _leftovers(home: str) -> Iterator[str]:
    yield from _named(home, folders.WORK, _RUN)
    others = ("", folders.PROGRAMS, folders.PREFIXES, folders.KEPT, folders.WRITTEN)
    for folder in (*others, *(kind.folder for kind in KINDS)):
        yield from _named(home, folder, _TEMPORARY)


def _is_only_ours(home: str, workspace: str) -> bool:
    """Whether we installed it and the user has put no file in it. One that --no-install left is theirs."""
    return bool(installed_in(home, os.path.realpath(workspace))) and set(names_in(workspace)) <= _WORKSPACE_FILES


def _is_abandoned(path: str) -> bool:
    try:
        return time.time() - os.lstat(path).st_mtime > ABANDONED_AFTER
    except OSError:
        return False


def _is_held(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "ab") as file:
        return not take_lock(file, wait=False)
    return False


def _size(path: str) -> int:
    files = [path]
    if os.path.isdir(path) and not os.path.islink(path):
        files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    total = 0
    for file in files:
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            total += status.st_size if status.st_nlink == 1 else 0
    return total
