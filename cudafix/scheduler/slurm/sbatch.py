"""Leave jobs in the queue, and collect their answers in a later run.

A job is named by what it is for, so the queue itself tells whether it was submitted before.
Its folder under $CUDAFIX_HOME has that name too.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from cudafix.model.cluster import NodeKind, Slurm, Waiting
from cudafix.model.digests import fingerprint
from cudafix.model.record import record
from cudafix.scheduler.slurm.commands import (
    STARTED,
    Ended,
    Task,
    ask_slurm,
    job_flags,
    slurm_complaint,
    slurm_program,
    started_job,
)
from cudafix.scheduler.slurm.kinds import open_fallbacks
from cudafix.scheduler.slurm.refusals import with_answer
from cudafix.state import stored
from cudafix.state.home import JOBS
from cudafix.system import child
from cudafix.system.files import make_folder, names_in, read_or_empty, write_atomically, writing
from cudafix.system.locks import take_lock

_LARGEST_OUTPUT = 64 << 20


@record
class Submitted:
    """What is kept of a job beside its input and output."""

    name: str
    cluster: str
    node: str
    partitions: tuple[str, ...]
    purpose: str
    owner: str
    """Stands for the command that it is for. Empty for a probe, which serves every command."""
    time: float


@dataclass
class Queue:
    """Our jobs on one cluster. `open_queue` gives it."""

    folder: str
    cluster: str
    slurm: Slurm
    env: Mapping[str, str]
    listed: dict[str, tuple[str, str]]
    """The id and state of each of the user's jobs, by name."""

    def jobs(self) -> list[Submitted]:
        found = (stored.load(Submitted, self._path(name, "job.json")) for name in names_in(self.folder))
        return [job for job in found if job and job.cluster == self.cluster]

    def job_for(self, kind: NodeKind, purpose: str, subject: object = None, owner: str = "") -> Submitted:
        """The job that does `subject` on this kind of node, by whichever partition it was or will be sent."""
        partitions = tuple(route.partition for route in kind.routes)
        names = [self._name(route, purpose, subject) for route in kind.routes]
        known = (name for name in names if name in self.listed or os.path.isdir(self._path(name)))
        return Submitted(next(known, names[0]), self.cluster, kind.name, partitions, purpose, owner, time.time())

    def waiting(self, job: Submitted) -> Waiting | None:
        if job.name not in self.listed:
            return None
        number, state = self.listed[job.name]
        return Waiting(job.node, number, job.purpose, state)

    def output(self, job: Submitted) -> str:
        return read_or_empty(self._path(job.name, "output"), _LARGEST_OUTPUT)

    def input(self, job: Submitted) -> str:
        return read_or_empty(self._path(job.name, "input"), _LARGEST_OUTPUT)

    def look(self, job: Submitted, kind: NodeKind, has_answer: Callable[[str], bool]) -> Ended | None:
        """How the job stands, or None if it is yet to be submitted. One that ended with no answer is told once."""
        output = self.output(job)
        if has_answer(output):
            return started_job(kind, output)
        if waiting := self.waiting(job):
            return Ended(failure=waiting.text, waiting=waiting)
        if not os.path.exists(self._path(job.name, "submitted")):
            return None
        self.discard(job)
        last_words = slurm_complaint("\n".join(line for line in output.splitlines()[-3:] if STARTED not in line))
        why = last_words or "it was cancelled, or the node cannot write to $CUDAFIX_HOME"
        return Ended(failure=f"its job ended with no answer ({why}); the next run submits it again")

    def submit(self, job: Submitted, kind: NodeKind, task: Task) -> Ended:
        """Queue the job, in the first of the kind's partitions that takes it."""
        script = f"#!/bin/sh\nexec {shlex.join(task.command)} < {shlex.quote(self._path(job.name, 'input'))}\n"
        write_atomically(self._path(job.name, "input"), task.stdin)
        write_atomically(self._path(job.name, "job.sh"), script)
        stored.save(self._path(job.name, "job.json"), job)
        # In the name of the output, sbatch expands each %.
        output = self._path(job.name, "output").replace("%", "%%")
        own = ["--parsable", f"--job-name={job.name}", f"--output={output}", self._path(job.name, "job.sh")]
        refusals = []
        for route in (kind, *open_fallbacks(kind)):
            flags = job_flags(route, task, self.slurm, self.env)
            answer = child.run([slurm_program("sbatch", self.env), *flags, *own], self.env)
            if answer.ok and answer.stdout.split():
                write_atomically(self._path(job.name, "submitted"), answer.stdout)
                waiting = Waiting(job.node, answer.stdout.split()[-1].partition(";")[0], job.purpose, "submitted")
                return Ended(failure=waiting.text, waiting=waiting)
            if answer.failure:
                # It may have been queued all the same, so its folder stays.
                return Ended(failure=f"sbatch failed: {answer.failure}")
            refusals.append(Ended(failure=slurm_complaint(answer.stderr) or answer.complaint, refused=True))
        self.discard(job)
        return with_answer(refusals[0], kind, task, self.slurm, self.env)

    def withdraw(self, jobs: Collection[Submitted]) -> list[Waiting]:
        """Cancel those of the jobs that are in the queue, and return them."""
        queued = {job: waiting for job in jobs if (waiting := self.waiting(job))}
        if queued:
            ask_slurm("scancel", [waiting.job for waiting in queued.values()], self.env)
        for job in queued:
            del self.listed[job.name]
            self.discard(job)
        return [replace(waiting, state="cancelled") for waiting in queued.values()]

    def discard(self, job: Submitted) -> None:
        shutil.rmtree(self._path(job.name), ignore_errors=True)

    def _name(self, kind: NodeKind, purpose: str, subject: object) -> str:
        return f"cudafix-{purpose}-{fingerprint(self.folder, self.cluster, kind.name, kind.gres, subject)}"

    def _path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)


@contextlib.contextmanager
def open_queue(home: str, cluster: str, slurm: Slurm, env: Mapping[str, str]) -> Iterator[Queue]:
    """Our jobs as they stand, locked so that two runs do not both submit one."""
    folder = os.path.join(os.path.realpath(home), JOBS)
    with contextlib.ExitStack() as stack:
        with writing(folder):
            make_folder(folder)
            lock = stack.enter_context(open(os.path.join(folder, ".lock"), "ab"))
        take_lock(lock, wait=True)
        flags = ["--noheader", "--all", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"]
        rows = (line.split("|", 3) for line in ask_slurm("squeue", flags, env).splitlines())
        # A job that is completing has written all that it will, or was cancelled.
        listed = {row[3]: (row[0], _state(row[1], row[2])) for row in rows if len(row) == 4 and row[1] != "COMPLETING"}
        yield Queue(folder, cluster, slurm, env, listed)


def _state(state: str, reason: str) -> str:
    return state.lower() if reason in ("None", "") else f"{state.lower()} ({reason})"
