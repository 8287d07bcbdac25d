"""What a job runs on the node."""

from __future__ import annotations

import os
import re
import signal
import sys
from dataclasses import replace

from cudafix.api.cluster.jobs import Job, ProbeJob, VerifyJob
from cudafix.model.errors import CudafixError
from cudafix.model.host import Host
from cudafix.model.json_records import to_json
from cudafix.model.report import Report
from cudafix.scheduler.slurm.commands import STARTED
from cudafix.system.answers import answer_line

# Among the paths are also a compiler's libraries and binutils, which must not be run as if they were one.
_COMPILER_NAME = re.compile(r"(?!lib).*(cc|CC|cxx|clang|\+\+)")


def probe_node(job: ProbeJob) -> Host:
    from cudafix.probe import probe

    present = list(filter(os.path.exists, (part.partition(" ")[2] for part in job.sought)))
    nvccs = [path for path in present if os.path.basename(path) == "nvcc"]
    compilers = [path for path in present if path not in nvccs and _COMPILER_NAME.match(os.path.basename(path))]
    search = [os.path.dirname(os.path.dirname(path)) for path in nvccs]
    host = probe(os.environ, search=search, compilers=compilers)
    return replace(host, present=tuple(sorted({*host.present, *present})))


def verify_node(job: VerifyJob) -> Report:
    from cudafix.api.verify import run_checks
    from cudafix.probe import probe
    from cudafix.verify import VerifyOptions

    python = job.plan.needed_python.executable if job.plan.needed_python else None
    for path in filter(None, (job.script, python)):
        if not os.path.exists(path):
            raise CudafixError(f"the node cannot see {path}; it must be on a shared folder")
    env = {**os.environ, "CUDAFIX_HOME": job.home}
    options = VerifyOptions(job.deep, job.require_gpu, job.timeout)
    return run_checks(job.plan, probe(env, python=python), job.script, options, env, "the node")


def _answer(job: Job) -> Host | Report:
    if job.probe:
        return probe_node(job.probe)
    if job.verify:
        return verify_node(job.verify)
    raise CudafixError("the job is of a kind that this cudafix does not know")


def main() -> None:
    """Do the job on stdin, and print its answer."""
    # Unwind when Slurm cancels the job, so that the checks' folders are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    print(STARTED + os.environ.get("SLURMD_NODENAME", ""), flush=True)
    try:
        answer = to_json(_answer(Job.parse(sys.stdin.read())))
    except CudafixError as error:
        answer = error.message
    print(answer_line(answer), flush=True)
