"""Plan for, and prove on, the nodes of a Slurm cluster."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from cudafix.api.cluster.jobs import ProbeJob, answer_of, as_task
from cudafix.model.cluster import NodeKind, Slurm
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.host import Host
from cudafix.model.request import Node, Request
from cudafix.scheduler.slurm.sinfo import cluster_name, node_kinds
from cudafix.scheduler.slurm.srun import Ended, run_on_nodes
from cudafix.state.memory import installed_prefixes
from cudafix.state.nodes import NodeSnapshot, NodeStore

Tell = Callable[[str], None]
PROBE_MINUTES = 3
_UNUSABLE = {
    "no-device": "the job saw no GPU",
    "no-driver": "it has a GPU but no libcuda",
    "module-not-loaded": "its kernel module is not loaded",
    "library-mismatch": "its driver's libraries and kernel module differ in version",
    "failed": "its driver does not start",
}


def with_nodes(
    request: Request,
    host: Host,
    partitions: Sequence[str],
    env: Mapping[str, str],
    tell: Tell,
    *,
    days: float,
    offline: bool = False,
) -> Request:
    """Add a snapshot of each kind of node, at most `days` old. With `offline`, only those that are kept."""
    assert request.slurm is not None
    store = NodeStore(request.home, cluster_name(env))
    # A job must start at once, and its hundreds of ranks must not each call the controller.
    offline = offline or bool(days and "SLURMD_NODENAME" in env and _has_any(store, partitions))
    kinds, unreachable = _kinds(store, partitions, env, tell, offline)
    sought = _sought(host, request)
    kept = {kind: found for kind in kinds if (found := store.snapshot(kind))}
    if not (offline or unreachable):
        kept = {kind: one for kind, one in kept.items() if _is_current(one, sought, days)}
    # A probe job would wait for the very node that this job holds. One with two kinds of GPU stands for neither.
    if len(own := [kind for kind in kinds if _runs_on(kind, host, env)]) == 1:
        kept.setdefault(own[0], NodeSnapshot(time.time(), (), host))
    reasons = {kind: unreachable or kind.unavailable for kind in kinds if kind not in kept}
    if offline:
        reasons = {kind: reason or "no snapshot of it is kept" for kind, reason in reasons.items()}
    if due := tuple(kind for kind, reason in reasons.items() if reason is None):
        # What earlier runs asked about is asked again, so that two Pythons do not void each other's snapshots.
        earlier = (part for kind in due if (last := store.snapshot(kind)) for part in last.sought)
        answers = _probe(replace(request.slurm, kinds=due), tuple(sorted({*sought, *earlier})), store, env, tell)
        kept |= {kind: answer for kind, answer in answers.items() if not isinstance(answer, str)}
        reasons |= {kind: answer for kind, answer in answers.items() if isinstance(answer, str)}
    # An old snapshot still names the GPU and driver, which the script would otherwise leave out.
    old = {kind: found for kind in reasons if kind not in kept and (found := store.snapshot(kind))}
    kept |= {kind: _with_unasked(found, host) for kind, found in old.items()}
    unprobed = {kind.name: str(reason) for kind, reason in reasons.items() if kind not in kept}
    if not kept:
        hint = "--queue-wait SECONDS waits longer, and --srun-arg passes an account or a QOS."
        raise CudafixError("; ".join(f"{name} was not probed: {why}" for name, why in unprobed.items()), hint)
    probed = tuple(kind for kind in kinds if kind in kept)
    nodes = (Node(kind.name, kept[kind].host, kind.partition, _date(kept[kind].taken)) for kind in probed)
    slurm = replace(request.slurm, kinds=probed)
    outdated = {kind.name: str(reasons[kind]) for kind in old}
    return replace(request, nodes=(*request.nodes, *nodes), unprobed=unprobed, outdated=outdated, slurm=slurm)


def _with_unasked(snapshot: NodeSnapshot, here: Host) -> NodeSnapshot:
    """It is no evidence against the parts that this machine has gained since, so they are taken to be there."""
    there, asked = snapshot.host, snapshot.sought
    toolkits = (one for one in here.toolkits if _part(one.version, one.nvcc) not in asked)
    compilers = (one for one in here.compilers if _part(one.version, one.path) not in asked)
    there = replace(there, toolkits=(*toolkits, *there.toolkits), compilers=(*compilers, *there.compilers))
    return replace(snapshot, host=there)


def _runs_on(kind: NodeKind, host: Host, env: Mapping[str, str]) -> bool:
    """Whether this process is in a job on that kind of node, and sees a working GPU."""
    node = env.get("SLURMD_NODENAME")
    is_there = node and node not in kind.others and env.get("SLURM_JOB_PARTITION") == kind.partition
    return bool(is_there and host.driver.usable_gpus and host.driver.state not in _UNUSABLE)


def _has_any(store: NodeStore, partitions: Sequence[str]) -> bool:
    kinds = [kind for kind in store.kinds() if kind.is_among(partitions)]
    return any(map(store.snapshot, kinds))


def _kinds(
    store: NodeStore, partitions: Sequence[str], env: Mapping[str, str], tell: Tell, offline: bool
) -> tuple[list[NodeKind], str | None]:
    """The kinds that were asked for, and why Slurm cannot be reached if it cannot."""
    kinds, unreachable = store.kinds(), None
    if offline and not kinds:
        raise InputError("no snapshot of this cluster's nodes is kept", "Take them with: cudafix plan --slurm")
    try:
        kinds = kinds if offline else node_kinds(env)
        store.keep_kinds(kinds)
    except CudafixError as error:
        if not _has_any(store, partitions):
            raise
        unreachable = error.message
        tell(f"cudafix: warning: {unreachable}. The snapshots that are kept stand in.")
    known = ", ".join(dict.fromkeys(kind.partition for kind in kinds if not kind.hidden)) or "none"
    for name in partitions:
        if not any(kind.partition == name for kind in kinds):
            raise InputError(f"--partition {name}: Slurm has no such partition", f"It has: {known}.")
    wanted = [kind for kind in kinds if kind.is_among(partitions)]
    if not wanted:
        raise InputError("Slurm lists no GPU in any partition", f"Name one with --partition: {known}.")
    return wanted, unreachable


def _part(version: str, path: str) -> str:
    """As a snapshot lists what it was asked about. With the version, an upgrade in place is asked about again."""
    return f"{version} {path}"


def _sought(host: Host, request: Request) -> set[str]:
    parts = {(toolkit.version, toolkit.nvcc) for toolkit in host.toolkits if toolkit.view_of is None}
    for one in host.compilers:
        parts |= {(one.version, path) for path in (one.path, *one.needed_programs, *one.needed_libraries)}
    shared = tuple(os.path.join(prefix, "") for prefix in installed_prefixes(request.home))
    return {_part(version, path) for version, path in parts if not path.startswith(shared)}


def _is_current(snapshot: NodeSnapshot, sought: set[str], days: float) -> bool:
    return abs(time.time() - snapshot.taken) < days * 86400 and sought <= set(snapshot.sought)


def _date(seconds: float) -> str | None:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if 0 < seconds < 1e11 else None


def _probe(
    slurm: Slurm, sought: tuple[str, ...], store: NodeStore, env: Mapping[str, str], tell: Tell
) -> dict[NodeKind, NodeSnapshot | str]:
    answers: dict[NodeKind, NodeSnapshot | str] = {}

    def note(kind: NodeKind, ended: Ended | None) -> None:
        if ended is None:
            return
        found = answer_of(Host, ended)
        if isinstance(found, Host) and found.driver.state in _UNUSABLE and (kind.gres or found.driver.has_device):
            found = f"on node {found.system.hostname}, {_UNUSABLE[found.driver.state]}"
            store.forget_snapshot(kind)
        if isinstance(found, str):
            answers[kind] = found
            tell(f"{kind.name}: not probed: {found}")
            return
        answers[kind] = snapshot = NodeSnapshot(time.time(), sought, found)
        store.keep_snapshot(kind, snapshot)
        gpus = ", ".join(dict.fromkeys(gpu.name for gpu in found.driver.gpus))
        tell(f"{kind.name}: " + (f"{gpus}, driver {found.driver.version}" if gpus else "no GPU"))

    tell(f"Probing {', '.join(kind.name for kind in slurm.kinds)} with srun; a job may queue for {slurm.wait} s.")
    job = ProbeJob(tuple(part.partition(" ")[2] for part in sought))
    run_on_nodes(as_task(job, "probe", PROBE_MINUTES), slurm, env, note)
    return answers
