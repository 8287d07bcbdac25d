"""The best set that passes every rule, for some consumers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cudafix.model.finding import Objection, Rejection
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release, version
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.records import ArchChoice, Selection
from cudafix.resolve.rules import eligibility, libstdcxx, toolchain as rules
from cudafix.resolve.rules.archs import choose_archs


def candidate_toolkits(context: Context) -> list[Toolkit]:
    """The installed toolkits, less cudafix's own views of them."""
    return [toolkit for toolkit in context.host.toolkits if toolkit.view_of is None]


def judge_toolkit(context: Context, consumers: Sequence[Consumer], toolkit: Toolkit) -> ArchChoice | Objection:
    """The toolkit's architectures if it passes, else the first objection."""
    objection = eligibility.toolkit_eligibility(context, toolkit) or _first(
        toolkit_objections(context, consumers, toolkit)
    )
    return objection or choose_archs(
        context, toolkit, lambda arch: all(consumer.accepts_arch(context, arch) for consumer in consumers)
    )


def judge_compiler(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None, compiler: Compiler
) -> Objection | None:
    """The first objection to this compiler beside that toolkit; None if it passes."""
    return (
        eligibility.compiler_eligibility(context, compiler)
        or _first(compiler_objections(context, consumers, toolkit, compiler))
        or eligibility.past_failure(context, toolkit, compiler)
    )


def toolkit_objections(context: Context, consumers: Sequence[Consumer], toolkit: Toolkit) -> Iterator[Objection]:
    """What the consumers and the rules of CUDA have against a toolkit, whatever is pinned or banned."""
    for consumer in consumers:
        yield from consumer.toolkit_objections(context, toolkit)
    yield from filter(None, (rule(context, toolkit) for rule in rules.TOOLKIT_RULES))


def compiler_objections(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None, compiler: Compiler
) -> Iterator[Objection]:
    """What the rules of CUDA and the consumers have against a compiler, whatever is pinned."""
    if toolkit and any(consumer.builds for consumer in consumers):
        yield from filter(None, (rule(context, compiler) for rule in rules.COMPILER_RULES))
        yield from filter(None, (rule(context, toolkit, compiler) for rule in rules.PAIR_RULES))
    for consumer in consumers:
        yield from consumer.compiler_objections(context, toolkit, compiler)


def reservation(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None, compiler: Compiler | None
) -> Objection | None:
    """The first doubt that a consumer has about a pair that passes."""
    return _first(filter(None, (consumer.reservation(context, toolkit, compiler) for consumer in consumers)))


def _first(objections: Iterable[Objection]) -> Objection | None:
    return next(iter(objections), None)


class Passing(NamedTuple):
    """A toolkit that passes every rule, and what it would build for."""

    toolkit: Toolkit
    choice: ArchChoice


def passing_toolkits(context: Context, consumers: Sequence[Consumer], toolkits: Iterable[Toolkit]) -> list[Passing]:
    """The toolkits that pass every rule, best first, each with its architectures."""
    newest_first = sorted(toolkits, key=lambda one: (version(one.version), one.self_contained, one.root), reverse=True)
    judged = ((toolkit, judge_toolkit(context, consumers, toolkit)) for toolkit in newest_first)
    passing = (Passing(toolkit, choice) for toolkit, choice in judged if isinstance(choice, ArchChoice))
    return sorted(passing, key=lambda one: _toolkit_rank(context, consumers, one.toolkit, one.choice))


class _Rank(NamedTuple):
    """What counts against a toolkit that passes, the weightiest first. The lowest is picked."""

    is_untried: bool
    needs_jit: bool
    place_in_use: int
    place_in_settings: int
    distance_from_frameworks: list[tuple[bool, bool]]
    release_beyond_driver: tuple[int, ...]


def _toolkit_rank(context: Context, consumers: Sequence[Consumer], toolkit: Toolkit, choice: ArchChoice) -> _Rank:
    request, cuda = context.request, context.target.cuda
    in_use = list(context.toolkits_in_use)
    preferred = [eligibility.names_toolkit(context, name, toolkit) for name in request.settings.preferred_toolkits]
    own = list(filter(None, (consumer.own_cuda(context) for consumer in consumers)))
    beyond_driver = cuda is not None and not context.tables.reads_ptx(cuda, toolkit.version)
    return _Rank(
        is_untried=toolkit.root not in {root for root, _ in _first_choices(context)},
        # PTX in place of a cubin is the last resort, unless it is what the user already builds.
        needs_jit=bool(choice.jit_only) and not (choice.kept and toolkit.root in in_use),
        place_in_use=in_use.index(toolkit.root) if toolkit.root in in_use else len(in_use),
        place_in_settings=[*preferred, True].index(True),
        distance_from_frameworks=[
            (major(found) != major(toolkit.version), release(found) != release(toolkit.version)) for found in own
        ],
        # Past the driver, the nearest release leans least on minor-version compatibility.
        release_beyond_driver=release(toolkit.version) if beyond_driver else (),
    )


def _first_choices(context: Context) -> list[tuple[str | None, str | None]]:
    """The toolkit and compiler of each proven set, or else of the set that the request prefers."""
    request = context.request
    proven = [(outcome.toolkit, outcome.compiler) for outcome in request.outcomes if outcome.proven]
    return proven or ([(request.prefer.toolkit, request.prefer.compiler)] if request.prefer else [])


def ranked_compilers(context: Context, compilers: Iterable[Compiler]) -> list[Compiler]:
    """The compilers, best first: those in use, then the system's, and the newest among equals."""
    in_use = list(context.compilers_in_use)
    newest_first = sorted(compilers, key=lambda one: (version(one.version), one.path), reverse=True)
    return sorted(
        newest_first,
        key=lambda compiler: (
            in_use.index(compiler.path) if compiler.path in in_use else len(in_use),
            compiler.origin != "system",
            compiler.path in compiler.wrappers and not compiler.modules,
            libstdcxx.replacement(context, compiler) is not None,
        ),
    )


def best_set(context: Context, consumers: Sequence[Consumer]) -> Selection | None:
    """The best toolkit, compiler and architectures that serve all these consumers; None if none do."""
    served = tuple(consumers)
    needs_compiler = any(consumer.needs_compiler for consumer in consumers)
    compilers = ranked_compilers(context, context.host.compilers if needs_compiler else ())
    toolkits: Sequence[tuple[Toolkit | None, ArchChoice | None]] = [(None, None)]
    if any(consumer.needs_toolkit for consumer in consumers):
        toolkits = passing_toolkits(context, consumers, candidate_toolkits(context))
    for toolkit, choice in toolkits:
        compiler = _best_compiler(context, consumers, toolkit, compilers)
        if compiler or not needs_compiler:
            return Selection(served, toolkit, compiler, choice)
    return None


def _best_compiler(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None, ranked: Sequence[Compiler]
) -> Compiler | None:
    """The first compiler that passes with the toolkit. A proven one leads, and one with a reservation comes last."""
    root = toolkit and toolkit.root
    proven = {compiler for chosen, compiler in _first_choices(context) if chosen == root}
    ordered = sorted(ranked, key=lambda compiler: compiler.path not in proven) if proven else ranked
    first = None
    for compiler in (one for one in ordered if judge_compiler(context, consumers, toolkit, one) is None):
        if compiler.path in proven or not reservation(context, consumers, toolkit, compiler):
            return compiler
        first = first or compiler
    return first


def rejections(context: Context, scope: Sequence[Consumer], selection: Selection) -> tuple[Rejection, ...]:
    """Every candidate that was not picked, and why. With no toolkit picked, all in scope are asked."""
    consumers = selection.consumers if selection.toolkit else scope
    if not any(consumer.needs_toolkit for consumer in consumers):
        return ()
    outranked = Objection("preference", "", "fits, but the pick ranks higher")
    alone = Objection("compiler-range", "", "fits, but no compiler goes with it")
    found = []
    for toolkit in candidate_toolkits(context):
        verdict = judge_toolkit(context, consumers, toolkit)
        if toolkit is not selection.toolkit:
            if isinstance(verdict, ArchChoice):
                partner = _best_compiler(context, consumers, toolkit, context.host.compilers)
                verdict = outranked if partner or not any(one.needs_compiler for one in consumers) else alone
            found.append(Rejection.of("toolkit", toolkit.root, toolkit.version, verdict))
    for nvcc in context.host.nvccs:
        if nvcc.toolkit is None:
            broken = Objection("completeness", "toolkit-incomplete", nvcc.detail)
            found.append(Rejection.of("toolkit", nvcc.path, nvcc.kind, broken))
    for compiler in context.host.compilers:
        if selection.compiler and compiler is not selection.compiler:
            pair = (context, consumers, selection.toolkit, compiler)
            verdict = judge_compiler(*pair) or reservation(*pair) or outranked
            found.append(Rejection.of("compiler", compiler.path, compiler.label, verdict))
    return tuple(sorted(found, key=lambda rejection: (rejection.part != "toolkit", rejection.candidate)))
