"""A fresh folder for one run of the checks. Only the logs of failures outlive it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator

from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.state.home import LOGS, WORK
from cudafix.system.files import make_folder, writing
from cudafix.system.templates import template_path
from cudafix.verify import reference


@record
class Scratch:
    folder: str
    logs: str

    @property
    def sources(self) -> str:
        return os.path.join(self.folder, "nbody")


@contextlib.contextmanager
def scratch(home: str) -> Iterator[Scratch]:
    logs = _first_usable(LOGS, home, must_build=False)
    space = Scratch(_first_usable(WORK, home, must_build=True), logs)
    try:
        with writing(space.folder):
            # A copy, as the package's own path may hold characters that build tools cannot take.
            shutil.copytree(template_path("nbody"), space.sources, copy_function=shutil.copyfile)
            os.chmod(space.sources, 0o755)
            for size in reference.SIZES:
                with open(os.path.join(space.folder, f"bodies-{size}"), "wb") as file:
                    file.write(reference.bodies(size))
        yield space
    finally:
        shutil.rmtree(space.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(logs)


def _first_usable(kind: str, home: str, *, must_build: bool) -> str:
    """Make a fresh folder for this run and return it.

    It goes under our own folder, or in a temporary one where that is read-only, as on some compute nodes.
    """
    refusals = []
    for parent in (os.path.join(home, kind), os.environ.get("TMPDIR") or "/tmp", "/var/tmp", "/dev/shm"):
        try:
            if must_build and not re.fullmatch(r"[\w./@+=,-]+", parent):
                raise OSError(0, "build tools cannot take its name")
            if parent.startswith(home):
                make_folder(parent)
            if must_build and os.statvfs(parent).f_flag & os.ST_NOEXEC:
                raise OSError(0, "it is mounted noexec")
            return tempfile.mkdtemp(prefix=time.strftime(f"cudafix-{kind}-%Y%m%d-%H%M%S-"), dir=parent)
        except OSError as error:
            refusals.append(f"{parent} ({error.strerror})")
    hint = "Set CUDAFIX_HOME or TMPDIR to a folder where you can write and run programs."
    raise CudafixError(f"there is nowhere to build the checks: {', '.join(refusals)}", hint)
