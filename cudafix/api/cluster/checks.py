"""Run the checks on one node of each kind."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from cudafix.api.cluster.access import IF_BUSY, Cluster
from cudafix.api.cluster.following import following
from cudafix.api.cluster.jobs import PROBE_MINUTES, Job, VerifyJob, answer_of
from cudafix.api.cluster.queued import check_by_queue
from cudafix.model.cluster import NodeKind
from cudafix.model.errors import CudafixError
from cudafix.model.plan import Plan
from cudafix.model.report import NodeReport, Report
from cudafix.model.request import Request
from cudafix.scheduler.slurm.commands import Ended
from cudafix.scheduler.slurm.srun import run_on_nodes

if TYPE_CHECKING:
    from cudafix.verify import VerifyOptions


_VERIFY_MINUTES, _DEEP_MINUTES, _VERIFY_MEGABYTES = 15, 30, 8192


def prove_on_nodes(
    plan: Plan, request: Request, script: str | None, options: VerifyOptions, env: Mapping[str, str]
) -> Report:
    """Run the checks on one node of each kind, under `script` or else in `env` as it stands."""
    cluster = Cluster.of(request, env)
    slurm, tell = cluster.slurm, options.progress or (lambda name, check: None)
    reports = {kind.name: NodeReport(kind.name, not_checked=kind.unavailable) for kind in slurm.kinds}
    waiting = list(slurm.waiting)

    def note(kind: NodeKind, ended: Ended | None) -> None:
        if ended is None:
            tell(kind.name, None)
            return
        if ended.waiting:
            waiting.append(ended.waiting)
        reports[kind.name] = node_report(kind, answer_of(Report, ended), plan, request)
        for check in reports[kind.name].checks:
            tell(f"{kind.name}: {check.name}", check)

    job = VerifyJob(plan, script, request.home, options.deep, options.require_gpu, options.timeout)
    task = Job(verify=job).as_task(_minutes(plan, options), _VERIFY_MEGABYTES)
    if slurm.submit:
        check_by_queue(cluster, job, task, note)
    else:
        reachable = tuple(kind for kind in slurm.kinds if not kind.unavailable)
        with options.reporter.activity(unit="jobs", is_logged=False) as activity:
            run_on_nodes(task, replace(slurm, kinds=reachable), cluster.env, following(activity, reachable, note))
        if not any(report.checks or report.packages for report in reports.values()):
            reasons = "; ".join(f"{name}: {report.not_checked}" for name, report in reports.items())
            raise CudafixError(f"no node could be checked ({reasons})", IF_BUSY)
    left_out = {name: f"it was not probed: {reason}" for name, reason in request.unprobed.items()}
    left_out |= {node.name: "--host names no way to run a job there" for node in request.nodes if not node.partition}
    nodes = (*reports.values(), *(NodeReport(name, not_checked=why) for name, why in left_out.items()))
    return replace(Report.of_nodes(nodes, script), waiting=tuple(waiting))


def _minutes(plan: Plan, options: VerifyOptions) -> int:
    from cudafix.verify.checks import CHECKS

    if options.timeout:
        checks = sum(spec.consumer in plan.ready for spec in CHECKS)
        return math.ceil(options.timeout * checks / 60) + PROBE_MINUTES
    return _DEEP_MINUTES if options.deep else _VERIFY_MINUTES


def node_report(kind: NodeKind, answer: Report | str, plan: Plan, request: Request) -> NodeReport:
    """What a job's answer shows of its kind of node: nothing, if the job met another GPU than the snapshot has."""
    if isinstance(answer, str):
        return NodeReport(kind.name, not_checked=answer)
    expected = {gpu.sm for node in request.nodes if node.name == kind.name for gpu in node.host.driver.usable_gpus}
    unmet = [f"sm_{sm}" for sm in plan.target.sms if sm in expected and sm not in answer.gpus_met]
    if unmet:
        return NodeReport(kind.name, not_checked=f"the job got no {' or '.join(unmet)} GPU; --refresh probes it again")
    return NodeReport(kind.name, answer.checks, answer.not_run, skipped=answer.skipped, packages=answer.packages)
