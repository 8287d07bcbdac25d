"""Run one short job on each kind of node at once, and leave none behind in the queue."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from cudafix.model.cluster import NodeKind, Slurm
from cudafix.scheduler.slurm.commands import (
    STARTED,
    Ended,
    Task,
    job_flags,
    slurm_complaint,
    slurm_program,
    started_job,
)
from cudafix.scheduler.slurm.kinds import open_fallbacks
from cudafix.scheduler.slurm.refusals import with_answer
from cudafix.system import child

_AT_ONCE = 16
_GRACE = 15.0
_START_SECONDS, _BOOT_SECONDS = 60, 900
# Slurm queues such a job instead of refusing it, and later only calls the nodes busy.
_HOPELESS = re.compile(r"Partition in \w+ state|Requested partition configuration not available now")
_BUSY = re.compile(r"nodes are busy|Immediate execution impossible|Connection timed out", re.IGNORECASE)
_REFUSED = "Unable to allocate resources"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_on_nodes(
    task: Task, slurm: Slurm, env: Mapping[str, str], tell: Callable[[NodeKind, Ended | None], None]
) -> None:
    """Call `tell` when the job of each of `slurm.kinds` starts, and with its result when it ends."""
    waiting = [(kind, kind) for kind in slurm.kinds]
    untried = {kind: open_fallbacks(kind) for kind in slurm.kinds}
    refusals: dict[NodeKind, Ended] = {}
    active: list[_Job] = []
    with contextlib.ExitStack() as files:
        try:
            while waiting or active:
                while waiting and len(active) < _AT_ONCE:
                    stdin, stdout, stderr = (files.enter_context(tempfile.TemporaryFile()) for _ in range(3))
                    active.append(_Job(*waiting.pop(0), task, slurm, stdout, stderr))
                    active[-1].submit(stdin, env)
                time.sleep(0.05)
                for job in list(active):
                    kind = job.kind
                    if job.has_just_started():
                        tell(kind, None)
                    if not (ended := job.outcome()):
                        continue
                    _withdraw([job], env)
                    active.remove(job)
                    if not ended.refused:
                        tell(kind, ended)
                        continue
                    refusals.setdefault(kind, ended)
                    if untried[kind]:
                        waiting.append((kind, untried[kind].pop(0)))
                    else:
                        tell(kind, with_answer(refusals[kind], kind, task, slurm, env))
        finally:
            _withdraw(active, env)


class _Job:
    """One srun, for a kind of node by way of one of its partitions."""

    def __init__(
        self, kind: NodeKind, route: NodeKind, task: Task, slurm: Slurm, stdout: IO[bytes], stderr: IO[bytes]
    ) -> None:
        self.kind, self.route, self.task, self.slurm = kind, route, task, slurm
        self.stdout, self.stderr = stdout, stderr
        self.name = f"cudafix-{task.purpose}-{secrets.token_hex(4)}"
        self.minutes = task.minutes_on(route)
        self.process: subprocess.Popen[bytes] | None = None
        self.started = False
        # srun itself gives up after the wait. This covers a node that is granted and never answers.
        self.patience = slurm.wait + (_BOOT_SECONDS if route.must_wake else _START_SECONDS)
        self.deadline = time.monotonic() + self.patience

    def submit(self, stdin: IO[bytes], env: Mapping[str, str]) -> None:
        stdin.write(self.task.stdin.encode())
        stdin.seek(0)
        flags = job_flags(self.route, self.task, self.slurm, env)
        flags += [f"--immediate={self.slurm.wait}", f"--job-name={self.name}"]
        command = [slurm_program("srun", env), *flags, *self.task.command]
        self.process = subprocess.Popen(
            command, env=env, cwd="/", stdin=stdin, stdout=self.stdout, stderr=self.stderr, start_new_session=True
        )

    def has_just_started(self) -> bool:
        if self.started or STARTED not in _text(self.stdout):
            return False
        self.started, self.deadline = True, time.monotonic() + self.minutes * 60 + _GRACE
        return True

    def outcome(self) -> Ended | None:
        assert self.process is not None
        status, said = self.process.poll(), _text(self.stderr)
        if status == 0:
            return started_job(self.kind, _text(self.stdout))
        if not self.started and (hopeless := _HOPELESS.search(said)):
            return Ended(failure=f"Slurm would never start the job ({hopeless[0]})", refused=True)
        if status is None and time.monotonic() < self.deadline:
            return None
        if status is None and self.started:
            return Ended(failure=f"the job gave no answer in {self.minutes} min")
        if status is None:
            what = "boot" if self.route.must_wake else "start the job"
            return Ended(failure=f"the node did not {what} in {self.patience} s")
        if not self.started and _BUSY.search(said):
            return Ended(failure=f"no node came free in {self.slurm.wait} s")
        if "execve()" in said:
            return Ended(failure=f"the node cannot run {self.task.command[0]}; install cudafix on a shared folder")
        refused = not self.started and _REFUSED in said
        # A job that ran may have said much, and its last words count.
        said = "\n".join(said.splitlines()[-3:]) if self.started else said
        return Ended(failure=slurm_complaint(said) or f"srun exited with status {status}", refused=refused)


def _text(file: IO[bytes]) -> str:
    """What a child has written to the file so far, read without moving the offset that the child shares."""
    return os.fsdecode(os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0))


def _withdraw(jobs: Sequence[_Job], env: Mapping[str, str]) -> None:
    """Cancel these jobs, holding back a second Ctrl-C until that is done.

    SIGTERM makes srun cancel its job, where SIGKILL would leave it queued.
    """
    running = [job.process for job in jobs if job.process and job.process.poll() is None]
    unsure = [job for job in jobs if job.process is None or job.process.returncode not in range(256)]
    if not unsure:
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        for process in running:
            process.terminate()
        deadline = time.monotonic() + 5
        for process in running:
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        cancel = [slurm_program("scancel", env), f"--user={os.getuid()}"]
        child.parallel(lambda job: child.run([*cancel, f"--name={job.name}"], env, _GRACE), unsure)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
