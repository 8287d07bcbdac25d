"""The kinds of node that Slurm lists. It knows nothing of drivers, so each kind still needs a job."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cudafix.data.tables import Tables
from cudafix.model.cluster import NodeKind
from cudafix.model.record import record
from cudafix.scheduler.slurm.commands import ask_slurm, slurm_program
from cudafix.system import child
from cudafix.system.files import read_or_empty

_FORMAT = "%N|%R|%G|%t|%a|%l|%m|%f"
_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
_DEAD = re.compile(r"down|drain|drng|fail|futr|inval|maint|unk|.*\*")
_POWERED_DOWN = ("~", "%")


@record
class _Row:
    node: str
    partition: str
    gres: str
    state: str
    availability: str
    limit: str
    memory: str
    features: str


def cluster_name(env: Mapping[str, str]) -> str:
    """The cluster's name in lower case, or "". Clusters often share a home folder, and a partition's name."""
    if other := env.get("SLURM_CLUSTERS"):
        return other.lower()
    pattern = re.compile(r"^\s*ClusterName\s*=\s*([^\s#]+)", re.IGNORECASE | re.MULTILINE)
    configs = [env["SLURM_CONF"]] if env.get("SLURM_CONF") else _CONFIGS
    if match := next(filter(None, (pattern.search(read_or_empty(path)) for path in configs)), None):
        return match[1].lower()
    if name := env.get("SLURM_CLUSTER_NAME"):
        return name.lower()
    match = pattern.search(child.run([slurm_program("scontrol", env), "show", "config"], env).stdout)
    return match[1].lower() if match else ""


def node_kinds(env: Mapping[str, str], tables: Tables, timeout: float | None = None) -> tuple[NodeKind, ...]:
    """The kinds of node of each partition."""
    listing = ask_slurm("sinfo", ["--noheader", "--all", "--Node", "--format", _FORMAT], env, timeout)
    shown = ask_slurm("sinfo", ["--noheader", "--format", "%R"], env, timeout).split()
    return tuple(replace(kind, hidden=kind.partition not in shown) for kind in parse_kinds(listing, tables))


def parse_kinds(listing: str, tables: Tables) -> tuple[NodeKind, ...]:
    cells = (line.strip().split("|", 7) for line in listing.splitlines())
    partitions: dict[str, list[_Row]] = {}
    for row in (_Row(*row) for row in cells if len(row) == 8):
        partitions.setdefault(row.partition, []).append(row)
    return tuple(kind for _, rows in sorted(partitions.items()) for kind in _kinds_of(rows, tables))


def _kinds_of(rows: Sequence[_Row], tables: Tables) -> Iterator[NodeKind]:
    groups: dict[tuple[str, str | None], list[_Row]] = {}
    for row in rows:
        for label, gres in _gpus_of(row, tables):
            groups.setdefault((label, gres), []).append(row)
    # Nodes with no GPU count only in a partition that lists none at all.
    groups = {key: members for key, members in groups.items() if key[1]} or groups
    for (label, gres), members in sorted(groups.items()):
        first, names = members[0], {row.node for row in members}
        live = [row for row in members if not _DEAD.match(row.state)]
        asleep = tuple(row.node for row in live if row.state.endswith(_POWERED_DOWN))
        tells_type = gres not in (None, "gpu:1") or any(map(tables.capability_of, filter(None, label.split("+"))))
        yield NodeKind(
            name=f"{first.partition}/{label or 'other'}" if len(groups) > 1 else first.partition,
            partition=first.partition,
            gres=gres,
            others=tuple(row.node for row in rows if row.node not in names) if len(groups) > 1 else (),
            minutes=_minutes(first.limit),
            megabytes=min(int(re.sub(r"\D", "", row.memory) or 0) for row in members),
            unavailable=_unavailable(members),
            gpu=label if tells_type else None,
            nodes=tuple(sorted(names)),
            asleep=asleep,
            must_wake=bool(live) and len(asleep) == len(live),
        )


def _gpus_of(row: _Row, tables: Tables) -> list[tuple[str, str | None]]:
    """A label and a request for each type of GPU. With no type, the node's features tell kinds apart."""
    entries = [entry.split(":") for entry in re.sub(r"\([^)]*\)", "", row.gres).split(",")]
    gpus = [[part for part in entry[1:] if part != "no_consume"] for entry in entries if entry[0] == "gpu"]
    gpus = [parts for parts in gpus if parts[-1:] != ["0"]]
    if types := [parts[0] for parts in gpus if len(parts) > 1]:
        return [(name, f"gpu:{name}:1") for name in dict.fromkeys(types)]
    features = sorted(set(row.features.split(",")) - {"(null)", ""})
    telling = [name for name in features if tables.capability_of(name)] or (features if gpus else [])
    return [("+".join(telling), "gpu:1" if gpus else None)]


def _minutes(limit: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    return max(1, (int(match[1] or 0) * 24 + int(match[2] or 0)) * 60 + int(match[3])) if match else None


def _unavailable(members: Sequence[_Row]) -> str | None:
    if members[0].availability != "up":
        return f"the partition is {members[0].availability}"
    if all(_DEAD.match(row.state) for row in members):
        return f"none of its nodes is up ({', '.join(sorted({row.state for row in members}))})"
    return None
