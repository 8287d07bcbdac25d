"""What Slurm said of a cluster, and a dated snapshot of each kind of node: the user's own, and the site's."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from functools import cached_property

from cudafix.model.cluster import NodeKind
from cudafix.model.errors import CudafixError
from cudafix.model.host import Host
from cudafix.model.json_records import to_json
from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import NODES
from cudafix.system.files import names_in


@record
class NodeSnapshot:
    taken: float
    """Seconds since the epoch."""
    sought: tuple[str, ...]
    """The toolkits and compilers that the node was asked about. It says nothing of any other."""
    host: Host


@record
class Publication:
    """What a snapshot of `probe --slurm` holds beside the Host, so that `--host` opens it too."""

    cluster: str
    kind: str
    taken: float
    sought: tuple[str, ...]
    layout: tuple[NodeKind, ...]

    def text(self, host: Host) -> str:
        return json.dumps({**host.to_json(), "slurm": to_json(self)}, indent=1) + "\n"


@record
class _Published:
    slurm: Publication


@record
class _Layout:
    kinds: tuple[NodeKind, ...]


@record
class NodeStore:
    """One file for each thing, so that runs for different partitions never overwrite one another."""

    home: str
    cluster: str
    site_folders: tuple[str, ...] = ()

    def snapshot(self, kinds: Sequence[NodeKind]) -> NodeSnapshot | None:
        """The user's newest snapshot of any of these kinds."""
        found = (stored.load(NodeSnapshot, self._path(kind)) for kind in kinds)
        return max(filter(None, found), key=lambda snapshot: snapshot.taken, default=None)

    def site_snapshot(self, kinds: Sequence[NodeKind]) -> NodeSnapshot | None:
        """The site's newest snapshot of any of these kinds."""
        wanted = {(kind.name, kind.gres) for kind in kinds}
        for path, about in self._publications:
            is_wanted = any((kind.name, kind.gres) in wanted for kind in about.layout if kind.name == about.kind)
            if is_wanted and (host := stored.load(Host, path)):
                return NodeSnapshot(about.taken, about.sought, host)
        return None

    @property
    def has_site_snapshots(self) -> bool:
        return bool(self._publications)

    def keep_snapshot(self, kind: NodeKind, snapshot: NodeSnapshot) -> None:
        self._keep(kind, snapshot)

    def forget_snapshots(self, kinds: Sequence[NodeKind]) -> None:
        for kind in kinds:
            with contextlib.suppress(OSError):
                stored.discard(self._path(kind))

    def kinds(self) -> tuple[NodeKind, ...]:
        """The kinds of each partition when Slurm last answered this user, or else the site's admin."""
        if layout := stored.load(_Layout, self._path(None)):
            return layout.kinds
        return self._publications[0][1].layout if self._publications else ()

    def keep_kinds(self, kinds: tuple[NodeKind, ...]) -> None:
        self._keep(None, _Layout(kinds))

    @cached_property
    def _publications(self) -> list[tuple[str, Publication]]:
        """The site's snapshots of this cluster, newest first."""
        paths = (os.path.join(folder, name) for folder in self.site_folders for name in names_in(folder))
        found = ((path, stored.load(_Published, path)) for path in paths if path.endswith(".json"))
        own = [(path, file.slurm) for path, file in found if file and file.slurm.cluster == self.cluster]
        return sorted(own, key=lambda pair: pair[1].taken, reverse=True)

    def _keep(self, kind: NodeKind | None, kept: object) -> None:
        """Store a record if that can be done. A read-only home costs the next run a job, and this one nothing."""
        with contextlib.suppress(CudafixError):
            stored.save(self._path(kind), kept)

    def _path(self, kind: NodeKind | None) -> str:
        return stored.record_path(self.home, NODES, [self.cluster, kind and (kind.name, kind.gres)])
