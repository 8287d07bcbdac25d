"""The reason for each part of the set, in a few words."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.plan import Pick
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import release
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.eligibility import names_toolkit, outcome_of
from cudafix.resolve.rules.forward_compat import doubt_about_gpus


def picks(context: Context, selection: Selection) -> tuple[Pick, ...]:
    """A pick for each part of the set, however many consumers use it."""
    reasons: dict[tuple[str, str], list[str]] = {}
    for pick in _picks(context, selection) if selection.consumers else ():
        reasons.setdefault((pick.part, pick.value), []).append(pick.reason)
    return tuple(Pick(part, value, "; ".join(why)) for (part, value), why in reasons.items())


def _picks(context: Context, selection: Selection) -> Iterator[Pick]:
    toolkit, compiler = selection.toolkit, selection.compiler
    outcome = outcome_of(context, toolkit, compiler)
    proven = None
    if outcome and outcome.proven:
        proven = "it built under cudafix apply" if outcome.detail == "built" else "proven by cudafix apply"
    if compat := context.target.compat:
        branches = ", ".join(map(str, compat.branches))
        reason = f"forward compatibility: CUDA {compat.cuda} wherever the kernel's driver is {branches}"
        doubt = None if context.target.local else doubt_about_gpus(context.target)
        yield Pick("libcuda", f"{compat.folder}/libcuda.so.1", f"{reason}. {doubt}" if doubt else reason)
    elif context.libcuda:
        yield Pick("libcuda", context.libcuda.path, "cuInit succeeds with it")
    if toolkit:
        reason = proven or _toolkit_reason(context, selection, toolkit)
        yield Pick("toolkit", f"{toolkit.version}  {toolkit.root}", reason + _from(toolkit.modules))
    if compiler:
        reason = proven or _compiler_reason(context, compiler)
        yield Pick("compiler", f"{compiler.label}  {compiler.path}", reason + _from(compiler.modules))
    if choice := selection.arch_choice:
        yield Pick("archs", ";".join(arch.torch for arch in choice.archs), choice.reason)
    for consumer in selection.consumers:
        yield from consumer.picks(context, selection)


def _from(modules: tuple[str, ...]) -> str:
    return f"; from module load {' '.join(modules)}" if modules else ""


def _toolkit_reason(context: Context, selection: Selection, toolkit: Toolkit) -> str:
    cuda = context.target.cuda
    if context.request.toolkit:
        return "pinned"
    if context.request.prefer and context.request.prefer.toolkit == toolkit.root:
        return "installed by cudafix apply"
    if toolkit.root in context.toolkits_in_use:
        return f"in use now, by {context.toolkits_in_use[toolkit.root]}"
    if any(names_toolkit(context, name, toolkit) for name in context.request.settings.preferred_toolkits):
        return "preferred in the settings"
    for consumer in selection.consumers:
        if (own := consumer.own_cuda(context)) and release(own) == release(toolkit.version):
            return f"{consumer.name}'s own CUDA version"
    if cuda is None:
        return "the newest that fits"
    if context.tables.reads_ptx(cuda, toolkit.version):
        return "the newest that fits and is not newer than the driver"
    return "newer than the driver, which runs its cubins"


def _compiler_reason(context: Context, compiler: Compiler) -> str:
    if context.request.gcc:
        return "pinned"
    if compiler.path in context.compilers_in_use:
        return f"in use now, by {context.compilers_in_use[compiler.path]}"
    return "the system's newest that fits" if compiler.origin == "system" else "none of the system's fits"
