"""What every check shares. It runs in the served Python, 3.8 or newer, and imports nothing of cudafix.

A check only writes its numbers down. cudafix compares them with the reference, so no check can
declare itself right.
"""

from __future__ import annotations

import array
import fcntl
import json
import os
import sys
import traceback
from typing import Any, Callable, Iterable, Sequence

SOURCES = os.path.dirname(os.path.abspath(__file__))


class Job:
    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            self.settings: dict[str, Any] = json.load(file)
        self.folder = os.path.dirname(path)
        self.softening_squared: float = self.settings["softening_squared"]
        self.sizes: list[int] = self.settings["sizes"]
        """Empty if there is no GPU to run on."""
        self.deep: bool = self.settings["deep"]
        self.sms: list[int] = self.settings["sms"]
        self.tools: dict[str, str] = {}
        self.maps = "/proc/self/maps"
        self.stage = "build"
        self.skipped: str | None = None

    def source(self, name: str) -> str:
        return os.path.join(SOURCES, name)

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def bodies_path(self, size: int) -> str:
        return os.path.join(self.settings["inputs"], f"bodies-{size}")

    def result_path(self, size: int) -> str:
        return self.path(f"result-{size}")

    def use_fresh_cache(self, variable: str, default: str | None) -> str:
        """Move a framework's cache, as a cached kernel proves nothing.

        The move must not hide that the user's own folder cannot be used. `default` is given for a
        cache that libraries are loaded from.
        """
        own = os.environ.get(variable) or default
        if default is None and own == os.environ.get("CUDAFIX_SET_" + variable):
            # The script's choice stands for the framework's default, which a node may mount read-only.
            own = None
        folder = own and os.path.abspath(os.path.expanduser(own))
        while folder and not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if folder and not os.access(f"{folder}/.", os.W_OK):
            raise RuntimeError(f"{variable}: cannot write to {own}")
        if folder and default and os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise RuntimeError(f"{folder} is mounted noexec: failed to map segment from shared object")
        os.environ[variable] = self.path(variable.lower())
        return os.environ[variable]

    def note_versions(self, built_with: str) -> None:
        self.tools["nvcc"], self.tools["host compiler"] = built_with.split()

    def take_gpu(self) -> None:
        """Wait for our turn on a GPU that admits one process. The turn lasts until we exit."""
        self.stage = "run"
        if self.settings["turns"]:
            fcntl.flock(os.open(self.settings["turns"], os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
            self.settings["turns"] = None

    def run(self, accelerations: Callable[[list[list[float]]], Iterable[Sequence[float]]]) -> None:
        """Give each set of bodies to `accelerations`, and write down what it returns."""
        if self.sizes and self.stage != "run":
            self.take_gpu()
        for size in self.sizes:
            with open(self.bodies_path(size), "rb") as file:
                flat = array.array("f", file.read()).tolist()
            rows = accelerations([flat[at : at + 4] for at in range(0, len(flat), 4)])
            with open(self.result_path(size), "wb") as file:
                array.array("f", (value for row in rows for value in row)).tofile(file)

    def report(self, finished: bool) -> None:
        maps = ""
        if os.path.exists(self.maps):
            with open(self.maps, encoding="utf-8", errors="surrogateescape") as file:
                maps = file.read()
        mapped = sorted({line[line.index("/") :] for line in maps.splitlines() if "/" in line})
        with open(self.path("report.json"), "w", encoding="utf-8") as file:
            ending = {"finished": finished, "stage": self.stage, "skipped": self.skipped}
            json.dump({**ending, "mapped": mapped, "tools": self.tools}, file)


def main(check: Callable[[Job], None]) -> None:
    job = Job(sys.argv[1])
    finished = False
    try:
        check(job)
        finished = True
    except Exception:
        traceback.print_exc()
    finally:
        job.report(finished)
    sys.stdout.flush()
    sys.stderr.flush()
    # Frameworks take seconds to shut down, and that shows nothing.
    os._exit(0 if finished else 1)
