"""Run one short job on each kind of node at once, and leave none behind in the queue."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from cudafix.model.cluster import NodeKind, Slurm
from cudafix.model.errors import InputError
from cudafix.model.record import record
from cudafix.system import child

STARTED = "cudafix-job-started"
"""What the command prints first, which tells a job that runs from one that waits."""
_AT_ONCE = 16
_GRACE = 15.0
# Slurm queues such a job instead of refusing it, and later only calls the nodes busy.
_HOPELESS = re.compile(r"Partition in \w+ state|Requested partition configuration not available now")
_BUSY = re.compile(r"nodes are busy|Immediate execution impossible|Connection timed out", re.IGNORECASE)
_OWN_GPU_FLAG = re.compile(r"--gres(=|$)|--gpus|-G|--tres-per")
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_ACCOUNT", "SLURM_QOS", "SLURM_RESERVATION")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@record
class Task:
    purpose: str
    command: Sequence[str]
    stdin: bytes
    minutes: int
    megabytes: int | None = None


@record
class Ended:
    stdout: str = ""
    failure: str | None = None


def slurm_program(name: str, env: Mapping[str, str]) -> str:
    folders = filter(os.path.isabs, env.get("PATH", "").split(":"))
    if path := shutil.which(name, path=":".join(folders)):
        return path
    hint = "For another scheduler, run cudafix probe > FILE in a job, then give --host FILE."
    raise InputError(f"Slurm's {name} is not on PATH", hint)


def slurm_complaint(stderr: str) -> str | None:
    """The lines that name the cause, without srun's prefixes."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip() and "PMIx" not in line]
    errors = [line for line in lines if re.search(r"error|fatal|unrecognized|invalid", line, re.I)] or lines[-1:]
    prefix = r"^((srun|sinfo|slurmstepd|slurm_\w+|error|fatal|Unable to allocate resources): )+"
    return "; ".join(dict.fromkeys(re.sub(prefix, "", line) for line in errors[:2]))[:400] or None


def run_on_nodes(
    task: Task, slurm: Slurm, env: Mapping[str, str], tell: Callable[[NodeKind, Ended | None], None]
) -> None:
    """Call `tell` when the job of each of `slurm.kinds` starts, and with its result when it ends."""
    env, waiting = _outside_any_job(env), list(slurm.kinds)
    active: list[_Job] = []
    with contextlib.ExitStack() as files:
        try:
            while waiting or active:
                while waiting and len(active) < _AT_ONCE:
                    stdin, stdout, stderr = (files.enter_context(tempfile.TemporaryFile()) for _ in range(3))
                    active.append(_Job(waiting.pop(0), task, slurm, stdout, stderr))
                    active[-1].submit(stdin, env)
                time.sleep(0.05)
                for job in list(active):
                    if job.has_just_started():
                        tell(job.kind, None)
                    if ended := job.outcome():
                        if ended.failure:
                            _withdraw([job], env)
                        active.remove(job)
                        tell(job.kind, ended)
        finally:
            _withdraw(active, env)


def _outside_any_job(env: Mapping[str, str]) -> dict[str, str]:
    """The environment without the variables of the job that we may be in.

    Inside an allocation, srun would run on the current node whatever partition it is given.
    """
    in_job = "SLURM_JOB_ID" in env or "SLURM_JOBID" in env
    of_job = re.compile(r"SLURMD?_|SRUN_|PMIX?_" if in_job else r"SLURM_(EXPORT_ENV|LABELIO)|SRUN_EXPORT_ENV")
    kept = {name: value for name, value in env.items() if name in _SITE_VARIABLES or not of_job.match(name)}
    kept.pop("CUDA_VISIBLE_DEVICES", None)
    return kept


class _Job:
    def __init__(self, kind: NodeKind, task: Task, slurm: Slurm, stdout: IO[bytes], stderr: IO[bytes]) -> None:
        self.kind, self.task, self.slurm, self.stdout, self.stderr = kind, task, slurm, stdout, stderr
        self.name = f"cudafix-{task.purpose}-{secrets.token_hex(4)}"
        self.minutes = min(task.minutes, kind.minutes or task.minutes)
        self.process: subprocess.Popen[bytes] | None = None
        self.started = False
        # srun itself gives up after the wait. This covers a node that is granted and never answers.
        self.deadline = time.monotonic() + slurm.wait + 60

    def submit(self, stdin: IO[bytes], env: Mapping[str, str]) -> None:
        stdin.write(self.task.stdin)
        stdin.seek(0)
        command = [slurm_program("srun", env), *self._flags(), *self.task.command]
        self.process = subprocess.Popen(
            command, env=env, cwd="/", stdin=stdin, stdout=self.stdout, stderr=self.stderr, start_new_session=True
        )

    def _flags(self) -> list[str]:
        """The flags for srun: our defaults, then the user's, then those that must hold."""
        kind, users = self.kind, self.slurm.srun_args
        flags = [f"--time={self.minutes}"]
        if kind.gres and not any(map(_OWN_GPU_FLAG.match, users)):
            flags.append(f"--gres={kind.gres}")
        # A site that lists no GPUs hands out whole nodes, and may refuse --mem.
        wanted = self.task.megabytes
        if wanted and kind.gres and kind.megabytes > 2 * wanted and not any(flag.startswith("--mem") for flag in users):
            flags.append(f"--mem={wanted}M")
        flags += users
        if kind.others:
            flags.append(f"--exclude={','.join(kind.others)}")
        place = [f"--partition={kind.partition}", "--nodes=1", "--ntasks=1"]
        return [*flags, *place, f"--immediate={self.slurm.wait}", f"--job-name={self.name}"]

    def has_just_started(self) -> bool:
        if self.started or STARTED not in _text(self.stdout):
            return False
        self.started, self.deadline = True, time.monotonic() + self.minutes * 60 + _GRACE
        return True

    def outcome(self) -> Ended | None:
        assert self.process is not None
        status, said = self.process.poll(), _text(self.stderr)
        if status == 0:
            return Ended(_text(self.stdout))
        if not self.started and (hopeless := _HOPELESS.search(said)):
            return Ended(failure=f"Slurm would never start the job ({hopeless[0]})")
        if status is None and time.monotonic() < self.deadline:
            return None
        if status is None and self.started:
            return Ended(failure=f"the job gave no answer in {self.minutes} min")
        if status is None or (not self.started and _BUSY.search(said)):
            return Ended(failure=f"no node came free in {self.slurm.wait} s")
        if "execve()" in said:
            return Ended(failure=f"the node cannot run {self.task.command[0]}; install cudafix on a shared folder")
        return Ended(failure=slurm_complaint(said) or f"srun exited with status {status}")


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
        # SCANCEL_PARTITION and its kin would narrow what is cancelled.
        asked = {name: value for name, value in env.items() if not name.startswith("SCANCEL_")}
        cancel = [slurm_program("scancel", env), f"--user={os.getuid()}"]
        child.parallel(lambda job: child.run([*cancel, f"--name={job.name}"], asked, _GRACE), unsure)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
