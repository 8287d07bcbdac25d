"""A job that runs cudafix's own interpreter on a node."""

from __future__ import annotations

import os
import pickle
import sys
from typing import TYPE_CHECKING, TypeVar

import cudafix
from cudafix.model.errors import CudafixError
from cudafix.model.json_records import from_json
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.scheduler.slurm.srun import Ended, Task
from cudafix.system.answers import answer_in

if TYPE_CHECKING:
    from cudafix.verify import VerifyOptions

T = TypeVar("T")
# The job starts in /, where a cudafix that runs from a checkout would not be found.
_START = "import sys; sys.path[0] = sys.argv[1]; from cudafix.api.cluster.node_main import main; main()"


@record
class ProbeJob:
    """The login node names the parts to look for, so that no node has to walk the modules."""

    paths: tuple[str, ...]


@record
class VerifyJob:
    plan: Plan
    script: str | None
    options: VerifyOptions
    home: str


def as_task(job: ProbeJob | VerifyJob, purpose: str, minutes: int, megabytes: int | None = None) -> Task:
    """Pickled, as it only ever goes from this process to its own child. Answers come back as checked JSON."""
    packages = os.path.dirname(os.path.dirname(os.path.abspath(cudafix.__file__)))
    return Task(purpose, (sys.executable, "-c", _START, packages), pickle.dumps(job), minutes, megabytes)


def answer_of(record: type[T], ended: Ended) -> T | str:
    """Returns what the job found, or why there is nothing."""
    if ended.failure:
        return ended.failure
    answer = answer_in(ended.stdout)
    try:
        return answer if isinstance(answer, str) else from_json(record, answer)
    except CudafixError:
        return "the job ended with no answer"
