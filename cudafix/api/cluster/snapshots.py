"""Give a plan a snapshot of each kind of node, probing those that have no current one."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cudafix.api.cluster.access import IF_BUSY, Cluster
from cudafix.api.cluster.probes import UNUSABLE, Answer, probe_by_queue, probe_now
from cudafix.model.cluster import NodeKind, Waiting
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.host import Host
from cudafix.model.reporter import Reporter
from cudafix.model.request import Node, Request
from cudafix.state.memory import installed_prefixes
from cudafix.state.nodes import NodeSnapshot


class NothingProbed(CudafixError):
    """No kind of node has a snapshot, so there is no target to plan for."""

    def __init__(self, unprobed: dict[str, str], waiting: tuple[Waiting, ...]) -> None:
        super().__init__("; ".join(f"{name} was not probed: {why}" for name, why in unprobed.items()), IF_BUSY)
        self.unprobed, self.waiting = unprobed, waiting


def with_nodes(
    request: Request, host: Host, env: Mapping[str, str], reporter: Reporter, *, refresh: bool, offline: bool
) -> Request:
    """Add a snapshot of each kind of node. With `offline`, only those that are kept."""
    cluster = Cluster.of(request, env)
    if offline and not cluster.layout:
        raise InputError("no snapshot of this cluster's nodes is kept", "Take them with: cudafix plan --slurm")
    # A job must start at once, and its hundreds of ranks must not each call the controller.
    if offline or ("SLURMD_NODENAME" in env and not refresh and cluster.has_any_snapshot()):
        no_jobs: str | None = "no snapshot of it is kept"
    else:
        no_jobs = cluster.update_layout(reporter)
    kinds = cluster.kinds()
    days = 0 if refresh else request.settings.snapshot_days
    current = _current(cluster, kinds, host, None if no_jobs else days)
    answers: dict[NodeKind, Answer] = {**_own_node(kinds, host, env), **current}
    lacking = [kind for kind in kinds if kind not in answers]
    if no_jobs:
        answers |= dict.fromkeys(lacking, no_jobs)
    else:
        answers |= probe_kinds(cluster, lacking, host, reporter)
    return _with_answers(cluster, {kind: answers[kind] for kind in kinds}, host)


def probe_kinds(cluster: Cluster, kinds: Sequence[NodeKind], host: Host, reporter: Reporter) -> dict[NodeKind, Answer]:
    """Ask a node of each kind about this machine's toolkits and compilers."""
    if not kinds:
        return {}
    # What earlier runs asked about is asked again, so that two Pythons do not void each other's snapshots.
    earlier = filter(None, (cluster.store.snapshot(cluster.stand_ins(kind)) for kind in kinds))
    sought = tuple(sorted(_sought(host, cluster.request).union(*(snapshot.sought for snapshot in earlier))))
    if cluster.slurm.submit:
        return probe_by_queue(cluster, kinds, sought, reporter)
    answers: dict[NodeKind, Answer] = {kind: kind.unavailable for kind in kinds if kind.unavailable}
    if due := [kind for kind in kinds if not kind.unavailable]:
        answers |= probe_now(cluster, due, sought, reporter)
    return answers


def _current(cluster: Cluster, kinds: Sequence[NodeKind], here: Host, days: int | None) -> dict[NodeKind, NodeSnapshot]:
    """The snapshots that need no job: the user's that are under `days` old, and the site's. None is any age."""
    sought, current = _sought(here, cluster.request), {}
    for kind in kinds:
        own, sites = _stored(cluster, kind)
        is_young = own and days and abs(time.time() - own.taken) < days * 86400
        if own and (days is None or (is_young and sought <= set(own.sought))):
            current[kind] = own
        elif sites and days != 0:
            current[kind] = _with_unasked(own or sites, here)
    return current


def _stored(cluster: Cluster, kind: NodeKind) -> tuple[NodeSnapshot | None, NodeSnapshot | None]:
    """The user's snapshot of a kind, unless the site has a newer one, and the site's."""
    stand_ins = cluster.stand_ins(kind)
    own, sites = cluster.store.snapshot(stand_ins), cluster.store.site_snapshot(stand_ins)
    is_superseded = own and sites and own.taken < sites.taken
    return (None if is_superseded else own), sites


def own_kind(kinds: Sequence[NodeKind], env: Mapping[str, str]) -> NodeKind | None:
    """The kind of the node that this job is on. A node with two types of GPU stands for neither."""
    node, partition = env.get("SLURMD_NODENAME"), env.get("SLURM_JOB_PARTITION")

    def holds(route: NodeKind) -> bool:
        # The layouts that 0.1 kept list only the nodes of other kinds.
        return node in route.nodes if route.nodes else route.partition == partition and node not in route.others

    own = [kind for kind in kinds if node and any(map(holds, kind.routes))]
    return own[0] if len(own) == 1 else None


def _own_node(kinds: Sequence[NodeKind], host: Host, env: Mapping[str, str]) -> dict[NodeKind, NodeSnapshot]:
    """This machine as the snapshot of its own kind, in a job: a probe would wait for the node that the job holds."""
    kind, has_gpu = own_kind(kinds, env), host.driver.usable_gpus and host.driver.state not in UNUSABLE
    return {kind: NodeSnapshot(time.time(), (), host)} if kind and has_gpu else {}


def _with_answers(cluster: Cluster, answers: Mapping[NodeKind, Answer], here: Host) -> Request:
    """The request with a node for each kind that has a snapshot, and the reason for each that has no current one."""
    snapshots, unprobed, outdated = {}, {}, {}
    for kind, answer in answers.items():
        if isinstance(answer, NodeSnapshot):
            snapshots[kind] = answer
            continue
        reason = answer.text if isinstance(answer, Waiting) else answer
        if old := next(filter(None, _stored(cluster, kind)), None):
            # An old snapshot still names the GPU and driver, which the script would otherwise leave out.
            snapshots[kind], outdated[kind.name] = _with_unasked(old, here), reason
        else:
            unprobed[kind.name] = reason
    waiting = tuple(answer for answer in answers.values() if isinstance(answer, Waiting))
    if not snapshots:
        raise NothingProbed(unprobed, waiting)
    request = cluster.request
    nodes = (Node(kind.name, found.host, kind.partition, _date(found.taken)) for kind, found in snapshots.items())
    slurm = replace(cluster.slurm, kinds=tuple(snapshots), waiting=waiting)
    return replace(request, nodes=(*request.nodes, *nodes), unprobed=unprobed, outdated=outdated, slurm=slurm)


def _with_unasked(snapshot: NodeSnapshot, here: Host) -> NodeSnapshot:
    """The snapshot with the toolkits and compilers that this machine has gained since it was taken.

    The node was not asked about them, so they are taken to be there.
    """
    there, asked = snapshot.host, snapshot.sought
    toolkits = (toolkit for toolkit in here.toolkits if _part(toolkit.version, toolkit.nvcc) not in asked)
    compilers = (compiler for compiler in here.compilers if _part(compiler.version, compiler.path) not in asked)
    there = replace(there, toolkits=(*toolkits, *there.toolkits), compilers=(*compilers, *there.compilers))
    return replace(snapshot, host=there)


def _part(version: str, path: str) -> str:
    """A toolkit's or compiler's entry in `NodeSnapshot.sought`. With the version, an upgrade in place counts as new."""
    return f"{version} {path}"


def _sought(host: Host, request: Request) -> set[str]:
    """The toolkits and compilers of this machine that a node must be asked about."""
    parts = {(toolkit.version, toolkit.nvcc) for toolkit in host.toolkits if toolkit.view_of is None}
    for compiler in host.compilers:
        paths = (compiler.path, *compiler.needed_programs, *compiler.needed_libraries)
        parts |= {(compiler.version, path) for path in paths}
    shared = tuple(os.path.join(prefix, "") for prefix in installed_prefixes(request.home))
    return {_part(version, path) for version, path in parts if not path.startswith(shared)}


def _date(seconds: float) -> str | None:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if 0 < seconds < 1e11 else None
