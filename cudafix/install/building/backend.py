"""Call a project's build backend in the served Python, and follow it through the files."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from cudafix.model.project import Project
from cudafix.model.record import record
from cudafix.model.reporter import Activity, Reporter
from cudafix.system.templates import template_path
from cudafix.system.watched import run_watched

_SETUP_PY = "setuptools.build_meta:__legacy__"
# ninja's count, if there is one, and the file of a compiler's command or of CMake's message.
_COMPILING = re.compile(
    r"(?:\[(\d+)/(\d+)\] )?.*(?: -c |Building \w+ object )(?:\S*/)?([^/\s]+?\.(?:cu|c|cc|cpp|cxx))\b"
)


class BackendError(Exception):
    """The backend did not succeed; its log says why."""


@record
class Backend:
    project: Project
    folder: str
    """Where it builds: a copy of the project, or for an editable install the project itself."""
    python: str
    env: Mapping[str, str]
    log: str
    reporter: Reporter
    editable: bool = False
    absent_gpus: tuple[int, ...] = ()
    """The capabilities, as 90, of GPUs that torch is to report to the build although they are not here."""

    def requirements(self) -> list[str]:
        """What the backend needs beyond what the project declares."""
        with self._hooks() as hooks:
            return list(
                hooks.get_requires_for_build_editable() if self.editable else hooks.get_requires_for_build_wheel()
            )

    def build(self, destination: str) -> str:
        """Build the wheel in a folder, and return its path."""
        with self._hooks() as hooks:
            name = hooks.build_editable(destination) if self.editable else hooks.build_wheel(destination)
        return os.path.join(destination, name)

    @contextmanager
    def _hooks(self) -> Iterator[BuildBackendHookCaller]:
        backend, paths = self.project.backend or _SETUP_PY, list(self.project.backend_path)
        try:
            with warnings.catch_warnings():
                # The backend's own warnings are the project's business, and are passed on to us as warnings.
                warnings.simplefilter("ignore")
                yield BuildBackendHookCaller(self.folder, backend, paths, self._run, self.python)
        except (BackendUnavailable, HookMissing, ValueError) as error:
            with open(self.log, "a", encoding="utf-8") as log:
                log.write(
                    f"error: the build backend {backend} cannot be used: {error}\n{getattr(error, 'traceback', '')}"
                )
            raise BackendError from None

    def _run(self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        if self.absent_gpus:
            cmd = [cmd[0], template_path("install/with_gpus.py"), ",".join(map(str, self.absent_gpus)), *cmd[1:]]
        env = {**self.env, **(extra_environ or {})}
        with self.reporter.activity(unit="files") as activity:
            if not run_watched(cmd, env, cwd or self.folder, self.log, partial(_follow, activity)).ok:
                raise BackendError


def _follow(activity: Activity, line: str) -> None:
    """Count the file that a line of a build's output compiles. Only ninja tells how many there are."""
    if compiling := _COMPILING.match(line):
        done, total, name = compiling.groups()
        activity.advance(int(done or activity.done + 1), int(total or 0), name)
