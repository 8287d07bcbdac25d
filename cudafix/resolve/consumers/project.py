"""The user's own project: the rules of its kind of build, and what its files add to them."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.finding import Finding, Objection
from cudafix.model.project import Project
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release, short
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers.nvcc import NvccConsumer
from cudafix.resolve.consumers.torch_ext import TorchExtensions
from cudafix.resolve.context import Context
from cudafix.resolve.project import steering
from cudafix.resolve.project.needs import cuda_of_pin, forced_standard
from cudafix.resolve.records import Selection
from cudafix.resolve.script.draft import Draft


class _ProjectRules(Consumer):
    """Its faults need the picked set, so the findings ask for them by themselves."""

    name = "project"

    def __init__(self, project: Project) -> None:
        self.project = project

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        yield from super().toolkit_objections(context, toolkit)
        cuda, insisting = self.own_cuda(context), self.project.exact_cuda
        if cuda and insisting and release(cuda) != release(toolkit.version):
            reason = f"is not torch's CUDA {short(cuda)}, on which {insisting} insists"
            yield Objection("torch-cuda", "torch-nvcc-minor-mismatch", reason)
        standard = forced_standard(context, toolkit)
        if standard and toolkit.standards and standard not in toolkit.standards:
            yield Objection("cxx-standard", "toolkit-lacks-cxx-standard", f"has no C++{standard}")

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        draft.settings += (
            *steering.switches(context, self.project),
            *steering.arch_lists(context, self.project, selection.archs),
            *steering.cmake_arguments(context, self.project, selection.archs),
            *steering.make_overrides(context, self.project, draft.cuda_home),
            *steering.no_isolation(context, self.project),
        )

    def diagnose(self, context: Context) -> Iterator[Finding]:
        return iter(())


class _PlainProject(_ProjectRules, NvccConsumer):
    pass


class _TorchProject(_ProjectRules, TorchExtensions):
    pass


class _PinnedProject(_PlainProject):
    """A project whose torch is yet to be installed, so that its pin must speak for it."""

    libraries = TorchExtensions.libraries
    usual_libraries = TorchExtensions.usual_libraries

    def own_cuda(self, context: Context) -> str | None:
        pin = self.project.torch
        return cuda_of_pin(pin) if pin else None

    def requirements(self, context: Context) -> tuple[str, ...]:
        pin, cuda = self.project.torch, self.own_cuda(context)
        if not (pin and cuda):
            return ()
        return (f"The torch of {pin.where} is built with CUDA {cuda}, so nvcc must be {major(cuda)}.x.",)

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if (cuda := self.own_cuda(context)) and major(cuda) != major(toolkit.version):
            reason = f"has the wrong major for the project's torch, which is built with CUDA {cuda}"
            yield Objection("torch-cuda", "torch-nvcc-major-mismatch", reason)
        yield from super().toolkit_objections(context, toolkit)


def project_consumers(context: Context, project: Project) -> tuple[Consumer, Consumer]:
    """The project's own consumer, and the one for its kind of build, which holds the variables and the check."""
    serves_its_own = context.python is not None and context.python.executable == project.python
    goes_by_pin = not context.torch or (project.pixi_manifest and not serves_its_own)
    if project.torch and goes_by_pin and not context.request.adjustments.for_install:
        return _PinnedProject(project), NvccConsumer()
    if project.builds_with_torch or (project.torch and project.pixi_manifest):
        return _TorchProject(project), TorchExtensions()
    return _PlainProject(project), NvccConsumer()
