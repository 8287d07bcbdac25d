"""The adjustments that made a command pass under `apply`, for later plans in that folder with that Python."""

from __future__ import annotations

import os
from dataclasses import field

from cudafix.model.cause import Cure
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import CURES


@record
class _Cures:
    by_folder: dict[str, Cure] = field(default_factory=dict)


def remembered_cure(home: str, host: Host, folder: str) -> Cure | None:
    """The cure of this folder, or of the nearest one above it."""
    by_folder = _load(home, host).by_folder
    holding = [known for known in by_folder if f"{folder}/".startswith(os.path.join(known, ""))]
    return by_folder[max(holding, key=len)] if holding else None


def remember_cure(home: str, host: Host, folder: str, cure: Cure) -> None:
    whole = (remembered_cure(home, host, folder) or Cure()).plus(cure)
    stored.save(_path(home, host), _Cures(_load(home, host).by_folder | {folder: whole}))


def _load(home: str, host: Host) -> _Cures:
    return stored.load(_Cures, _path(home, host)) or _Cures()


def _path(home: str, host: Host) -> str:
    """The file for this Python and torch: what cured a build against one torch may break it against another."""
    python = host.python
    return stored.record_path(home, CURES, python and [python.prefix, python.torch and python.torch.version])
