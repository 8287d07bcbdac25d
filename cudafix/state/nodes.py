"""What Slurm said of a cluster, and a dated snapshot of each kind of node."""

from __future__ import annotations

import contextlib

from cudafix.model.cluster import NodeKind
from cudafix.model.errors import CudafixError
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import NODES


@record
class NodeSnapshot:
    taken: float
    """Seconds since the epoch."""
    sought: tuple[str, ...]
    """The toolkits and compilers that the node was asked about. It says nothing of any other."""
    host: Host


@record
class _Layout:
    kinds: tuple[NodeKind, ...]


@record
class NodeStore:
    """One file for each thing, so that runs for different partitions never overwrite one another."""

    home: str
    cluster: str

    def snapshot(self, kind: NodeKind) -> NodeSnapshot | None:
        return stored.load(NodeSnapshot, self._path(kind))

    def keep_snapshot(self, kind: NodeKind, snapshot: NodeSnapshot) -> None:
        self._keep(kind, snapshot)

    def forget_snapshot(self, kind: NodeKind) -> None:
        with contextlib.suppress(OSError):
            stored.discard(self._path(kind))

    def kinds(self) -> tuple[NodeKind, ...]:
        layout = stored.load(_Layout, self._path(None))
        return layout.kinds if layout else ()

    def keep_kinds(self, kinds: tuple[NodeKind, ...]) -> None:
        self._keep(None, _Layout(kinds))

    def _keep(self, kind: NodeKind | None, kept: object) -> None:
        """A home that is read-only costs the next run a job, and this one nothing."""
        with contextlib.suppress(CudafixError):
            stored.save(self._path(kind), kept)

    def _path(self, kind: NodeKind | None) -> str:
        return stored.record_path(self.home, NODES, [self.cluster, kind and (kind.name, kind.gres)])
