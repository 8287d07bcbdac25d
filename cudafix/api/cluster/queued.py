"""The checks that `apply --submit` leaves in the queue: collect them, tidy up after them, or cancel them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from cudafix.api.cluster.access import Cluster
from cudafix.api.cluster.jobs import VERIFY, VerifyJob, answer_of, has_answer
from cudafix.api.cluster.proofs import stamps_of_parts
from cudafix.api.plan import or_ours
from cudafix.api.request import read_request
from cudafix.inputs.options import Options
from cudafix.model.cluster import NodeKind, Waiting
from cudafix.model.digests import fingerprint
from cudafix.model.plan import Plan
from cudafix.model.report import Report
from cudafix.model.request import Request
from cudafix.scheduler.slurm.commands import Ended, Task
from cudafix.state.memory import note_kept_file


def check_by_queue(cluster: Cluster, job: VerifyJob, task: Task, tell: Callable[[NodeKind, Ended], None]) -> None:
    """Tell how the checks of each kind stand, submitting those that were never queued."""
    plan = job.plan
    # The script's name holds its content, but not that of the programs and packages that it names.
    subject = (job.script, job.deep, job.require_gpu, stamps_of_parts(plan), _installed(plan), plan.packages)
    with cluster.queue() as queue:
        jobs = {
            kind: queue.job_for(kind, VERIFY, subject, _owner(cluster.request, plan)) for kind in cluster.slurm.kinds
        }
        standing = {kind: queue.look(queued, kind, has_answer) for kind, queued in jobs.items()}
        has_failed = any(map(_has_failed_check, filter(None, standing.values())))
        for kind, ended in standing.items():
            if has_failed and (ended is None or ended.waiting):
                queue.withdraw([jobs[kind]])
                ended = Ended(failure="the set has already failed on another kind of node")
            elif ended is None and kind.unavailable:
                ended = Ended(failure=kind.unavailable)
            elif ended is None:
                note_kept_file(job.home, os.path.join(queue.folder, jobs[kind].name, "input"))
                ended = queue.submit(jobs[kind], kind, task)
            tell(kind, ended)


def tidy_queue(request: Request, plan: Plan, waiting: Sequence[Waiting], env: Mapping[str, str]) -> None:
    """End a run of `apply --submit`: withdraw its checks that a later plan has replaced, and drop spent answers.

    A pass is kept, so that the command can be repeated. A failure is kept only while other jobs wait.
    """
    owner, oldest = _owner(request, plan), time.time() - request.settings.snapshot_days * 86400
    wanted = {job.job for job in waiting}
    with Cluster.of(request, env).queue() as queue:
        for job in queue.jobs():
            output = queue.output(job)
            if not has_answer(output) and (queued := queue.waiting(job)):
                if job.owner == owner and queued.job not in wanted:
                    queue.withdraw([job])
                continue
            statuses = _statuses(Ended(output))
            has_passed = statuses and "failed" not in statuses
            if job.time < oldest or (job.owner in (owner, "") and not (has_passed or waiting)):
                queue.discard(job)


def cancel_jobs(options: Options | None = None, *, env: Mapping[str, str] | None = None) -> list[Waiting]:
    """Withdraw the jobs that `apply --submit` left in the queue, or only those for `options.partitions`."""
    env = or_ours(env)
    cluster = Cluster.of(read_request(replace(options or Options(), slurm=True), env), env)
    named = set(cluster.slurm.partitions)
    with cluster.queue() as queue:
        return queue.withdraw([job for job in queue.jobs() if not named or named.intersection(job.partitions)])


def _owner(request: Request, plan: Plan) -> str:
    """What tells one `apply --submit` command from another."""
    flags = {flag: words for flag, words in request.flags.items() if flag not in ("--wake", "--queue-wait")}
    return fingerprint(plan.python and plan.python.prefix, flags)


def _installed(plan: Plan) -> dict[str, str]:
    return plan.python.packages if plan.python else {}


def _has_failed_check(ended: Ended) -> bool:
    answer = answer_of(Report, ended)
    return not isinstance(answer, str) and any(check.status == "failed" for check in answer.checks)


def _statuses(ended: Ended) -> set[str]:
    answer = answer_of(Report, ended)
    if isinstance(answer, str):
        return set()
    return {*(check.status for check in answer.checks), *(package.status for package in answer.packages)}
