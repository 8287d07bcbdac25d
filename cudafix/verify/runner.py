"""Run the checks, each in a child that has sourced the script."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.model.report import Check
from cudafix.model.reporter import SILENT, Reporter
from cudafix.system import child
from cudafix.system.files import writing
from cudafix.verify import reference
from cudafix.verify.checks import CheckSpec, why_only_built
from cudafix.verify.coverage import Coverage
from cudafix.verify.judge import Diagnose, Skipped, judge
from cudafix.verify.libraries import job_settings
from cudafix.verify.resources import usable_cpus, usable_gigabytes
from cudafix.verify.scratch import Scratch

Progress = Callable[[str, Check | None], None]
"""Called with a check's name when it starts, and with its result too when it ends."""

DEFAULT_TIMEOUT = 600.0
DEEP_TIMEOUT = 1800.0
# What frameworks compile for when the target is unknown: every CUDA from 11 on knows it.
_ANY_GPU = 80
_SOURCE_THEN_RUN = ("/bin/sh", "-c", 'script=$1; shift; . "$script" && exec "$@"', "sh")
# A cached kernel proves nothing of this environment.
_FIXED = {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1", "PYTHONUNBUFFERED": "1", "PYTHONSAFEPATH": ""}


@record
class VerifyOptions:
    deep: bool = False
    require_gpu: bool = False
    timeout: float | None = None
    progress: Progress | None = None
    reporter: Reporter = SILENT
    """Draws the checks that are running, where it can."""

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        """Show a check for as long as it runs, or else say that it has started."""
        if self.progress and not self.reporter.is_live:
            self.progress(name, None)
        with self.reporter.activity(name):
            yield


@record
class Subject:
    """An environment to check, and how."""

    plan: Plan
    host: Host
    script: str | None
    """With None, `env` is checked as it stands."""
    env: Mapping[str, str]
    home: str
    diagnose: Diagnose
    options: VerifyOptions


@record
class Runner(Subject):
    """The subject with a folder to work in, and the GPUs to run on."""

    space: Scratch
    coverage: Coverage

    def run_all(self, specs: Sequence[CheckSpec]) -> list[Check | Skipped]:
        cpus, memory = usable_cpus(self.env), usable_gigabytes(self.env)
        needs = sorted((spec.memory(self.options.deep) for spec in specs), reverse=True)
        fitting = sum(sum(needs[: count + 1]) <= memory for count in range(len(needs)))
        workers = max(1, min(cpus, fitting))
        # A check has at most three files to compile.
        compilers = next((count for count in (3, 2) if cpus >= workers + count - 1 and memory > count * sum(needs)), 1)
        if not self.coverage.not_run:
            # Worked out while the checks build.
            threading.Thread(target=reference.accelerations, args=[max(reference.SIZES)], daemon=True).start()

        def run(spec: CheckSpec) -> Check | Skipped:
            with self.options.running(spec.name):
                return self._on_every_kind(spec, compilers)

        return child.parallel(run, specs, workers)

    def under_script(self, command: Sequence[str]) -> list[str]:
        return [*_SOURCE_THEN_RUN, self.script, *command] if self.script else list(command)

    def _on_every_kind(self, spec: CheckSpec, compilers: int) -> Check | Skipped:
        started = time.monotonic()
        for number, mask in enumerate(self.coverage.masks):
            folder = os.path.join(self.space.folder, f"{spec.name}-{number}")
            masked = {"CUDA_VISIBLE_DEVICES": mask} if mask else {}
            result = self._once(spec, folder, {**self.env, **masked, "MAX_JOBS": str(compilers)})
            if isinstance(result, Skipped):
                return result
            check = result
            if check.status != "ran":
                break
        check = replace(check, seconds=round(time.monotonic() - started, 2))
        if self.options.progress and not child.is_stopping():
            self.options.progress(spec.name, check)
        return check

    def _once(self, spec: CheckSpec, folder: str, env: Mapping[str, str]) -> Check | Skipped:
        log = os.path.join(self.space.logs, f"{spec.name}.log")
        sizes = () if self.coverage.not_run or why_only_built(spec, self.plan) else reference.SIZES
        python = self.plan.python.executable if spec.in_served_python and self.plan.python else sys.executable
        timeout = self.options.timeout or (DEEP_TIMEOUT if self.options.deep else DEFAULT_TIMEOUT)
        env = {**env, **self._own_folders(os.path.join(folder, "cache")), **_FIXED}
        with writing(log), open(log, "wb") as output:
            command = [python, os.path.join(self.space.sources, spec.program), self._write_job(spec, folder, sizes)]
            result = child.run(self.under_script(command), env, timeout, cwd=folder, log=output)
        check = judge(spec, folder, log, result, sizes, self.diagnose)
        if isinstance(check, Skipped) or check.log is None:
            os.unlink(log)
        return check

    def _own_folders(self, cache: str) -> dict[str, str]:
        """The variables that keep a check's files with us. None may hide a fault of the user's own value."""
        names = ["CUDA_CACHE_PATH"]
        if self.script:
            names.append("CCACHE_DIR")
            if os.access(f"{self.env.get('TMPDIR') or '/tmp'}/.", os.W_OK):
                names.append("TMPDIR")
        return dict.fromkeys(names, cache)

    def _write_job(self, spec: CheckSpec, folder: str, sizes: Sequence[int]) -> str:
        exclusive = any(gpu.compute_mode == "exclusive" for gpu in self.host.driver.usable_gpus)
        job = {
            "inputs": self.space.folder,
            "sizes": sizes,
            "library": spec.library and job_settings(spec.library),
            "softening_squared": reference.SOFTENING_SQUARED,
            "deep": self.options.deep,
            "current": self.script is None,
            "sms": self.plan.target.sms or [_ANY_GPU],
            "has_libcuda": any(generated.kind == "libcuda" for generated in self.plan.folders),
            "temporary_folder": self.env.get("TMPDIR") or "/tmp",
            "turns": os.path.join(self.space.folder, "gpu.lock") if exclusive else None,
        }
        os.makedirs(os.path.join(folder, "cache"))
        path = os.path.join(folder, "job.json")
        with open(path, "w", encoding="utf-8") as file:
            json.dump(job, file)
        return path
