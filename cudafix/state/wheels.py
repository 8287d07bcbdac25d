"""The wheels that `install` built, each named by all that it depends on, and what each took."""

from __future__ import annotations

import contextlib
import os
import shutil

from cudafix.model.errors import CudafixError
from cudafix.model.installation import Adjustment
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import BUILDS
from cudafix.system.files import make_folder, names_in, temporary_name, writing


@record
class WheelKey:
    """Two digests, which a wheel's file name holds as its build tag, so that any installer still takes the file."""

    fit: str
    """Of what decides whether it serves: the source, the Python, torch, the GPUs and the build's variables."""
    toolchain: str
    """Of what built it."""

    @property
    def tag(self) -> str:
        return f"0{self.fit}_{self.toolchain}"


@record
class _Build:
    adjustments: tuple[Adjustment, ...] = ()


def find_wheel(folder: str, key: WheelKey, *, by_any_toolchain: bool = False) -> str | None:
    """The wheel of this key in a folder; if allowed, else one that fits as well and was built by another toolchain."""
    tags = [f"-{key.tag}-", f"-0{key.fit}_"] if by_any_toolchain else [f"-{key.tag}-"]
    names = [name for name in names_in(folder) if name.endswith(".whl")]
    return next((os.path.join(folder, name) for tag in tags for name in names if tag in name), None)


def keep_wheel(wheel: str, folder: str, key: WheelKey | None = None) -> str:
    """Copy a wheel into a folder, whole or not at all, and return its path there. With a key, that goes in its name."""
    parts = os.path.basename(wheel).split("-")
    path = os.path.join(folder, "-".join([*parts[:2], key.tag, *parts[-3:]] if key else parts))
    temporary = temporary_name(path)
    with writing(path):
        make_folder(folder)
        try:
            shutil.copyfile(wheel, temporary)
            os.replace(temporary, path)
        finally:
            stored.discard(temporary)
    return path


def note_adjustments(home: str, wheel: str, adjustments: tuple[Adjustment, ...]) -> None:
    with contextlib.suppress(CudafixError):
        stored.save(stored.record_path(home, BUILDS, os.path.basename(wheel)), _Build(adjustments))


def adjustments_for(home: str, wheel: str) -> tuple[Adjustment, ...]:
    """What the build of a wheel took; nothing if it was built elsewhere."""
    return (stored.load(_Build, stored.record_path(home, BUILDS, os.path.basename(wheel))) or _Build()).adjustments
