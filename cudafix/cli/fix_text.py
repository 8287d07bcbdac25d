"""Blocks and fixes as lines, with each command on a line of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from cudafix.cli.wrapping import whole
from cudafix.inputs.options import Options
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import Fix, Way, pasteable
from cudafix.model.packages import PACKAGES
from cudafix.model.plan import Plan
from cudafix.resolve.next_step import NextStep, cure_for


def suggested(fix: Fix, options: Options) -> str:
    """A fix's text with this run's flags in its command."""
    return pasteable(fix.text, fix.action.carrying(options.as_flags()))


def command_lines(lead: str, command: str) -> list[str]:
    """What a command is for, and below that the command."""
    return [f"{lead}:", f"  {whole(command)}"]


def own_findings(plan: Plan) -> list[Finding]:
    """The findings that do not merely repeat a block."""
    told = {(block.cause, block.fix) for block in plan.blocks}
    return [finding for finding in plan.findings if (finding.id, finding.fix) not in told]


def has_own_fix(finding: Finding, plan: Plan) -> bool:
    """Whether a finding needs more than the script, and more than the fix of one of the plan's blocks."""
    return not (finding.is_cured_by_script or any(finding.fix == block.fix for block in plan.blocks))


def listed(names: Iterable[str]) -> str:
    """`a`, `a and b`, or `a, b and c`."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def named(consumers: Iterable[str]) -> str:
    return listed("the packages" if name == PACKAGES else name for name in consumers)


def _subject(consumers: Sequence[str]) -> str:
    """`nvcc is`, or `torch and nvcc are`."""
    if list(consumers) == [PACKAGES]:
        return "The packages are"
    return f"{named(consumers)} {'is' if len(consumers) == 1 else 'are'}"


def way_lines(ways: Sequence[Way], heading: str = "", indent: str = "") -> Iterator[str]:
    """Each way's words, and below them its command. The heading opens the first."""
    for at, way in enumerate(ways):
        words = ": ".join(filter(None, ["" if at else heading, way.lead]))
        words = f"{words} ({way.remark})".lstrip() if way.remark else words
        if words:
            yield indent + (f"{words.removesuffix('.')}:" if way.command else words)
        if way.command:
            yield f"{indent}{'  ' if words or heading else ''}{whole(way.command)}"


def block_lines(blocks: Sequence[Block], step: NextStep | None = None) -> Iterator[str]:
    """Each block with its proof, and its fix unless `step` does that. Those with one reason are told together."""
    for _, group in groupby(blocks, key=lambda block: (block.headline, block.proof, block.fix)):
        block, *others = group
        yield from ("", f"{_subject([one.consumer for one in (block, *others)])} blocked: {block.headline}.")
        yield from (f"  {block.pasteable(line)}" for line in block.proof)
        if not (step and step.covers(block.fix)):
            yield from way_lines(block.remedy.ways, _heading(block.remedy), "  ")


def blocked_lines(plan: Plan, options: Options) -> Iterator[str]:
    """The plan's blocks and the one step that cures the most of them, for the commands other than `plan`."""
    if plan.blocks:
        step = cure_for(plan.blocks, plan, options.as_flags())
        yield from (*block_lines(plan.blocks, step), "")
        yield from way_lines(step.fix.ways, _heading(step.fix))


def _heading(fix: Fix) -> str:
    return "Ask an admin" if fix.action.kind == "admin" else "Fix without root"
