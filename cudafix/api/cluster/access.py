"""The cluster that a run is aimed at: its kinds of node, their snapshots, and the way to its programs."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cudafix.data.tables import tables_for
from cudafix.model.cluster import NodeKind, Slurm
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.reporter import Reporter
from cudafix.model.request import Request
from cudafix.scheduler.slurm.commands import slurm_environment
from cudafix.scheduler.slurm.kinds import distinct_kinds
from cudafix.scheduler.slurm.sbatch import Queue, open_queue
from cudafix.scheduler.slurm.sinfo import cluster_name, node_kinds
from cudafix.state.nodes import NodeStore

IF_BUSY = "If the nodes are busy, --queue-wait SECONDS waits longer, and apply --submit leaves the jobs queued."
# sinfo tries a dead controller for 9 s, which is not worth it when the site's snapshots can stand in.
_SHORT_WAIT = 4.0


@dataclass
class Cluster:
    request: Request
    slurm: Slurm
    env: Mapping[str, str]
    """The environment for Slurm's programs."""
    store: NodeStore
    layout: tuple[NodeKind, ...]
    """The kinds of each partition: as kept, until `update_layout` is called."""

    @classmethod
    def of(cls, request: Request, env: Mapping[str, str]) -> Cluster:
        assert request.slurm is not None
        aimed = slurm_environment(env, request.slurm)
        # In a job, its own variables name the cluster with no call to the controller.
        store = NodeStore(request.home, cluster_name({**env, **aimed}), request.settings.site_snapshots)
        return cls(request, request.slurm, aimed, store, store.kinds())

    def queue(self) -> contextlib.AbstractContextManager[Queue]:
        return open_queue(self.request.home, self.store.cluster, self.slurm, self.env)

    def update_layout(self, reporter: Reporter) -> str | None:
        """Bring the layout up to date. If Slurm cannot be reached and snapshots can stand in, return why."""
        can_do_without = self.store.has_site_snapshots and self.has_any_snapshot() and not self.slurm.submit
        timeout = _SHORT_WAIT if can_do_without else None
        try:
            self.layout = node_kinds(self.env, tables_for(self.request.settings), timeout)
        except CudafixError as error:
            if not self.has_any_snapshot():
                raise
            reporter.warn(f"{error.message}. The snapshots that are kept stand in.")
            return error.message
        self.store.keep_kinds(self.layout)
        return None

    def kinds(self) -> list[NodeKind]:
        """The kinds that were asked for, each once."""
        known = ", ".join(dict.fromkeys(kind.partition for kind in self.layout if not kind.hidden)) or "none"
        for name in self.slurm.partitions:
            if not any(kind.partition == name for kind in self.layout):
                raise InputError(f"--partition {name}: Slurm has no such partition", f"It has: {known}.")
        if wanted := distinct_kinds(self.layout, self.slurm):
            return wanted
        raise InputError("Slurm lists no GPU in any partition", f"Name one with --partition: {known}.")

    def stand_ins(self, kind: NodeKind) -> Sequence[NodeKind]:
        """The kinds whose snapshot serves for this one, in whatever partition."""
        return [*kind.routes, *(other for other in self.layout if any(map(other.stands_for, kind.routes)))]

    def has_any_snapshot(self) -> bool:
        groups = map(self.stand_ins, distinct_kinds(self.layout, self.slurm))
        return any(self.store.snapshot(group) or self.store.site_snapshot(group) for group in groups)
