"""Settle which consumers one set can serve, and prove why not for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.model.finding import Block, Objection
from cudafix.model.fix import APPLY_PIXI, PINS, Action, Fix
from cudafix.model.versions import short, version
from cudafix.resolve.choose.library_blocks import library_block
from cudafix.resolve.choose.nodes import with_ways_apart
from cudafix.resolve.choose.obstacles import first_obstacle
from cudafix.resolve.choose.search import (
    best_set,
    candidate_toolkits,
    judge_compiler,
    judge_toolkit,
    passing_toolkits,
    ranked_compilers,
)
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers.library import LibraryConsumer
from cudafix.resolve.consumers.nvcc import NvccConsumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.forward_compat import with_compat_first
from cudafix.resolve.installable.offers import gcc_majors, offers, through_nvidias_channel
from cudafix.resolve.records import Selection

_PROOF_LINES = 6


def choose_set(context: Context, scope: Sequence[Consumer]) -> tuple[Selection, tuple[Block, ...]]:
    """The set that serves the most consumers, taken in order of precedence, and a block for each of the rest."""
    selection, blocks = Selection(), []
    for consumer in scope:
        obstacle = first_obstacle(context, consumer)
        if obstacle is None and (wider := best_set(context, [*selection.consumers, consumer])):
            selection = wider
            continue
        why = with_ways_apart(context, consumer, obstacle or _no_set(context, consumer, selection))
        blocks.append(replace(why, consumer=consumer.name))
    return selection, tuple(with_compat_first(context, scope, _with_one_channel(blocks)))


def _with_one_channel(blocks: Sequence[Block]) -> Sequence[Block]:
    """The blocks with one install for all. A consumer that needs NVIDIA's channel decides the others' toolkit too."""
    named = next((block.remedy for block in blocks if "--channel" in block.remedy.action.own_words), None)
    return [block.with_fix(named) if named and block.action == APPLY_PIXI.action else block for block in blocks]


def _no_set(context: Context, consumer: Consumer, selection: Selection) -> Block:
    if isinstance(consumer, LibraryConsumer):
        # A library needs what plain nvcc needs, and is itself to blame only if that much is there.
        builds = best_set(context, [*selection.consumers, NvccConsumer()])
        if builds and builds.toolkit:
            return library_block(context, consumer, selection, builds.toolkit)
        return _no_set(context, NvccConsumer(), selection)
    if alone := best_set(context, [consumer]):
        others = " and ".join(other.name for other in selection.consumers if other.needs_compiler)
        part = f"CUDA {short(alone.toolkit.version)}" if alone.toolkit else "another compiler"
        headline = f"it needs {part}, which does not suit {others}"
        return Block.of(
            "consumers-conflict",
            headline,
            Fix.command("flag", "cudafix", "emit", "--for", consumer.name, drops=("--for",)),
        )
    passing = passing_toolkits(context, [consumer], candidate_toolkits(context))
    if consumer.needs_toolkit and not passing:
        cause, headline, proof = _no_toolkit(context, consumer)
    else:
        cause, headline, proof = _no_compiler(context, consumer)
    return Block.of(cause, headline, _fix(context, consumer), proof)


def _no_toolkit(context: Context, consumer: Consumer) -> tuple[str, str, tuple[str, ...]]:
    toolkits = sorted(candidate_toolkits(context), key=lambda one: (version(one.version), one.root))
    judged = [(one.root, short(one.version), judge_toolkit(context, [consumer], one)) for one in toolkits]
    rows = _relevant([(path, label, why) for path, label, why in judged if isinstance(why, Objection)])
    broken = [f"{nvcc.path}   {nvcc.detail}" for nvcc in context.host.nvccs if nvcc.toolkit is None]
    proof = (*consumer.requirements(context), *_table(rows), *broken[:_PROOF_LINES])
    if context.request.toolkit and all(why.rule == "pin" for _, _, why in rows):
        return "pin-not-found", f"no installed toolkit is --toolkit {context.request.toolkit}", proof
    if not rows:
        return "nvcc-not-installed", "no CUDA toolkit is installed", proof
    in_use = (why for path, _, why in rows if path in context.toolkits_in_use)
    headline = "the pinned toolkit does not fit" if context.request.toolkit else "no installed toolkit fits"
    return next(in_use, rows[-1][2]).cause, headline, proof


def _no_compiler(context: Context, consumer: Consumer) -> tuple[str, str, tuple[str, ...]]:
    passing = passing_toolkits(context, [consumer], candidate_toolkits(context))
    toolkit = passing[0].toolkit if consumer.needs_toolkit else None
    compilers = ranked_compilers(context, context.host.compilers)
    judged = [(one.path, one.label, judge_compiler(context, [consumer], toolkit, one)) for one in compilers]
    rows = _relevant([(path, label, why) for path, label, why in judged if why])
    if context.request.gcc and all(why.rule == "pin" for _, _, why in rows):
        return "pin-not-found", f"no installed compiler is --gcc {context.request.gcc}", _table(rows)
    if not rows:
        return "host-compiler-missing", "no C++ compiler is installed", ()
    which = "the pinned compiler does not fit" if context.request.gcc else "no installed compiler fits"
    headline = f"{which} CUDA {short(toolkit.version)} at {toolkit.root}" if toolkit else which
    return rows[0][2].cause, headline, _table(rows)


def _relevant(rows: list[tuple[str, str, Objection]]) -> list[tuple[str, str, Objection]]:
    """The rows worth showing: under a pin, only what the pin names, if anything."""
    return [row for row in rows if row[2].rule != "pin"] or rows


def _table(rows: Sequence[tuple[str, str, Objection]]) -> tuple[str, ...]:
    shown = rows[:_PROOF_LINES]
    width = max((len(path) for path, _, _ in shown), default=0)
    lines = [f"{path:{width}}   {label}: {why.reason}" for path, label, why in shown]
    if len(rows) > len(shown):
        lines.append(f"and {len(rows) - len(shown)} more (see --why)")
    return tuple(lines)


def _fix(context: Context, consumer: Consumer) -> Fix:
    request = context.request
    if request.toolkit and (as_pinned := _beyond_conda_forge(context, consumer, drops=())):
        return as_pinned
    unpinned = replace(context, request=replace(request, toolkit=None, gcc=None))
    if (request.toolkit or request.gcc) and (free := best_set(unpinned, [consumer])):
        parts = [f"CUDA {short(free.toolkit.version)}"] if free.toolkit else []
        parts += [free.compiler.label] if free.compiler else []
        return Fix("drop the pin", Action("flag", ("cudafix", "emit"), PINS)).noting(f"{' and '.join(parts)} would do")
    if not consumer.needs_toolkit:
        return APPLY_PIXI.noting("installs a compiler")
    if offered := offers(unpinned, [consumer]):
        return APPLY_PIXI.noting(f"CUDA {offered[0].cuda} and gcc {offered[0].gcc_majors[0]}")
    no_release = "no CUDA release suits all of these GPUs with this driver; plan for each with its own --gpu"
    return (
        _beyond_conda_forge(unpinned, consumer, drops=PINS)
        or _despite_the_ban(unpinned, consumer)
        or Fix.by_user(no_release)
    )


def _despite_the_ban(context: Context, consumer: Consumer) -> Fix | None:
    """The pin of a toolkit that only a ban in the settings keeps from serving."""
    settings = replace(context.request.settings, banned_toolkits=())
    allowed = best_set(replace(context, request=replace(context.request, settings=settings)), [consumer])
    if not (allowed and allowed.toolkit):
        return None
    pin = Fix.command("flag", "cudafix", "emit", "--toolkit", allowed.toolkit.root, drops=("--toolkit",))
    return pin.noting("a pin overrides the ban")


def _beyond_conda_forge(context: Context, consumer: Consumer, drops: tuple[str, ...]) -> Fix | None:
    """The fix where only a toolkit that conda-forge lacks will do, as for CUDA 11. `drops` are the flags it defeats."""
    if not consumer.needs_toolkit or offers(context, [consumer]):
        return None
    for toolkit, _ in passing_toolkits(context, [consumer], candidate_toolkits(context))[:1]:
        majors = gcc_majors(context, [consumer], toolkit)
        remark = majors and f"only the compiler is missing; it installs gcc {majors[0]}"
        return Fix.command("pixi", *APPLY_PIXI.action.argv, drops=drops).noting(remark) if remark else None
    older = offers(context, [consumer], any_source=True)
    if by_channel := through_nvidias_channel(older, drops):
        return by_channel
    if not older:
        return None
    return Fix.by_user(
        f"no conda channel that cudafix knows has nvcc {older[0].cuda}. Run NVIDIA's installer for it with "
        "--silent --toolkit --toolkitpath=DIR, then add --search DIR"
    )
