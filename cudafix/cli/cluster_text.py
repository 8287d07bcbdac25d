"""What admins and help desks are shown: the matrix, and where a snapshot came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from cudafix.cli.output import table
from cudafix.cli.wrapping import whole
from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.resolve.matrix import Cell


def matrix_lines(cells: Sequence[Cell], plan: Plan) -> Iterator[str]:
    """For each toolkit, a row for each compiler and a column for each node; below them, each reason once."""
    yield f"For  {', '.join(plan.consumers)}"
    if not cells:
        yield from ("", "No toolkit, or no compiler, is installed.")
        return
    reasons = list(dict.fromkeys(filter(None, (cell.reason for cell in cells))))
    rows = [[*dict.fromkeys(cell.node for cell in cells), "compiler"]]
    toolkits = []
    for (toolkit, compiler), row in groupby(cells, key=lambda cell: (cell.toolkit, cell.compiler)):
        toolkits.append(toolkit)
        rows.append([*(f"no [{reasons.index(cell.reason) + 1}]" if cell.reason else "yes" for cell in row), compiler])
    head, *lines = map(whole, table(rows))
    for toolkit, group in groupby(zip(toolkits, lines, strict=True), key=itemgetter(0)):
        yield from ("", toolkit, head, *(line for _, line in group))
    notes = [f"[{number}] {reason}." for number, reason in enumerate(reasons, 1)]
    notes += (f"{name} was not probed: {why}." for name, why in plan.target.not_probed.items())
    if notes:
        yield from ("", *notes)


def snapshot_rows(host: Host) -> Iterator[tuple[str, str]]:
    """Which machine and job a replayed snapshot is of."""
    env = host.env
    facts = [env.get("SLURMD_NODENAME") or host.system.hostname or "an unnamed machine"]
    if partition := env.get("SLURM_JOB_PARTITION"):
        facts.append(f"job {env.get('SLURM_JOB_ID', '?')} in partition {partition}")
    yield "Replay", f"{', '.join(facts)}; below, that is this machine"
    if loaded := env.get("LOADEDMODULES"):
        yield "Loaded", loaded.replace(":", " ")
