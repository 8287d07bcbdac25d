"""From the kinds of node of each partition to those that each need a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.model.cluster import NodeKind, Slurm

_LONGEST_JOB_MINUTES = 30


def distinct_kinds(layout: Sequence[NodeKind], slurm: Slurm) -> list[NodeKind]:
    """The kinds that were asked for, each once however many partitions share it, under its best partition."""
    wanted = [_as_reached(kind, layout, slurm) for kind in layout if kind.is_among(slurm.partitions)]
    groups: list[list[NodeKind]] = []
    for kind in sorted(wanted, key=lambda kind: len(kind.nodes)):
        if kind.gpu:
            joined = [group for group in groups if any(member.stands_for(kind) for member in group)]
        else:
            # A partition that holds two others may hold two GPU types, so it does not make them one.
            joined = [group for group in groups if group[0].stands_for(kind)][:1]
        groups = [group for group in groups if group not in joined]
        groups.append([*(member for group in joined for member in group), kind])
    apart = ([_kept_off(kind, group, groups) for kind in group] for group in groups)
    ranked = (sorted(group, key=lambda kind: _rank(kind, slurm)) for group in apart)
    return sorted((replace(best, fallbacks=tuple(rest)) for best, *rest in ranked), key=lambda kind: kind.name)


def open_fallbacks(kind: NodeKind) -> list[NodeKind]:
    return [route for route in kind.fallbacks if not route.unavailable]


def _as_reached(kind: NodeKind, layout: Sequence[NodeKind], slurm: Slurm) -> NodeKind:
    """The kind as this run's jobs would meet it."""
    if kind.must_wake and not (slurm.wake or kind.unavailable):
        kind = replace(kind, unavailable="its nodes are powered down, and --wake would boot one")
    if "partition" in slurm.omitted_for(kind):
        # The site picks the partition, so the job could land on any node that has what it asks for.
        rivals = (other for other in layout if other.gres and kind.gres in (other.gres, "gpu:1"))
        strangers = {name for other in rivals for name in other.nodes} - set(kind.nodes)
        kind = replace(kind, others=tuple(sorted({*kind.others, *strangers})))
    return kind


def _kept_off(kind: NodeKind, own: Sequence[NodeKind], groups: Sequence[Sequence[NodeKind]]) -> NodeKind:
    """A kind of unknown type without the nodes that smaller partitions set apart as another."""
    rivals = (group[0] for group in groups if group is not own and group[0].stands_for(kind))
    theirs = {name for rival in rivals for name in rival.nodes} - set(own[0].nodes)
    nodes = tuple(name for name in kind.nodes if name not in theirs)
    return replace(kind, nodes=nodes, others=tuple(sorted({*kind.others, *theirs}))) if theirs else kind


def _rank(kind: NodeKind, slurm: Slurm) -> tuple[object, ...]:
    """The key that sorts the partitions of one kind, best first."""
    has_own_rule = any(rule.partition and rule.covers(kind) for rule in slurm.rules)
    is_short = kind.minutes is not None and kind.minutes < _LONGEST_JOB_MINUTES
    # With the type known, more nodes mean a shorter wait. Without, fewer mean fewer types to land on.
    size = -len(kind.nodes) if kind.gpu else len(kind.nodes)
    return bool(kind.unavailable), kind.must_wake, not has_own_rule, is_short, bool(kind.others), size, kind.name
