"""Show which jobs wait in the queue, and which run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cudafix.model.cluster import NodeKind
from cudafix.model.reporter import Activity
from cudafix.scheduler.slurm.commands import Ended

Note = Callable[[NodeKind, Ended | None], None]


def following(activity: Activity, kinds: Sequence[NodeKind], note: Note) -> Note:
    """`note`, which is called as each job starts and ends, made to keep the activity up to date as well."""
    states = dict.fromkeys((kind.name for kind in kinds), "queued")

    def show() -> None:
        left = [f"{name} {state}" for name, state in states.items() if state != "ended"]
        activity.advance(len(states) - len(left), len(states), ", ".join(left))

    def noted(kind: NodeKind, ended: Ended | None) -> None:
        states[kind.name] = "ended" if ended else "running"
        show()
        note(kind, ended)

    show()
    return noted
