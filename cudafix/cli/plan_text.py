"""A plan on one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from cudafix.cli import package_text
from cudafix.cli.fix_text import block_lines, has_own_fix, own_findings, way_lines
from cudafix.cli.output import table
from cudafix.cli.verdict_text import next_lines, verdict
from cudafix.cli.wrapping import aside, whole
from cudafix.model.environment import Insert, Prepend, Remove, path_entries
from cudafix.model.finding import Finding
from cudafix.model.plan import Plan, Target
from cudafix.resolve.next_step import NextStep

_WIDEST_NAMES = 26
_NARROW = 80
_BELOW_MESSAGE = " " * len("  warning  ")


def plan_lines(
    plan: Plan, step: NextStep, *, why: bool = False, origin: Sequence[tuple[str, str]] = (), shell: str = "sh"
) -> Iterator[str]:
    """The verdict, what it rests on, and the next step. `origin` has the rows that tell of a replayed snapshot."""
    yield from (verdict(plan), "")
    yield from table([*origin, *_overview(plan)], indent="")
    told_at_the_end = None if why else step
    yield from _section("Findings", list(_findings(plan, told_at_the_end)))
    yield from _section("Picked", [_pick(pick.part, pick.value, pick.reason) for pick in plan.picks])
    # After a step that installs or repairs, the script will be another.
    if why or step.fix.action.kind not in ("pixi", "repair"):
        yield from _section("The script would change", list(_changes(plan)))
    if why:
        yield from _section("Left alone", list(_left_alone(plan)))
        yield from _section("In doubt", package_text.doubt_lines(plan))
        rows = [(one.part, f"{one.candidate}  {one.reason} [{one.rule}]") for one in plan.rejections]
        yield from _section("Rejected", table(rows) or ["  none"])
    yield from block_lines(plan.blocks, told_at_the_end)
    yield from next_lines(step, plan, why=why, shell=shell)


def target_text(target: Target) -> str:
    names = Counter(
        gpu.name if f"sm_{gpu.sm}" == gpu.name else f"{gpu.name} (sm_{gpu.sm or '?'})" for gpu in target.gpus
    )
    gpus = ", ".join(name if count == 1 else f"{count} x {name}" for name, count in names.items())
    return f"{target.driver_text}, {gpus or 'GPU unknown'}; from {target.origin}"


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *lines] if lines else []


def _overview(plan: Plan) -> list[tuple[str, str]]:
    rows = [("Target", target_text(plan.target))]
    nodes = [(one.name, one.hardware, f"probed {one.probed}" if one.probed else "") for one in plan.target.nodes]
    nodes += ((name, "not probed", "") for name in plan.target.not_probed)
    rows += (("" if at else "Nodes", line) for at, line in enumerate(table(nodes, indent="")))
    if python := plan.python:
        torch = python.torch
        with_torch = f", {whole(f'torch {torch.version}')}" if torch else ""
        rows.append(("Python", f"{python.version} at {python.executable}{with_torch}"))
    if plan.packages:
        rows.append(("Packages", package_text.overview(plan)))
    return [*rows, ("For", ", ".join(plan.consumers))]


def _findings(plan: Plan, step: NextStep | None) -> Iterator[str]:
    for finding in own_findings(plan):
        yield f"  {finding.severity:7}  {finding.message} [{finding.id}]"
        if has_own_fix(finding, plan) and not (step and _is_next(finding, step)):
            fix = finding.pasteable_fix
            is_short = len(_BELOW_MESSAGE + fix) <= _NARROW
            yield from (
                [_BELOW_MESSAGE + whole(fix)] if is_short else way_lines(finding.remedy.ways, "Fix", _BELOW_MESSAGE)
            )


def _is_next(finding: Finding, step: NextStep) -> bool:
    return step.covers(finding.fix) or (step.purpose, finding.id) == ("name-target", "target-unknown")


def _pick(part: str, value: str, reason: str) -> str:
    return f"  {part:8}  {value}  {aside(reason)}"


def _changes(plan: Plan) -> Iterator[str]:
    """A row for each change. Variables that get one value share a row, and a search path shows its edits."""
    edits = {name: list(_path_edits(plan, name)) for name in plan.changes}
    by_value: dict[str | None, list[str]] = {}
    for name in (name for name in plan.changes if not edits[name]):
        by_value.setdefault(plan.env[name], []).append(name)
    rows = [(" ".join(names), "unset" if value is None else whole(f"= {value}")) for value, names in by_value.items()]
    rows += ((name, edit) for name, found in edits.items() for edit in found)
    width = max((len(names) for names, _ in rows if len(names) <= _WIDEST_NAMES), default=0)
    for names, change in rows:
        yield from [f"  {names:{width}}  {change}"] if len(names) <= width else [f"  {names}", f"    {change}"]


def _path_edits(plan: Plan, name: str) -> Iterator[str]:
    before = path_entries({name: plan.changes[name] or ""}, name)
    for setting in (setting for setting in (*plan.settings, *plan.target.edits_here) if setting.name == name):
        if isinstance(setting, Prepend):
            yield whole(f"+ {setting.entry}") + (f" {aside('moved to the front')}" if setting.entry in before else "")
        elif isinstance(setting, Insert):
            place = f"ahead of {setting.before}" if setting.before else "at the end"
            yield f"{whole(f'+ {setting.entry}')} {aside(place)}"
        elif isinstance(setting, Remove):
            yield whole(f"- {setting.entry}") + (" (its other libraries stay)" if setting.substitute else "")


def _left_alone(plan: Plan) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in plan.left_unset.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        yield from (f"  {', '.join(names)}", f"    {reason}")
