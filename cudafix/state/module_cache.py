"""What the modules gave, kept until a file that it was learnt from changes."""

from __future__ import annotations

import contextlib

from cudafix.model.cluster import ModuleFinds
from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import MODULES
from cudafix.system.stamps import Stamp, stamps_of


@record
class _Entry:
    stamps: dict[str, Stamp | None]
    finds: ModuleFinds


def cached_finds(home: str, key: object) -> ModuleFinds | None:
    entry = stored.load(_Entry, stored.record_path(home, MODULES, key))
    return entry.finds if entry and stamps_of(entry.stamps) == entry.stamps else None


def keep_finds(home: str, key: object, finds: ModuleFinds, stamps: dict[str, Stamp | None]) -> None:
    # The home may be read-only, and the cache only saves time.
    with contextlib.suppress(CudafixError):
        stored.save(stored.record_path(home, MODULES, key), _Entry(stamps, finds))
