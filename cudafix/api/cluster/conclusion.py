"""How a run of `apply` on a cluster ends, when some kinds of node may still be busy."""

from __future__ import annotations

from collections.abc import Mapping

from cudafix.api.cluster.proofs import Proof, keep_proof, standing_proof
from cudafix.api.cluster.queued import tidy_queue
from cudafix.api.cluster.snapshots import NothingProbed
from cudafix.api.plan import Planned
from cudafix.api.request import read_request
from cudafix.inputs.options import Options
from cudafix.model.plan import Plan, Target
from cudafix.model.report import NodeReport, Report


def conclude(planned: Planned, report: Report, env: Mapping[str, str]) -> Proof | None:
    """Store what the run proved, and return the proof whose script the user is to have for now."""
    assert planned.request.slurm is not None
    if planned.request.slurm.submit:
        tidy_queue(planned.request, planned.plan, report.waiting, env)
    if any(check.status == "failed" for check in report.checks):
        return None
    return keep_proof(planned, report, env) or (standing_proof(planned, env) if report.waiting else None)


def before_any_probe(nothing: NothingProbed, options: Options, env: Mapping[str, str]) -> tuple[Plan, Report]:
    """The plan and report of an `apply --submit` whose probes are all still to run."""
    plan = Plan({}, Target(local=False, origin="nodes that are not probed yet", not_probed=nothing.unprobed))
    if not nothing.waiting:
        tidy_queue(read_request(options, env), plan, (), env)
        raise nothing
    nodes = tuple(NodeReport(name, not_checked=f"it was not probed: {why}") for name, why in nothing.unprobed.items())
    return plan, Report((), nodes=nodes, waiting=nothing.waiting)
