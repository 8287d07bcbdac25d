"""The one table of cause ids, which findings, blocks, checks and explained errors share."""

from __future__ import annotations

from functools import cache

from cudafix.data import load
from cudafix.model.cause import Needs
from cudafix.model.record import record


@record
class CauseRow:
    group: str
    """Its heading in docs/errors.md."""
    why: str
    fix: str
    """The advice that holds on any Linux machine."""
    needs: Needs


@cache
def cause_table() -> dict[str, CauseRow]:
    groups = load("causes")["groups"]
    return {id: CauseRow(group, **row) for group, rows in groups.items() for id, row in rows.items()}
