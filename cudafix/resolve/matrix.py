"""Every toolkit with every compiler on every kind of node, judged by the search's own rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.model.environment import users_own
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.model.request import Request
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import version
from cudafix.resolve.choose.obstacles import first_obstacle
from cudafix.resolve.choose.search import candidate_toolkits, judge_compiler, judge_toolkit
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import in_scope
from cudafix.resolve.context import Context
from cudafix.resolve.records import ArchChoice


@record
class Cell:
    toolkit: str
    """The modules that give it, or else its folder."""
    compiler: str
    node: str
    passes: bool
    reason: str | None = None
    cause: str | None = None


def cells_of(host: Host, request: Request) -> tuple[Cell, ...]:
    """One cell for each toolkit, compiler and node. Pins, and what earlier runs found, do not count."""
    request = replace(request, toolkit=None, gcc=None, outcomes=())
    targets = [replace(request, nodes=(node,)) for node in request.nodes] or [request]
    contexts = [Context.of(host, target, users_own(host.env)) for target in targets]
    toolkits = sorted(candidate_toolkits(contexts[0]), key=lambda toolkit: (version(toolkit.version), toolkit.root))
    compilers = sorted(host.compilers, key=lambda compiler: (compiler.family, version(compiler.version), compiler.path))
    scopes = [(context, in_scope(context)) for context in contexts]
    return tuple(_cell(*scope, toolkit, compiler) for toolkit in toolkits for compiler in compilers for scope in scopes)


def _cell(context: Context, scope: Sequence[Consumer], toolkit: Toolkit, compiler: Compiler) -> Cell:
    names = " ".join(toolkit.modules) or toolkit.root, " ".join(compiler.modules) or compiler.path
    # Pinned, as a clang is otherwise passed over.
    pinned = replace(context, request=replace(context.request, gcc=compiler.path))
    cause, reason = next(_failures(pinned, scope, toolkit, compiler), (None, None))
    node = context.request.nodes[0].name if context.request.nodes else context.target.origin
    return Cell(*names, node, reason is None, reason, cause)


def _failures(
    context: Context, scope: Sequence[Consumer], toolkit: Toolkit, compiler: Compiler
) -> Iterator[tuple[str, str]]:
    """The cause and the reason of each failure, the pair's own first."""
    verdict = judge_toolkit(context, scope, toolkit)
    if not isinstance(verdict, ArchChoice):
        yield verdict.cause, f"CUDA {toolkit.version} {verdict.reason}"
    if objection := judge_compiler(context, scope, toolkit, compiler):
        yield objection.cause, f"{compiler.label} {objection.reason}"
    for consumer in scope:
        if block := first_obstacle(context, consumer):
            yield block.cause, block.headline
