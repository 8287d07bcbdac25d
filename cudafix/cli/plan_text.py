"""A plan on one screen."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from cudafix.cli import package_text
from cudafix.cli.output import table
from cudafix.inputs.options import Options
from cudafix.model.environment import Insert, Prepend, Remove, path_entries
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import APPLY_REPAIR, SOURCE_THE_SCRIPT, VERIFY, Fix, pasteable
from cudafix.model.plan import Plan, Target

_WIDEST_NAMES = 44


def plan_lines(plan: Plan, options: Options, *, why: bool = False) -> Iterator[str]:
    yield from table(_overview(plan), indent="")
    yield from _section("Findings", _findings(plan))
    yield from _section("Picked", [_pick(pick.part, pick.value, pick.reason) for pick in plan.picks])
    if plan.ready:
        yield from _section("Changes", table(_changes(plan)) or ["  none"])
        yield from _section("Left alone", [f"  {', '.join(names)}: {reason}" for reason, names in _left(plan)])
    if why:
        yield from _section("In doubt", package_text.doubt_lines(plan))
        rows = [(one.part, one.candidate, f"{one.reason} [{one.rule}]") for one in plan.rejections]
        yield from _section("Rejected", table(rows) or ["  none"])
    yield from block_lines(plan.blocks)
    if plan.repairs:
        yield from ("", f"To make these changes to the packages, with an undo:  {suggested(APPLY_REPAIR, options)}")
    if plan.changes:
        yield from ("", f"Next:  {suggested(SOURCE_THE_SCRIPT, options)}", f"Then:  {suggested(VERIFY, options)}")


def suggested(fix: Fix, options: Options) -> str:
    """A fix's text with this run's flags in its command."""
    return pasteable(fix.text, fix.action.carrying(options.as_flags()))


def has_own_fix(finding: Finding, plan: Plan) -> bool:
    """Whether a finding needs more than the script, and more than the fix of one of the plan's blocks."""
    return not (finding.is_cured_by_script or any(finding.fix == block.fix for block in plan.blocks))


def target_text(target: Target) -> str:
    names = Counter(
        gpu.name if f"sm_{gpu.sm}" == gpu.name else f"{gpu.name} (sm_{gpu.sm or '?'})" for gpu in target.gpus
    )
    gpus = ", ".join(name if count == 1 else f"{count} x {name}" for name, count in names.items())
    return f"{target.driver_text}, {gpus or 'GPU unknown'}; from {target.origin}"


def block_lines(blocks: Sequence[Block]) -> Iterator[str]:
    """Each block with its proof and fix. Consumers that are blocked for one reason are told together."""
    for _, group in groupby(blocks, key=lambda block: (block.headline, block.proof, block.fix)):
        *others, block = group
        subject = f"{block.consumer} is"
        if others:
            subject = f"{', '.join(other.consumer for other in others)} and {block.consumer} are"
        yield from ("", f"{subject} blocked: {block.headline}.")
        yield from (f"  {block.pasteable(line)}" for line in block.proof)
        yield from (
            "",
            f"{'Ask an admin to' if block.needs_admin else 'Fix without root'}:  {block.pasteable(block.fix)}",
        )


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *lines] if lines else []


def _overview(plan: Plan) -> list[tuple[str, str]]:
    rows = [("Target", target_text(plan.target))]
    nodes = [(one.name, one.hardware, f"probed {one.probed}" if one.probed else "") for one in plan.target.nodes]
    nodes += ((name, "not probed", "") for name in plan.target.not_probed)
    rows += (("" if at else "Nodes", line) for at, line in enumerate(table(nodes, indent="")))
    if python := plan.python:
        torch = python.torch
        with_torch = f", torch {torch.version}" if torch else ""
        rows.append(("Python", f"{python.version} at {python.executable}{with_torch}"))
    if plan.packages:
        rows.append(("Packages", package_text.overview(plan)))
    return [*rows, ("For", ", ".join(f"{name} {status}" for name, status in plan.consumers.items()))]


def _findings(plan: Plan) -> list[str]:
    told_below = {(block.cause, block.fix) for block in plan.blocks}
    lines = []
    for finding in (one for one in plan.findings if (one.id, one.fix) not in told_below):
        lines.append(f"  {finding.severity:7}  {finding.message} [{finding.id}]")
        if has_own_fix(finding, plan):
            lines.append(f"           {finding.pasteable_fix}")
    return lines if plan.findings else [f"  {package_text.soundness(plan)}"]


def _pick(part: str, value: str, reason: str) -> str:
    return f"  {part:8}  {value}  ({reason})"


def _changes(plan: Plan) -> list[tuple[str, str]]:
    """A row for each change. Variables that get one value share a row, and a search path shows its edits."""
    edits = {name: list(_path_edits(plan, name)) for name in plan.changes}
    by_value: dict[str | None, list[str]] = {}
    for name in (name for name in plan.changes if not edits[name]):
        by_value.setdefault(plan.env[name], []).append(name)
    rows = [
        (line, "unset" if value is None else f"= {value}")
        for value, names in by_value.items()
        for line in textwrap.wrap(" ".join(names), _WIDEST_NAMES, break_long_words=False)
    ]
    return rows + [(name, edit) for name, found in edits.items() for edit in found]


def _path_edits(plan: Plan, name: str) -> Iterator[str]:
    before = path_entries({name: plan.changes[name] or ""}, name)
    for setting in (setting for setting in (*plan.settings, *plan.target.edits_here) if setting.name == name):
        if isinstance(setting, Prepend):
            yield f"+ {setting.entry}" + (" (moved to the front)" if setting.entry in before else "")
        elif isinstance(setting, Insert):
            yield f"+ {setting.entry} ({f'ahead of {setting.before}' if setting.before else 'at the end'})"
        elif isinstance(setting, Remove):
            yield f"- {setting.entry}" + (" (its other libraries stay)" if setting.substitute else "")


def _left(plan: Plan) -> list[tuple[str, list[str]]]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in plan.left_unset.items():
        by_reason.setdefault(reason, []).append(name)
    return list(by_reason.items())
