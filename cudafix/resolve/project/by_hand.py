"""What the script does to a build, each with the line that does the same without cudafix."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from cudafix.data.libraries import LIBRARIES
from cudafix.model.cause import Cure
from cudafix.model.installation import Adjustment
from cudafix.model.plan import Plan
from cudafix.model.project import Project
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context
from cudafix.resolve.project import needs, steering


def adjustments_of(context: Context, plan: Plan, cure: Cure) -> tuple[Adjustment, ...]:
    """Those that the project's files called for, and those that its failures did."""
    toolkit, compiler = plan.toolkit, plan.compiler
    if not (toolkit and compiler):
        return ()
    project = context.request.project or Project("")
    return (
        *_of_flags(context, project, plan, toolkit, compiler),
        *_of_variables(context, project, plan),
        *_of_the_gpu(context, project, plan),
        *_of_parts(cure, toolkit, compiler),
    )


def _of_flags(
    context: Context, project: Project, plan: Plan, toolkit: Toolkit, compiler: Compiler
) -> Iterator[Adjustment]:
    if (project.archs or context.request.force_arch) and needs.forces_archs(context, toolkit):
        listed, where = ";".join(arch.torch for arch in plan.archs), project.archs[0].where if project.archs else None
        line = f"export {_set('TORCH_CUDA_ARCH_LIST', listed)}  # and take the list out of {where or 'the build files'}"
        yield Adjustment(f"the architectures {listed} in place of its own", line)
    if standard := needs.forced_standard(context, toolkit):
        files = sorted({mention.where for mention in project.standards}) or ["setup.py"]
        yield Adjustment(f"C++{standard}", shlex.join(["sed", "-i", f"s/std=c++[0-9a-z]*/std=c++{standard}/g", *files]))
    for header in needs.forced_includes(context, toolkit, compiler):
        names = ("NVCC_APPEND_FLAGS",) if "/" in header else ("NVCC_APPEND_FLAGS", "CXXFLAGS")
        settings = " ".join(f'{name}="${name} -include {header}"' for name in names)
        yield Adjustment(f"<{header}> in every file", f"export {settings}")


def _of_variables(context: Context, project: Project, plan: Plan) -> Iterator[Adjustment]:
    for edit in (
        *steering.switches(context, project),
        *steering.arch_lists(context, project, plan.archs),
        *steering.cmake_arguments(context, project, plan.archs),
        *steering.make_overrides(context, project, plan.toolkit.root if plan.toolkit else None),
    ):
        yield Adjustment(f"{edit.name}, as {edit.why}", f"export {_set(edit.name, edit.value or '')}")


def _of_the_gpu(context: Context, project: Project, plan: Plan) -> Iterator[Adjustment]:
    if context.request.adjustments.for_install and steering.misses_a_gpu(context.host, project) and plan.archs:
        sm, where = plan.archs[0].sm, project.asks_for_gpu or ""
        edits = f"s/torch.cuda.is_available()/True/g; s/torch.cuda.get_device_capability([^)]*)/{divmod(sm, 10)}/g"
        yield Adjustment(f"the target's GPU as torch's answer to {where}", shlex.join(["sed", "-i", edits, where]))


def _of_parts(cure: Cure, toolkit: Toolkit, compiler: Compiler) -> Iterator[Adjustment]:
    for library in (LIBRARIES[name] for name in cure.libraries):
        packages = [*library.conda_for(major(toolkit.version)), f"cuda-version={short(toolkit.version)}"]
        yield Adjustment(library.label, shlex.join(["conda", "install", "-c", "conda-forge", *packages]))
    if cure.toolkit:
        yield Adjustment(f"CUDA {short(toolkit.version)}", f"export {_set('CUDA_HOME', toolkit.root)}")
    if cure.gcc:
        yield Adjustment(compiler.label, f"export {_set('CC', compiler.cc or '')} {_set('CXX', compiler.cxx or '')}")
    if cure.jobs:
        yield Adjustment(f"at most {cure.jobs} compilers at once", f"export MAX_JOBS={cure.jobs}")


def _set(name: str, value: str) -> str:
    return f"{name}={shlex.quote(value)}"
