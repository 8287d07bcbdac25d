"""An installed environment: whether it is whole, and how to change it without losing it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence

from cudafix.model.reporter import Activity, Reporter
from cudafix.system.files import read_or_empty, writing

_RECORD_LIMIT = 64 << 20
_PROGRESS_SECONDS = 1.0


def damaged(prefix: str, stems: Sequence[str]) -> list[str]:
    """The packages that are absent or have lost a file, as to a scratch purge."""
    return [stem for stem in stems if not _is_whole(prefix, stem)]


def unrecorded(prefix: str, stems: Sequence[str]) -> list[str]:
    return [stem for stem in stems if not os.path.exists(_record(prefix, stem))]


def _record(prefix: str, stem: str) -> str:
    return f"{prefix}/conda-meta/{stem}.json"


def _is_whole(prefix: str, stem: str) -> bool:
    try:
        files = json.loads(read_or_empty(_record(prefix, stem), _RECORD_LIMIT))["files"]
    except (KeyError, TypeError, ValueError):
        return False
    # pip may have replaced a Python package since, and that is the user's choice.
    own = (name for name in files if "site-packages/" not in name and not name.endswith(".pyc"))
    return all(os.path.lexists(f"{prefix}/{name}") for name in own)


def disown(prefix: str, stems: Sequence[str]) -> None:
    """Delete pixi's records of these packages, so that it installs them again. It does not look at the files."""
    summaries = (f"{prefix}/conda-meta/{name}" for name in ("pixi", ".pixi-environment-fingerprint"))
    for path in (*(_record(prefix, stem) for stem in stems), *summaries):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@contextlib.contextmanager
def restored_on_failure(prefix: str) -> Iterator[None]:
    """Put the prefix back if the block fails, from hard links made beforehand.

    pixi removes the old packages before it has the new ones.
    """
    spare = os.path.join(os.path.dirname(prefix), f".{os.path.basename(prefix)}.before")
    shutil.rmtree(spare, ignore_errors=True)
    try:
        if os.path.isdir(prefix):
            with writing(spare):
                shutil.copytree(prefix, spare, symlinks=True, copy_function=_link)
        try:
            yield
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            with contextlib.suppress(OSError):
                os.rename(spare, prefix)
            raise
    finally:
        shutil.rmtree(spare, ignore_errors=True)


def _link(source: str, destination: str) -> None:
    # pixi rewrites its records in place, which would show through a link.
    if "/conda-meta/" not in source:
        with contextlib.suppress(OSError):
            os.link(source, destination)
            return
    shutil.copy2(source, destination)


@contextlib.contextmanager
def progress(prefix: str, sizes: Mapping[str, int], reporter: Reporter) -> Iterator[None]:
    """Count the packages, given with their sizes, as pixi records them. The largest that is left is named."""
    done = threading.Event()

    def watch(activity: Activity) -> None:
        while not done.wait(_PROGRESS_SECONDS):
            left = unrecorded(prefix, list(sizes))
            largest = max(left, key=sizes.__getitem__, default="").rsplit("-", 2)[0]
            activity.advance(len(sizes) - len(left), len(sizes), largest and f"waiting for {largest}")

    with reporter.activity(unit="packages") as activity:
        threading.Thread(target=watch, args=[activity], daemon=True).start()
        try:
            yield
        finally:
            done.set()
