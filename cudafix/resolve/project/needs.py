"""What a build must be made to do, by the project's files and the user's flags together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.data.builds import build_fact
from cudafix.data.torch_builds import torch_builds
from cudafix.model.arch import Arch
from cudafix.model.finding import Objection
from cudafix.model.project import Mention, Project, TorchPin, Unincluded
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import list_objection


def arch_objection(context: Context, project: Project, toolkit: Toolkit) -> Objection | None:
    """Why the architectures that the project hard-codes would not build, or not run on the target."""
    archs = [Arch.parse(mention.value) for mention in project.archs]
    return list_objection(archs, toolkit, context) if archs else None


def forces_archs(context: Context, toolkit: Toolkit) -> bool:
    """Whether the view's nvcc replaces the architectures that a build asks for."""
    request = context.request
    if request.force_arch or request.adjustments.for_install:
        return True
    return request.project is not None and arch_objection(context, request.project, toolkit) is not None


def with_projects_variants(context: Context, toolkit: Toolkit, archs: Sequence[Arch]) -> tuple[Arch, ...]:
    """These architectures, each as its `a` or `f` variant where the project asks for that, as its code may need it."""
    asked = (
        Arch.parse(mention.value) for mention in (context.request.project.archs if context.request.project else ())
    )
    suffixes = {arch.sm: arch.suffix for arch in asked if arch.suffix and arch.code in toolkit.gpu_codes}
    return tuple(replace(arch, suffix=arch.suffix or suffixes.get(arch.sm, "")) for arch in archs)


def lowest_standard(context: Context, project: Project, toolkit: Toolkit | None) -> tuple[int, str] | None:
    """The lowest C++ standard that the project's headers take, and whose demand that is."""
    demands = []
    if project.builds_with_torch and context.torch:
        demands.append((context.torch.cxx_standard, f"torch {context.torch.version}"))
    if project.uses_cccl and toolkit:
        by_major = build_fact("lowest_cccl_standard")
        known = [standard for cuda, standard in by_major.items() if int(cuda) <= major(toolkit.version)]
        demands += [(standard, f"CUDA {major(toolkit.version)}'s Thrust and CUB") for standard in known[-1:]]
    return max(demands, default=None)


def too_low(project: Project, standard: int) -> Mention | None:
    """The highest standard that the project passes, if that is below this one or cannot be read."""
    highest = max(project.standards, key=lambda mention: _year(mention.value), default=None)
    return highest if highest and _year(highest.value) < _year(str(standard)) else None


def _year(standard: str) -> int:
    return 0 if standard in ("", "98") else int(standard)


def forced_standard(context: Context, toolkit: Toolkit | None) -> int | None:
    request = context.request
    if request.adjustments.std or request.project is None:
        return request.adjustments.std
    lowest = lowest_standard(context, request.project, toolkit)
    return lowest[0] if lowest and too_low(request.project, lowest[0]) else None


def forced_device_standard(context: Context, toolkit: Toolkit) -> int | None:
    """The standard for nvcc. Torch has no say if nvcc never sees it, as a higher one can break other headers."""
    project = context.request.project
    if context.request.adjustments.std or not (project and project.hides_torch_from_nvcc):
        return forced_standard(context, toolkit)
    lowest = lowest_standard(context, replace(project, builds_with_torch=False), toolkit)
    return lowest[0] if lowest and too_low(project, lowest[0]) else None


def missed_includes(project: Project, toolkit: Toolkit, compiler: Compiler) -> Iterator[Unincluded]:
    """The headers that the project takes for granted, and that this pair may no longer pull in."""
    for unincluded in project.unincluded:
        lost = unincluded.lost
        by_gcc = lost.gcc_from and (compiler.libstdcxx_release or compiler.major) >= lost.gcc_from
        if by_gcc or (lost.cuda_from and release(toolkit.version) >= release(lost.cuda_from)):
            yield unincluded


def forced_includes(context: Context, toolkit: Toolkit, compiler: Compiler) -> tuple[str, ...]:
    request = context.request
    missed = missed_includes(request.project, toolkit, compiler) if request.project else ()
    return tuple(dict.fromkeys([*(unincluded.lost.header for unincluded in missed), *request.adjustments.includes]))


def cuda_of_pin(pin: TorchPin) -> str | None:
    """The CUDA release that the pin names, else that of the newest default wheel of torch that meets it."""
    plain = (build for build in reversed(torch_builds("x86_64")) if not build.on_own_index)
    meeting = (build.cuda for build in plain if pin.admits(build.version))
    return pin.cuda or next(meeting, None)
