"""Give a plan a snapshot of each kind of node, probing those that have no current one."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cudafix.api.cluster.jobs import ProbeJob, answer_of, as_task
from cudafix.model.cluster import NodeKind, Slurm
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.host import Host
from cudafix.model.reporter import Reporter
from cudafix.model.request import Node, Request
from cudafix.scheduler.slurm.sinfo import cluster_name, node_kinds
from cudafix.scheduler.slurm.srun import Ended, run_on_nodes
from cudafix.state.memory import installed_prefixes
from cudafix.state.nodes import NodeSnapshot, NodeStore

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
    reporter: Reporter,
    *,
    days: float,
    offline: bool = False,
) -> Request:
    """Add a snapshot of each kind of node, at most `days` old. With `offline`, only those that are kept."""
    assert request.slurm is not None
    store = NodeStore(request.home, cluster_name(env))
    # A job must start at once, and its hundreds of ranks must not each call the controller.
    offline = offline or bool(days and "SLURMD_NODENAME" in env and _has_any(store, partitions))
    kinds, unreachable = _kinds(store, partitions, env, reporter, offline)
    sought = _sought(host, request)
    stored = {kind: snapshot for kind in kinds if (snapshot := store.snapshot(kind))}
    current = {
        kind: snapshot
        for kind, snapshot in stored.items()
        if offline or unreachable or _is_current(snapshot, sought, days)
    }
    current = {**_own_node(kinds, host, env), **current}
    obstacles = {kind: _obstacle(kind, unreachable, offline) for kind in kinds if kind not in current}
    due = tuple(kind for kind, obstacle in obstacles.items() if obstacle is None)
    answers: dict[NodeKind, NodeSnapshot | str] = {kind: why for kind, why in obstacles.items() if why}
    if due:
        # What earlier runs asked about is asked again, so that two Pythons do not void each other's snapshots.
        earlier = (part for kind in due if kind in stored for part in stored[kind].sought)
        answers |= _probe(replace(request.slurm, kinds=due), tuple(sorted({*sought, *earlier})), store, env, reporter)
    answers |= current
    return _with_answers(request, {kind: answers[kind] for kind in kinds}, store, host)


def _own_node(kinds: Sequence[NodeKind], host: Host, env: Mapping[str, str]) -> dict[NodeKind, NodeSnapshot]:
    """This machine as the snapshot of its own kind, in a job: a probe would wait for the node that the job holds.

    A node with two types of GPU belongs to two kinds, and stands for neither.
    """
    own = [kind for kind in kinds if _runs_on(kind, host, env)]
    return {own[0]: NodeSnapshot(time.time(), (), host)} if len(own) == 1 else {}


def _obstacle(kind: NodeKind, unreachable: str | None, offline: bool) -> str | None:
    """Why no probe can be sent to this kind of node, or None if one can."""
    return unreachable or kind.unavailable or ("no snapshot of it is kept" if offline else None)


def _with_answers(
    request: Request, answers: Mapping[NodeKind, NodeSnapshot | str], store: NodeStore, here: Host
) -> Request:
    """The request with a node for each kind that has a snapshot, and the reason for each that has no current one."""
    assert request.slurm is not None
    snapshots, unprobed, outdated = {}, {}, {}
    for kind, answer in answers.items():
        if isinstance(answer, NodeSnapshot):
            snapshots[kind] = answer
        elif old := store.snapshot(kind):
            # An old snapshot still names the GPU and driver, which the script would otherwise leave out.
            snapshots[kind], outdated[kind.name] = _with_unasked(old, here), answer
        else:
            unprobed[kind.name] = answer
    if not snapshots:
        hint = "--queue-wait SECONDS waits longer, and --srun-arg passes an account or a QOS."
        raise CudafixError("; ".join(f"{name} was not probed: {why}" for name, why in unprobed.items()), hint)
    nodes = (Node(kind.name, found.host, kind.partition, _date(found.taken)) for kind, found in snapshots.items())
    slurm = replace(request.slurm, kinds=tuple(snapshots))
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


def _runs_on(kind: NodeKind, host: Host, env: Mapping[str, str]) -> bool:
    """Whether this process is in a job on that kind of node, and sees a working GPU."""
    node = env.get("SLURMD_NODENAME")
    is_there = node and node not in kind.others and env.get("SLURM_JOB_PARTITION") == kind.partition
    return bool(is_there and host.driver.usable_gpus and host.driver.state not in _UNUSABLE)


def _has_any(store: NodeStore, partitions: Sequence[str]) -> bool:
    kinds = [kind for kind in store.kinds() if kind.is_among(partitions)]
    return any(map(store.snapshot, kinds))


def _kinds(
    store: NodeStore, partitions: Sequence[str], env: Mapping[str, str], reporter: Reporter, offline: bool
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
        reporter.warn(f"{unreachable}. The snapshots that are kept stand in.")
    known = ", ".join(dict.fromkeys(kind.partition for kind in kinds if not kind.hidden)) or "none"
    for name in partitions:
        if not any(kind.partition == name for kind in kinds):
            raise InputError(f"--partition {name}: Slurm has no such partition", f"It has: {known}.")
    wanted = [kind for kind in kinds if kind.is_among(partitions)]
    if not wanted:
        raise InputError("Slurm lists no GPU in any partition", f"Name one with --partition: {known}.")
    return wanted, unreachable


def _part(version: str, path: str) -> str:
    """A toolkit's or compiler's entry in `NodeSnapshot.sought`. With the version, an upgrade in place counts as new."""
    return f"{version} {path}"


def _sought(host: Host, request: Request) -> set[str]:
    parts = {(toolkit.version, toolkit.nvcc) for toolkit in host.toolkits if toolkit.view_of is None}
    for compiler in host.compilers:
        paths = (compiler.path, *compiler.needed_programs, *compiler.needed_libraries)
        parts |= {(compiler.version, path) for path in paths}
    shared = tuple(os.path.join(prefix, "") for prefix in installed_prefixes(request.home))
    return {_part(version, path) for version, path in parts if not path.startswith(shared)}


def _is_current(snapshot: NodeSnapshot, sought: set[str], days: float) -> bool:
    return abs(time.time() - snapshot.taken) < days * 86400 and sought <= set(snapshot.sought)


def _date(seconds: float) -> str | None:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if 0 < seconds < 1e11 else None


def _probe(
    slurm: Slurm, sought: tuple[str, ...], store: NodeStore, env: Mapping[str, str], reporter: Reporter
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
            reporter.say(f"{kind.name}: not probed: {found}")
            return
        answers[kind] = snapshot = NodeSnapshot(time.time(), sought, found)
        store.keep_snapshot(kind, snapshot)
        gpus = ", ".join(dict.fromkeys(gpu.name for gpu in found.driver.gpus))
        reporter.say(f"{kind.name}: " + (f"{gpus}, driver {found.driver.version}" if gpus else "no GPU"))

    reporter.say(
        f"Probing {', '.join(kind.name for kind in slurm.kinds)} with srun; a job may queue for {slurm.wait} s."
    )
    job = ProbeJob(tuple(part.partition(" ")[2] for part in sought))
    run_on_nodes(as_task(job, "probe", PROBE_MINUTES), slurm, env, note)
    return answers
