"""Triton and torch.compile. They need no toolkit: a ptxas, libcuda, a C compiler and Python.h."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.data.triton import TritonTraits, triton_traits
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix
from cudafix.model.generated import CACHES
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import triton_libcuda, triton_ptxas
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.archs import sm_names
from cudafix.resolve.rules.served_python import missing_python_headers, not_installed, package_version
from cudafix.resolve.script.draft import Draft

_OLDEST_GPU = 70
_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


def _traits(context: Context) -> TritonTraits:
    # A source checkout has no version on record, and is most likely recent.
    return triton_traits(package_version(context, "triton", "pytorch-triton") or "999")


def _noexec_caches(context: Context) -> dict[str, str]:
    found = context.python.noexec_folders if context.python else {}
    wanted = _CACHES if context.torch else _CACHES[:1]
    return {name: found[name] for name in wanted if name in found and context.env.get(name) in (None, "", found[name])}


class Triton(Consumer):
    name = "triton"
    needs_compiler = True
    runs_cc = True
    own_variables = ("TRITON_PTXAS_PATH", "TRITON_LIBCUDA_PATH")
    build_tool = "Triton"
    forbidden_characters = "\n:"

    def obstacles(self, context: Context) -> Iterator[Block]:
        if context.python is None or not self.is_installed(context):
            yield not_installed(context, self.name)
            return
        if too_old := [sm for sm in context.target.sms if sm < _OLDEST_GPU]:
            headline = f"Triton needs sm_{_OLDEST_GPU} or newer, and the target has {sm_names(too_old)}"
            yield Block.of(
                "gpu-too-old-for-framework",
                headline,
                Fix.by_user("run without it (TORCHDYNAMO_DISABLE=1), and name the rest with --for"),
            )
        yield from missing_python_headers(context)
        yield from triton_ptxas.obstacles(context, _traits(context))
        if _noexec_caches(context) and "CUDAFIX_HOME" in context.python.noexec_folders:
            headline = "Triton's cache and cudafix's folder are both mounted noexec"
            yield Block.of(
                "noexec-cache", headline, Fix.by_user("set CUDAFIX_HOME to a folder that programs can run from")
            )

    def compiler_objections(self, context: Context, toolkit: Toolkit | None, compiler: Compiler) -> Iterator[Objection]:
        if compiler.cc is None:
            yield Objection("compiler-pair", "host-compiler-missing", "has no C driver")

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        return triton_ptxas.picks(context, _traits(context))

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        triton_ptxas.configure(context, _traits(context), draft)
        triton_libcuda.configure(context, _traits(context), draft)
        for name, folder in _noexec_caches(context).items():
            draft.assign(f"{folder} is mounted noexec", **{name: f"{context.request.home}/{CACHES}/{name.lower()}"})

    def diagnose(self, context: Context) -> Iterator[Finding]:
        yield from triton_ptxas.faults(context, _traits(context))
        yield from triton_libcuda.faults(context, _traits(context))
        cc = context.env.get("CC")
        if cc is None and not (context.which("gcc") or context.which("clang")):
            yield fault("host-compiler-missing", "Triton finds no C compiler: CC is unset, and no gcc is on PATH.")
        elif cc is not None and not (cc and context.which(cc)):
            what = "does not exist" if cc and not context.compiler_path(cc) else "is not one program, as Triton needs"
            yield fault("host-compiler-missing", f"CC={cc} {what}.")
        for folder in _noexec_caches(context).values():
            yield fault("noexec-cache", f"Compiled kernels go under {folder}, which is mounted noexec.")
