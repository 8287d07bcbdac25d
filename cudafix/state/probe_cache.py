"""What each toolkit, compiler and library said, kept until a file that it was learnt from changes."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from cudafix.model.errors import CudafixError
from cudafix.model.json_records import from_json, to_json
from cudafix.state import stored
from cudafix.state.home import PROBES
from cudafix.system.files import names_in, read_or_empty, write_atomically
from cudafix.system.stamps import is_settled, mark, probing_code

T = TypeVar("T")
Sources = Iterable[str] | None
"""The files and folders that an answer was learnt from; None for an answer that must not be kept."""

_LIMIT = 64 << 20
# The answers that other environments and nodes left are kept too, up to this many.
_SPARE_ANSWERS = 1000


class ProbeCache:
    """The answers for one probe of a machine. Without a path, it keeps nothing."""

    def __init__(self, path: str | None = None, *, refresh: bool = False) -> None:
        self._path = path
        self._known = _read(path) if path and not refresh else {}
        self._used: dict[str, Any] = {}
        # Threads take turns, or each would look at the files that their answers share.
        self._checking = threading.Lock()
        self._mark = cache(mark)
        self._names = cache(self._kept_names)
        self._real = cache(self._resolved)

    @classmethod
    def in_home(cls, home: str, *, refresh: bool) -> ProbeCache:
        return cls(stored.record_path(home, PROBES, os.uname().machine), refresh=refresh)

    def answer(self, kind: Any, question: Iterable[object], ask: Callable[[], tuple[T, Sources]]) -> T:
        """Returns the kept answer to the question if its sources are unchanged, else that of `ask`.

        `kind` is the type of a kept answer. `question` holds all else that it depends on, as plain values.
        """
        key = json.dumps(list(question))
        with self._checking, contextlib.suppress(CudafixError, AttributeError, LookupError, RecursionError, TypeError):
            entry = self._known[key]
            if all(self._mark(path) == seen for path, seen in entry["sources"].items()):
                found: T = from_json(kind, entry["answer"])
                self._used[key] = entry
                return found
        started = time.time_ns()
        found, sources = ask()
        if self._path and found is not None and sources is not None:
            marks = {path: mark(path) for path in dict.fromkeys(sources)}
            if all(is_settled(seen, started) for seen in marks.values()):
                self._used[key] = {"sources": marks, "answer": to_json(found)}
        return found

    def names_in(self, folder: str) -> list[str]:
        """A folder's entries, sorted, for one call to the file system."""
        return self._names(folder)

    def may_hold(self, prefix: str, below: str) -> bool:
        """False if the path `below` cannot exist in the prefix, as its first folder is not there."""
        names = self._names(prefix)
        if not names:
            # A folder that cannot be listed may still be entered.
            return self._mark(prefix) is not None
        first = below.partition("/")[0]
        return first in names or first in ("", os.curdir, os.pardir)

    def real_path(self, path: str) -> str:
        """As realpath, with each folder on the way looked at once."""
        return self._real(path)

    def save(self) -> None:
        """Writes the answers down, if any is new."""
        if self._path is None or all(self._known.get(key) is entry for key, entry in self._used.items()):
            return
        spare = (item for item in self._known.items() if item[0] not in self._used)
        # The home may be read-only, and the cache only saves time.
        with contextlib.suppress(CudafixError):
            answers = dict(sorted(self._used.items())) | dict(islice(spare, _SPARE_ANSWERS))
            write_atomically(self._path, json.dumps({probing_code(): answers}))

    def _resolved(self, path: str) -> str:
        folder, name = os.path.split(path)
        if name in ("", os.curdir, os.pardir):
            return os.path.realpath(path)
        direct = os.path.join(self._real(folder), name)
        return os.path.realpath(direct) if os.path.islink(direct) else direct

    def _kept_names(self, folder: str) -> list[str]:
        # As one text, since a system folder has thousands of names.
        names = self.answer(str, ("folder", folder), lambda: ("/".join(names_in(folder)), [folder]))
        return names.split("/") if names else []


def _read(path: str) -> dict[str, Any]:
    """The answers that this very code kept. A corrupt file has none."""
    try:
        return dict(json.loads(read_or_empty(path, _LIMIT))[probing_code()])
    except (LookupError, RecursionError, TypeError, ValueError):
        return {}
