"""Follow torch's extension builder through the environment as it stands."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.data.libraries import headers_of
from cudafix.model import variables
from cudafix.model.arch import Arch
from cudafix.model.finding import Finding, fault
from cudafix.model.fix import Action, Fix
from cudafix.model.python import Torch
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release, short
from cudafix.resolve import in_use
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.archs import parse_torch_list, visible_archs
from cudafix.resolve.rules.lending import missing_headers
from cudafix.resolve.rules.served_python import unseen_python_headers

_LAYOUT_CAUSES = {"conda": "conda-toolkit-layout", "wheel": "wheel-toolkit-layout"}


def extension_faults(context: Context, consumer: Consumer, torch: Torch) -> Iterator[Finding]:
    """What would go wrong if torch built an extension now."""
    home, source = _cuda_home(context)
    nvcc = context.nvcc_at(f"{home}/bin/nvcc")
    toolkit = context.toolkit_of(nvcc)
    if source in context.env and toolkit is None:
        yield from in_use.home_faults(context, source, "error")
    elif nvcc:
        yield from in_use.nvcc_faults(context, consumer, nvcc)
    elif context.host.toolkits:
        yield fault("nvcc-not-on-path", "torch finds no toolkit: CUDA_HOME is unset, and no nvcc is on PATH.")
    if toolkit and torch.cuda and major(toolkit.version) == major(torch.cuda):
        yield from _layout_faults(context, torch, home, toolkit, consumer.libraries)
        if release(toolkit.version) != release(torch.cuda):
            message = f"nvcc is {short(toolkit.version)} and torch's CUDA is {short(torch.cuda)}. That works."
            pinned = Action("flag", ("cudafix", "emit", "--toolkit", short(torch.cuda)), drops=("--toolkit",))
            fix = Fix(f"Only for a project that insists on equal versions: --toolkit {short(torch.cuda)}", pinned)
            yield Finding.of("torch-nvcc-minor-mismatch", "note", message, fix)
    yield from _own_nvcc_faults(context, consumer)
    toolkit = toolkit or context.next_toolkit
    yield from _compiler_faults(context, consumer, toolkit)
    yield from _arch_faults(context, torch, toolkit)
    if context.python and context.python.ninja and context.which("ninja") is None:
        yield fault("ninja-missing", f"ninja is installed as {context.python.ninja}, but is not on PATH.")


def _own_nvcc_faults(context: Context, consumer: Consumer) -> Iterator[Finding]:
    """The faults of the nvcc that PYTORCH_NVCC has torch run in place of the toolkit's, even if it is empty."""
    value = context.env.get("PYTORCH_NVCC")
    # What follows a launcher such as ccache has not been probed.
    if value is None or os.path.basename(value.partition(" ")[0]) in variables.COMPILER_LAUNCHERS:
        return
    path = context.which(variables.nvcc_program(value))
    if path is None:
        yield fault("cuda-home-stale", f"PYTORCH_NVCC={value} names no program, and torch runs it as nvcc.")
    elif nvcc := context.nvcc_at(path):
        yield from in_use.nvcc_faults(context, consumer, nvcc)


def _cuda_home(context: Context) -> tuple[str, str]:
    """The folder that torch takes for the toolkit, and where it gets that from."""
    for name in filter(context.env.get, ("CUDA_HOME", "CUDA_PATH")):
        return context.env[name], name
    if nvcc := context.which("nvcc"):
        return os.path.dirname(os.path.dirname(nvcc)), "the nvcc on PATH"
    return variables.DEFAULT_CUDA_HOME, "torch's default"


def _layout_faults(
    context: Context, torch: Torch, home: str, toolkit: Toolkit, needed: tuple[str, ...]
) -> Iterator[Finding]:
    """The headers and libraries that exist, but not where torch looks for them."""
    host, home = context.host, os.path.normpath(home)
    includes = [f"{home}/include", *variables.include_folders(context.env)]
    patched = torch.finds_conda_targets and context.toolkit_at(context.env.get("CONDA_PREFIX")) == toolkit
    # Headers that are nowhere at all are the toolkit's own fault, and are reported as that.
    wanted = {variables.RUNTIME_HEADER, *headers_of(needed)} - set(missing_headers(context, toolkit, needed))
    unseen = [
        name
        for name in sorted(wanted)
        if not (patched and toolkit.has_header(name)) and not any(host.has(f"{one}/{name}") for one in includes)
    ]
    lib = f"{home}/lib64" if host.has(f"{home}/lib64") else f"{home}/lib"
    libraries = [lib, *variables.link_folders(context.env, host.system.machine)]
    if not any(host.has(f"{folder}/libcudart.so") for folder in libraries):
        unseen.append("libcudart.so")
    if unseen:
        exist = all(name == "libcudart.so" or toolkit.has_header(name) for name in unseen)
        exist = exist or variables.RUNTIME_HEADER in unseen
        cause = _LAYOUT_CAUSES.get(toolkit.layout) if exist else None
        message = f"torch takes {home} for the toolkit, and does not find {', '.join(unseen)} there."
        yield fault(cause or "toolkit-headers-missing", message)


def _compiler_faults(context: Context, consumer: Consumer, toolkit: Toolkit | None) -> Iterator[Finding]:
    cc, cxx = context.env.get("CC"), context.env.get("CXX")
    if cc and context.which(cc) is None and context.compiler_path(cc):
        yield fault("host-compiler-missing", f"CC={cc} is not one program, and torch hands it to nvcc as one.")
    nvccs_own = context.nvcc_host_compiler(toolkit) if toolkit else None
    if for_nvcc := (cc, "CC") if cc is not None else nvccs_own:
        yield from in_use.compiler_faults(context, [consumer], toolkit, for_nvcc)
        if doubt := consumer.reservation(context, toolkit, context.compiler_named(for_nvcc[0])):
            yield fault(doubt.cause, f"{doubt.reason}.", "warning")
    # CXX never meets nvcc, so only torch's own rules apply to it.
    named = (cxx, "CXX") if cxx is not None else ("c++", "torch's default")
    compiler = context.compiler_named(named[0])
    if compiler is None:
        yield from in_use.compiler_faults(context, [consumer], None, named)
        return
    subject = f"{f'CXX={cxx}' if cxx else 'c++'}, {compiler.label},"
    for objection in consumer.compiler_objections(context, toolkit, compiler):
        yield fault(objection.cause, f"{subject} {objection.reason}.")
    loaded = libstdcxx.loaded_by_python(context)
    if loaded and libstdcxx.falls_short(loaded, compiler):
        yield fault("libstdcxx-too-old", f"{subject} {libstdcxx.shortfall(loaded, compiler)}.")
    for name in unseen_python_headers(context, compiler):
        if not any(context.host.has(f"{folder}/{name}") for folder in variables.named_includes(context.env)):
            yield fault("python-headers-missing", f"{subject} does not see {name}, which Python.h needs.")


def _arch_faults(context: Context, torch: Torch, toolkit: Toolkit | None) -> Iterator[Finding]:
    value = context.env.get("TORCH_CUDA_ARCH_LIST", "")
    subject = f"TORCH_CUDA_ARCH_LIST={value}"
    if value and not (value == "native" and torch.accepts_native):
        try:
            archs = list(parse_torch_list(value, torch))
        except ValueError as refused:
            message = f"{subject} has {str(refused)!r}, which torch {torch.version} does not accept."
            yield fault("arch-list-unknown-to-torch", message)
            return
    else:
        subject = "With TORCH_CUDA_ARCH_LIST unset, torch"
        highest = max((Arch.parse(name).sm for name in torch.archs), default=1000)
        archs = [Arch(min(arch.sm, highest)) for arch in visible_archs(context)]
        if not archs:
            yield fault("no-gpu-at-build-time", f"{subject} asks the GPU what to build for, and none is visible.")
            return
        archs[-1] = archs[-1].with_ptx(True)
    yield from in_use.arch_faults(context, subject, archs, toolkit)
