"""Find and remove what cudafix made and no longer uses. Nothing outside its own folder is touched."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence

from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import (
    DOWNLOADS,
    FOLDERS,
    KEPT,
    LOCKS,
    LOGS,
    MODULES,
    NODES,
    OUTCOMES,
    PREFIXES,
    PROGRAMS,
    SCRIPTS,
    TARGETS,
    WORK,
    WORKSPACES,
)
from cudafix.state.prefixes import all_installed, installed_in, unregister
from cudafix.state.usage import entries, in_use
from cudafix.system.files import names_in
from cudafix.system.locks import take_lock

# A younger work folder or temporary file may belong to a run that is still going, on any node.
ABANDONED_AFTER = 6 * 3600
_CACHES = {MODULES: "cache of what the modules give"}
# A queued job may plan from the node snapshots, so they are no mere cache.
_MEMORY = {OUTCOMES: "proven and failed sets", TARGETS: "remembered targets", NODES: "node snapshots"}
_PIXI_CACHES = ("pkgs", "repodata")
_WORKSPACE_FILES = {"pixi.toml", "pixi.lock", "conda-lock.yml", ".pixi"}
# CUDAFIX_HOME may be a folder that holds other things too, so only names of our own making count.
_OURS = {
    SCRIPTS: (r"[0-9a-f]{8}-[0-9a-f]{8}\.\w+", "a newer script replaces it"),
    FOLDERS: (r".+-[0-9a-f]{12}", "no kept script needs it"),
    WORKSPACES: (r".+-[0-9a-f]{12}", "no kept script needs this environment"),
}
_RECORD = re.compile(r"[0-9a-f]{16}\.json")
_RUN = re.compile(rf"cudafix-({WORK}|{LOGS})-\d{{8}}-\d{{6}}-\w+")
_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")


@record
class Unused:
    path: str
    reason: str
    bytes: int
    """Without the files that have another hard link."""


def find_unused(home: str, env: Mapping[str, str], *, forget: bool = False) -> list[Unused]:
    """With `forget`, also what `apply` remembers."""
    is_installing = any(map(_is_held, entries(home, LOCKS)))
    is_checking = not all(map(_is_abandoned, _runs(home, WORK)))
    found = {path: "left by a run that was killed" for path in _leftovers(home) if _is_abandoned(path)}
    found |= {path: "log of a failed check" for path in _runs(home, LOGS) if not is_checking or _is_abandoned(path)}
    used = in_use(home, env)
    for kind, (name, reason) in _OURS.items():
        unused = (path for path in entries(home, kind) if re.fullmatch(name, os.path.basename(path)))
        if kind == WORKSPACES:
            unused = (path for path in unused if not is_installing and _is_only_ours(home, path))
        found |= {path: reason for path in unused if path not in used}
    for kind, reason in (_CACHES | (_MEMORY if forget else {})).items():
        if _holds_only_records(home, kind):
            found[os.path.join(home, kind)] = reason
    caches = (os.path.join(home, DOWNLOADS, name) for name in _PIXI_CACHES if not is_installing)
    found |= dict.fromkeys(filter(os.path.isdir, caches), "cache of downloads")
    return [Unused(path, reason, _size(path)) for path, reason in sorted(found.items())]


def remove_unused(home: str, unused: Sequence[Unused]) -> None:
    for item in unused:
        # First, so that no plan picks from an environment that is half gone.
        unregister(home, os.path.realpath(item.path))
        try:
            if os.path.isdir(item.path) and not os.path.islink(item.path):
                shutil.rmtree(item.path)
            else:
                stored.discard(item.path)
        except OSError as error:
            raise CudafixError(f"cannot remove {item.path}: {error.strerror}") from None
    for installed in all_installed(home).values():
        if installed.folder.startswith(os.path.realpath(home) + os.sep) and not os.path.isdir(installed.folder):
            unregister(home, installed.folder)


def _holds_only_records(home: str, kind: str) -> bool:
    names = [name for name in names_in(os.path.join(home, kind)) if not _TEMPORARY.fullmatch(name)]
    return bool(names) and all(map(_RECORD.fullmatch, names))


def _runs(home: str, kind: str) -> list[str]:
    return [path for path in entries(home, kind) if _RUN.fullmatch(os.path.basename(path))]


def _leftovers(home: str) -> Iterator[str]:
    yield from _runs(home, WORK)
    for kind in (SCRIPTS, FOLDERS, PROGRAMS, PREFIXES, KEPT, OUTCOMES, TARGETS):
        folder = os.path.join(home, kind)
        yield from (os.path.join(folder, name) for name in filter(_TEMPORARY.fullmatch, names_in(folder)))


def _is_only_ours(home: str, workspace: str) -> bool:
    """Not one that --no-install left for the user to take further, nor one that they have put files in."""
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
    total = 0
    below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in below if os.path.isdir(path) and not os.path.islink(path) else [path]:
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            total += status.st_size if status.st_nlink == 1 else 0
    return total
