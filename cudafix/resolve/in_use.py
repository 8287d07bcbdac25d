"""Judge the toolkit, compiler and architectures that the environment uses now, by the search's own rules."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cudafix.model import variables
from cudafix.model.arch import Arch
from cudafix.model.finding import Finding, Severity, fault
from cudafix.model.fix import Fix
from cudafix.model.toolchain import Nvcc, Toolkit
from cudafix.model.versions import short
from cudafix.resolve.choose.search import compiler_objections, toolkit_objections
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import list_objection
from cudafix.resolve.rules.toolchain import driver_shortfall

_KEPT = Fix.by_user("Do not pass it to -ccbin. The script gives nvcc another, and keeps this where it can.")


def home_faults(context: Context, name: str, severity: Severity) -> Iterator[Finding]:
    """A variable that should name a toolkit's folder and does not."""
    home = context.env.get(name)
    if not home or context.toolkit_at(home):
        return
    if ":" in home or not os.path.isabs(home):
        yield fault("cuda-home-malformed", f"{name}={home} is not one absolute folder.", severity)
    else:
        nvcc = context.nvcc_at(f"{home}/bin/nvcc")
        what = "has no bin/nvcc" if context.host.has(os.path.normpath(home)) else "does not exist"
        what = f"has an nvcc that cannot be used: {nvcc.detail}" if nvcc else what
        yield fault("cuda-home-stale", f"{name}={home} {what}.", severity)


def nvcc_faults(context: Context, consumer: Consumer, nvcc: Nvcc) -> Iterator[Finding]:
    """The faults of an nvcc that the environment leads to, and of its toolkit."""
    toolkit = context.toolkit_of(nvcc)
    if toolkit is None:
        yield fault("toolkit-incomplete", f"{nvcc.path} cannot be used: {nvcc.detail}.")
        return
    if nvcc.kind == "link":
        message = f"{nvcc.path} is a bare link to nvcc, which then does not find its own headers."
        yield fault("toolkit-headers-missing", message)
    for objection in toolkit_objections(context, [consumer], toolkit):
        yield fault(objection.cause, f"CUDA {short(toolkit.version)} at {toolkit.root} {objection.reason}.")


def compiler_faults(
    context: Context,
    consumers: Sequence[Consumer],
    toolkit: Toolkit | None,
    named: tuple[str, str],
    severity: Severity = "error",
) -> Iterator[Finding]:
    """The faults of a compiler that the environment names. `named` is the value, and who gives it."""
    value, source = named
    if not value:
        yield fault("host-compiler-missing", f"{source} gives an empty name for the compiler, and builds run that.")
        return
    subject = f"{source}={value}" if source in context.env else f"{value} ({source})"
    if source in variables.CUDA_FLAG_VARIABLES:
        subject = f"{value} (-ccbin in {source})"
    compiler = context.compiler_named(value)
    for launcher in variables.split_compiler(value)[0][:1]:
        if reason := context.host.unusable.get(launcher):
            yield fault("host-compiler-missing", f"{subject} starts with {launcher}, which {reason}.")
    if context.compiler_path(value) is None:
        yield fault("host-compiler-missing", f"{subject} does not exist.")
    elif compiler is None:
        unknown = fault("host-compiler-unknown", f"{subject} is neither gcc nor clang.", "warning")
        yield unknown if severity == "error" else unknown.with_fix(_KEPT)
    else:
        for objection in compiler_objections(context, consumers, toolkit, compiler):
            finding = fault(objection.cause, f"{subject}, {compiler.label}, {objection.reason}.", severity)
            yield finding.with_fix(_KEPT) if severity != "error" and _is_fixed(context, value) else finding
        if toolkit and toolkit.layout == "debian" and compiler.own_sysroot:
            message = f"{subject} does not read /usr/include, where Debian's toolkit keeps its headers."
            yield fault("toolkit-compiler-layout-clash", message, severity)


def _is_fixed(context: Context, value: str) -> bool:
    """Whether a value of CC is a wrapper that cannot be pointed at another compiler."""
    wrapper = context.wrapper_at(context.compiler_path(value))
    return wrapper is not None and not (wrapper.steered_by or wrapper.launcher)


def arch_faults(context: Context, subject: str, archs: Sequence[Arch], toolkit: Toolkit | None) -> Iterator[Finding]:
    """The fault of a list of architectures that gives the target nothing to run. `subject` says whose list."""
    if toolkit and (toolkit.forces_archs or driver_shortfall(context, toolkit.version)):
        return
    if objection := list_objection(archs, toolkit, context):
        yield fault(objection.cause, f"{subject} {objection.reason}.")
