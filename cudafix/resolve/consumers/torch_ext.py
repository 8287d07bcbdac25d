"""Building PyTorch extensions, by `load` or through setup.py."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from cudafix.data import fact
from cudafix.model import variables
from cudafix.model.arch import Arch
from cudafix.model.environment import Prepend
from cudafix.model.finding import Block, Finding, Objection
from cudafix.model.fix import APPLY_PIXI
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release, short
from cudafix.resolve.consumer import NOT_IN_A_FLAG, Consumer
from cudafix.resolve.consumers.torch import TorchConsumer
from cudafix.resolve.consumers.torch_ext_faults import extension_faults
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.archs import torch_accepts
from cudafix.resolve.rules.lending import header_listings, missing_headers
from cudafix.resolve.rules.served_python import missing_python_headers, pip_install
from cudafix.resolve.script.draft import Draft

_USUALLY_ON_PATH = ("/usr/bin", "/bin")
_SWITCHED_ON = ("ON", "1", "YES", "TRUE", "Y")


class TorchExtensions(Consumer):
    name = "torch-ext"
    needs_toolkit = True
    needs_compiler = True
    # What ATen/cuda/CUDAContext.h includes.
    libraries = ("cublas", "cusparse", "cusolver")
    # Many extensions include curand_kernel.h, and torch 2.16 does not bring its wheel.
    usual_libraries = ("curand",)
    runs_cc = True
    imports_its_builds = True
    build_tool = "torch's extension builder"
    # It writes paths into ninja's shell commands with no quoting.
    forbidden_characters = NOT_IN_A_FLAG + "&|()<>*?"

    def is_installed(self, context: Context) -> bool:
        return context.torch is not None

    def own_cuda(self, context: Context) -> str | None:
        return TorchConsumer().own_cuda(context)

    def obstacles(self, context: Context) -> Iterator[Block]:
        yield from TorchConsumer().obstacles(context)
        python = context.python
        yield from missing_python_headers(context)
        if python and python.lacks_setuptools:
            headline = "setuptools is not installed, and torch's extension builder imports it"
            yield Block.of("package-dependency-missing", headline, pip_install(context, "setuptools"))
        if python and _ninja(context) is None:
            fix = replace(pip_install(context, "ninja"), alternatives=(APPLY_PIXI.action,))
            yield Block.of("ninja-missing", "ninja is not installed, and torch builds with it", fix)

    def requirements(self, context: Context) -> tuple[str, ...]:
        torch = context.torch
        if not (torch and torch.cuda):
            return ()
        return (
            f"torch {torch.version} was built with CUDA {short(torch.cuda)}, so nvcc must be {major(torch.cuda)}.x.",
        )

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        torch = context.torch
        if not (torch and torch.cuda):
            return
        if major(toolkit.version) != major(torch.cuda):
            reason = f"has the wrong major for torch's CUDA {short(torch.cuda)}"
            yield Objection("torch-cuda", "torch-nvcc-major-mismatch", reason)
            return
        if toolkit.standards and torch.cxx_standard not in toolkit.standards:
            reason = f"has no C++{torch.cxx_standard}, which torch compiles with"
            yield Objection("cxx-standard", "toolkit-lacks-cxx-standard", reason)
        if absent := missing_headers(context, toolkit, self.libraries):
            reason = f"lacks {', '.join(absent)}, which torch's headers include, and no wheel has them"
            yield Objection("completeness", "toolkit-headers-missing", reason)
        if major(toolkit.version) >= 12 and toolkit.has_header("cuda_fp16.h") and not _has_cccl(context, toolkit):
            reason = "lacks the CCCL headers (nv/target), which cuda_fp16.h includes"
            yield Objection("completeness", "toolkit-headers-missing", reason)

    def compiler_objections(self, context: Context, toolkit: Toolkit | None, compiler: Compiler) -> Iterator[Objection]:
        torch, python = context.torch, context.python
        if not (torch and python):
            return
        lowest = fact("lowest_for_standard")[compiler.family].get(str(torch.cxx_standard), 0)
        lowest = max(lowest, torch.min_gcc or 0) if compiler.family == "gcc" else lowest
        if compiler.major < lowest:
            reason = f"is too old: torch {torch.version} needs {compiler.family} {lowest} for C++{torch.cxx_standard}"
            yield Objection("cxx-standard", "gcc-too-old", reason)
        # torch knows clang only by a bare name, so the full path that we export meets the gcc table too.
        highest = torch.gcc_limits.get(short(toolkit.version)) if toolkit else None
        unchecked = context.env.get("TORCH_DONT_CHECK_COMPILER_ABI") in _SWITCHED_ON
        if highest and compiler.major > highest and not unchecked:
            reason = f"is too new for torch's setup.py check, which takes up to {highest} with this CUDA"
            yield Objection("compiler-range", "gcc-too-new", reason)
        if python.own_libstdcxx and libstdcxx.falls_short(python.own_libstdcxx, compiler):
            yield Objection("libstdc++", "libstdcxx-too-old", libstdcxx.shortfall(python.own_libstdcxx, compiler))

    def reservation(self, context: Context, toolkit: Toolkit | None, compiler: Compiler | None) -> Objection | None:
        if not (toolkit and compiler and compiler.family == "gcc" and context.torch and context.torch.old_pybind):
            return None
        bug = fact("pybind_bug")
        if release(toolkit.version) >= release(bug["nvcc_below"]) or compiler.major < bug["gcc_from"]:
            return None
        pair = f"nvcc {short(toolkit.version)} with {compiler.label}"
        reason = f"{pair} cannot parse this torch's pybind11, so a .cu that includes torch/extension.h fails"
        return Objection("compiler-range", "nvcc-gcc-header-bug", reason)

    def accepts_arch(self, context: Context, arch: Arch) -> bool:
        return torch_accepts(context.torch, arch)

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        ninja = _ninja(context)
        if ninja and (os.path.dirname(ninja) not in _USUALLY_ON_PATH or context.which("ninja") is None):
            draft.tools["ninja"] = ninja
        if context.torch and context.torch.finds_conda_targets:
            why = "conda's torch does not look in CUDA_HOME for headers"
            draft.settings.append(Prepend("CPATH", f"{draft.cuda_home}/include", why))
        words = context.env.get("PYTORCH_NVCC", "nvcc").split()
        # `ccache nvcc` finds the picked one on PATH.
        if not (words[-1:] == ["nvcc"] and words[0] in ("nvcc", *variables.COMPILER_LAUNCHERS)):
            draft.assign("torch would run it in place of the toolkit's nvcc", PYTORCH_NVCC=None)

    def diagnose(self, context: Context) -> Iterator[Finding]:
        if context.torch and context.torch.cuda:
            yield from extension_faults(context, self, context.torch)


def _ninja(context: Context) -> str | None:
    return (context.python and context.python.ninja) or context.which("ninja")


def _has_cccl(context: Context, toolkit: Toolkit) -> bool:
    return any("nv" in folder.names or "cccl" in folder.names for folder in header_listings(context, toolkit))
