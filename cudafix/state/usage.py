"""Which of our scripts, folders and pixi environments something still relies on."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from cudafix.model.errors import CudafixError
from cudafix.state import stored
from cudafix.state.home import FOLDERS, KEPT, SCRIPTS, WORKSPACES
from cudafix.state.memory import KeptFile
from cudafix.system.files import names_in

_SCRIPT_NAME = re.compile(r"(\w+)-\w+\.(\w+)")


def entries(home: str, kind: str) -> list[str]:
    return [os.path.join(home, kind, name) for name in names_in(os.path.join(home, kind)) if not name.startswith(".")]


def current(home: str, env: Mapping[str, str]) -> set[str]:
    """What no later plan has replaced: the newest scripts, and all that they or the user's own files lead to."""
    return _led_to(home, env, _newest(entries(home, SCRIPTS)))


def reachable(home: str, env: Mapping[str, str]) -> set[str]:
    """All that any script or view leads to, however old."""
    return _led_to(home, env, [*entries(home, SCRIPTS), *entries(home, FOLDERS)])


def note_proven(home: str, script: str) -> None:
    """Keep the script that `apply` gave, until it gives another for the same Python, target and shell."""
    stored.save(stored.record_path(home, KEPT, _family(script)), KeptFile(script))


def _led_to(home: str, env: Mapping[str, str], starts: Iterable[str]) -> set[str]:
    """All that these paths, the kept files or the calling shell name, however indirectly."""
    unreached = {path for kind in (SCRIPTS, FOLDERS, WORKSPACES) for path in entries(home, kind)}
    kept = [file.path for file in stored.load_all(KeptFile, home, KEPT).values()]
    texts = [*env.values(), *kept, *map(_mentions, kept), *starts]
    used: set[str] = set()
    while texts:
        text = "\n".join(texts)
        # By name, which is a digest: a whole path may be quoted, or spelled through a link.
        reached = {path for path in unreached if os.path.basename(path) in text}
        used |= reached
        unreached -= reached
        texts = [_mentions(path) for path in reached if os.path.dirname(path) != os.path.join(home, WORKSPACES)]
    return used


def mark_newest(home: str, script: str) -> None:
    """Touch a script that is handed out again, as it would otherwise look replaced."""
    with contextlib.suppress(OSError):
        if script not in _newest(path for path in entries(home, SCRIPTS) if _family(path) == _family(script)):
            os.utime(script)


def _newest(scripts: Iterable[str]) -> Iterable[str]:
    return {_family(path): path for path in sorted(scripts, key=_changed_at)}.values()


def _changed_at(path: str) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except FileNotFoundError:
        return 0


def _family(script: str) -> object:
    """Its Python, target and shell. A file that we did not name stands alone."""
    name = _SCRIPT_NAME.fullmatch(os.path.basename(script))
    return name.groups() if name else script


def _mentions(path: str) -> str:
    """A file's text; for a folder, its files' text and its links' targets."""
    try:
        return "\n".join(_contents(path))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        hint = "Nothing was removed. Make it readable, or delete it."
        raise CudafixError(f"cannot tell what {path} needs: {error.strerror}", hint) from None


def _contents(path: str) -> Iterator[str]:
    if os.path.isdir(path):
        for name in os.listdir(path):
            child = os.path.join(path, name)
            yield from [os.readlink(child)] if os.path.islink(child) else _contents(child)
    elif os.stat(path).st_size:
        with open(path, encoding="utf-8", errors="replace") as file:
            yield file.read()
