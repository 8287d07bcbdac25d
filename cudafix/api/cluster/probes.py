"""Send a probe to each kind of node, and keep what comes back."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from cudafix.api.cluster.access import Cluster
from cudafix.api.cluster.following import following
from cudafix.api.cluster.jobs import PROBE, PROBE_MINUTES, Job, ProbeJob, answer_of, has_answer
from cudafix.model.cluster import NodeKind, Waiting
from cudafix.model.driver import BROKEN_STATES
from cudafix.model.host import Host
from cudafix.model.reporter import Reporter
from cudafix.scheduler.slurm.commands import Ended
from cudafix.scheduler.slurm.srun import run_on_nodes
from cudafix.state.nodes import NodeSnapshot

Answer = NodeSnapshot | Waiting | str
"""A kind's snapshot, the job that will give it, or why there is none."""

UNUSABLE = {"no-device": "the job saw no GPU", **BROKEN_STATES}


def probe_now(
    cluster: Cluster, kinds: Sequence[NodeKind], sought: tuple[str, ...], reporter: Reporter
) -> dict[NodeKind, Answer]:
    """Probe with srun, and wait."""
    answers: dict[NodeKind, Answer] = {}

    def note(kind: NodeKind, ended: Ended | None) -> None:
        if ended:
            answers[kind] = _kept(cluster, kind, ended, sought, reporter)

    names, slurm = ", ".join(kind.name for kind in kinds), replace(cluster.slurm, kinds=tuple(kinds))
    reporter.say(f"Probing {names} with srun; a job may queue for {slurm.wait} s.")
    if asleep := [kind.name for kind in kinds if kind.must_wake]:
        reporter.say(f"Booting a node of {', '.join(asleep)}, which may take minutes.")
    with reporter.activity(unit="jobs", is_logged=False) as activity:
        run_on_nodes(
            Job(probe=ProbeJob(sought)).as_task(PROBE_MINUTES), slurm, cluster.env, following(activity, kinds, note)
        )
    return answers


def probe_by_queue(
    cluster: Cluster, kinds: Sequence[NodeKind], sought: tuple[str, ...], reporter: Reporter
) -> dict[NodeKind, Answer]:
    """Collect the probes that have run, and submit those that were never queued."""
    answers: dict[NodeKind, Answer] = {}
    task = Job(probe=ProbeJob(sought)).as_task(PROBE_MINUTES)
    with cluster.queue() as queue:
        for kind in kinds:
            job = queue.job_for(kind, PROBE)
            ended = queue.look(job, kind, has_answer)
            if ended and not ended.failure:
                asked = Job.parse(queue.input(job)).probe or ProbeJob(())
                answers[kind] = _kept(cluster, kind, ended, asked.sought, reporter)
                if isinstance(answers[kind], str):
                    continue
                queue.discard(job)
                if set(sought) <= set(asked.sought):
                    continue
                # A toolkit or compiler has come since it was submitted.
                ended = None
            if ended is None:
                ended = Ended(failure=kind.unavailable) if kind.unavailable else queue.submit(job, kind, task)
            answers[kind] = ended.waiting or str(ended.failure)
    return answers


def _kept(cluster: Cluster, kind: NodeKind, ended: Ended, sought: tuple[str, ...], reporter: Reporter) -> Answer:
    """Store and return the snapshot in a job's answer, or return why there is none."""
    found = answer_of(Host, ended)
    if isinstance(found, Host) and found.driver.state in UNUSABLE and (kind.gres or found.driver.has_device):
        found = f"on node {found.system.hostname}, {UNUSABLE[found.driver.state]}"
        cluster.store.forget_snapshots(cluster.stand_ins(kind))
    if isinstance(found, str):
        reporter.say(f"{kind.name}: not probed: {found}")
        return found
    snapshot = NodeSnapshot(time.time(), sought, found)
    cluster.store.keep_snapshot(kind, snapshot)
    gpus = ", ".join(dict.fromkeys(gpu.name for gpu in found.driver.gpus))
    reporter.say(f"{kind.name}: " + (f"{gpus}, driver {found.driver.version}" if gpus else "no GPU"))
    return snapshot
