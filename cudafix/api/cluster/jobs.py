"""A job that runs cudafix's own interpreter on a node.

A queued job may start after an upgrade, so it holds only what later releases still read:
the flag of `cudafix.__main__`, and records as JSON.
"""

from __future__ import annotations

import json
import os
import sys
from typing import TypeVar

import cudafix
from cudafix.model.errors import CudafixError
from cudafix.model.json_records import from_json, to_json
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.scheduler.slurm.commands import Ended, Task
from cudafix.system.answers import answer_in

T = TypeVar("T")
PROBE, VERIFY = "probe", "verify"
PROBE_MINUTES = 3
# The job starts in /, where a cudafix that runs from a checkout would not be found.
_START = "import sys; sys.path[0] = sys.argv.pop(1); from cudafix.__main__ import main; main()"


@record
class ProbeJob:
    sought: tuple[str, ...]
    """The parts to look for, as in `NodeSnapshot.sought`. The login node names them, so no node walks the modules."""


@record
class VerifyJob:
    plan: Plan
    script: str | None
    home: str
    deep: bool = False
    require_gpu: bool = False
    timeout: float | None = None


@record
class Job:
    """What a node is given: one of the two."""

    probe: ProbeJob | None = None
    verify: VerifyJob | None = None

    @classmethod
    def parse(cls, text: str) -> Job:
        try:
            return from_json(cls, json.loads(text))
        except ValueError:
            raise CudafixError("the job's input is damaged") from None

    def as_task(self, minutes: int, megabytes: int | None = None) -> Task:
        packages = os.path.dirname(os.path.dirname(os.path.abspath(cudafix.__file__)))
        command = (sys.executable, "-c", _START, packages, "--node-job")
        return Task(PROBE if self.probe else VERIFY, command, json.dumps(to_json(self)), minutes, megabytes)


def has_answer(stdout: str) -> bool:
    return answer_in(stdout) is not None


def answer_of(record: type[T], ended: Ended) -> T | str:
    """Returns what the job found, or why there is nothing."""
    if ended.failure:
        return ended.failure
    answer = answer_in(ended.stdout)
    try:
        return answer if isinstance(answer, str) else from_json(record, answer)
    except CudafixError:
        return "the job ended with no answer"
