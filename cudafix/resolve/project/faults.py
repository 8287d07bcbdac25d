"""What the project's build would meet in the environment as it stands."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from cudafix.model.finding import Finding, Severity, fault
from cudafix.model.fix import Fix
from cudafix.model.project import Project, TorchPin
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import version
from cudafix.resolve.context import Context
from cudafix.resolve.project import needs, steering
from cudafix.resolve.records import Selection


def project_faults(context: Context, project: Project, selection: Selection) -> Iterator[Finding]:
    """Judged with the toolkit and compiler in use, or else with those that the script would bring."""
    toolkit = context.toolkit_at(context.env.get("CUDA_HOME")) or context.next_toolkit or selection.toolkit
    compiler = context.compiler_named(context.env.get("CC") or "gcc") or selection.compiler
    if toolkit:
        yield from _archs(context, project, toolkit)
    yield from _standard(context, project, toolkit)
    if toolkit and compiler:
        yield from _includes(context, project, toolkit, compiler)
    yield from _steering(context, project, selection)
    yield from _toolkit_paths(context, project)
    yield from _pin(context, project)
    if project.earlier_build and not context.request.adjustments.for_install:
        message = f"pip would reuse what is in {project.earlier_build}, whichever torch and GPU that was built for."
        fix = Fix.command("user", "rm", "-r", project.earlier_build).worded("If either has changed: ")
        yield Finding.of("stale-build-folder", "note", message, fix)


def _archs(context: Context, project: Project, toolkit: Toolkit) -> Iterator[Finding]:
    if not toolkit.forces_archs and (objection := needs.arch_objection(context, project, toolkit)):
        # A list that a variable or CMake's cache can replace is often only a default, or trimmed to the toolkit.
        is_steered = project.uses_cmake or steering.takes_archs(project)
        severity: Severity = "warning" if is_steered else "error"
        message = f"{project.archs[0].where} sets its own architectures, and {objection.reason}."
        yield fault(objection.cause, message, severity)


def _standard(context: Context, project: Project, toolkit: Toolkit | None) -> Iterator[Finding]:
    lowest = needs.lowest_standard(context, project, toolkit)
    if lowest is None or f"-std=c++{lowest[0]}" in context.env.get("CUDAFIX_CXX_FLAGS", ""):
        return
    if passed := needs.too_low(project, lowest[0]):
        own = f"C++{passed.value}" if passed.value else "a C++ standard of its own"
        message = f"{passed.where} passes {own}, and {lowest[1]} needs C++{lowest[0]}."
        yield fault("cxx-standard-too-low", message, "error" if passed.value else "warning")


def _includes(context: Context, project: Project, toolkit: Toolkit, compiler: Compiler) -> Iterator[Finding]:
    forced = context.env.get("NVCC_APPEND_FLAGS", "")
    told = set()
    for missed in sorted(needs.missed_includes(project, toolkit, compiler), key=lambda found: not found.lost.is_sure):
        lost = missed.lost
        if lost.header not in forced and lost.header not in told:
            told.add(lost.header)
            newer = compiler.label if lost.gcc_from else f"CUDA {toolkit.version}"
            message = f"{missed.where} relies on <{lost.header}> without including it, which may fail with {newer}."
            yield fault("source-needs-include-for-newer-toolchain", message, "warning" if lost.is_sure else "note")


def _steering(context: Context, project: Project, selection: Selection) -> Iterator[Finding]:
    sees_a_gpu = context.host.driver.state == "ok"
    for switch in steering.switches(context, project):
        if not (sees_a_gpu and switch.name == "FORCE_CUDA"):
            yield fault("extension-built-without-cuda", f"{switch.name} is not set, and {switch.why}.", "warning")
    for option in project.cmake_switches:
        if option.value not in context.env.get("CMAKE_ARGS", ""):
            finding = fault("extension-built-without-cuda", f"{option.where} leaves {option.value} off.", "warning")
            by_hand = Fix.by_user(f"Give cmake -D{option.value}=ON.")
            yield finding if project.is_python else finding.with_fix(by_hand)
    for listed in steering.arch_lists(context, project, selection.archs):
        if not sees_a_gpu:
            yield fault("no-gpu-at-build-time", f"{listed.name} is not set, and {listed.why}.", "warning")
    if steering.misses_a_gpu(context.host, project) and not context.request.adjustments.for_install:
        message = f"{project.asks_for_gpu} asks torch for a GPU, and may fail or build for the CPU alone without one."
        answered = Fix.command("install", "cudafix", "install", project.root, drops=("--project",))
        yield Finding.of("no-gpu-at-build-time", "warning", message, answered)
    if any(context.env.get(edit.name) != edit.value for edit in steering.no_isolation(context, project)):
        message = "The build imports torch, and pip and uv would run it apart from the installed one."
        yield fault("pip-build-isolation", message, "warning")


def _toolkit_paths(context: Context, project: Project) -> Iterator[Finding]:
    for path in steering.unsteered_paths(context, project):
        if context.toolkit_at(path.root) is None:
            message = f"{path.where} sets {path.variable} to {path.root}{path.part}, where no toolkit was found."
            yield fault("cuda-home-stale", message, "warning")


def _torch_first(context: Context, project: Project, pin: TorchPin) -> Fix:
    """How to get the torch that the build imports."""
    torch = f"torch{pin.versions}"
    if context.python and not context.python.keeper:
        return Fix.command("install", "cudafix", "install", torch, project.root, drops=("--project",))
    by_pip = shlex.join(["pip", "install", torch])
    return Fix.by_user(f"Install it first, in the project's own venv: uv sync --no-install-local, or {by_pip}")


def _pin(context: Context, project: Project) -> Iterator[Finding]:
    pin, torch = project.torch, context.torch
    if pin and project.builds_with_torch and not (torch or project.pixi_manifest):
        message = "The build imports torch, which is not installed yet."
        yield Finding.of("pip-build-isolation", "warning", message, _torch_first(context, project, pin))
    if pin and torch and not pin.admits(version(torch.version).base_version):
        message = f"{pin.where} asks for torch{pin.versions}, and {torch.version} is installed."
        fix = "cudafix install builds against the installed one; pip would replace it."
        yield Finding.of("project-pins-other-torch", "warning", message, Fix.by_user(fix))
