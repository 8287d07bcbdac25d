"""A recipe put together from its toolkit, its compiler and the variables that pixi sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.model.arch import Arch
from cudafix.model.recipe import Recipe, Requirement
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import short, version
from cudafix.resolve.choose.search import (
    judge_compiler,
    ranked_compilers,
    reservation,
)
from cudafix.resolve.consumer import NOT_IN_A_FLAG, Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.libraries import library_packages
from cudafix.resolve.installable.offers import gcc_majors
from cudafix.resolve.installable.toolkit_packages import is_on_conda_forge, toolkit_requirements
from cudafix.resolve.script.folders import unusable_character

PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_SYSROOTS = ("2.28", "2.17")
_PREFIX = "$CONDA_PREFIX"
_NVCC_FLAGS = "NVCC_PREPEND_FLAGS"


def bare(context: Context, archs: Sequence[Arch]) -> Recipe:
    """A recipe with ninja and the target's architectures, and no toolkit or compiler."""
    known = filter(None, (context.target.glibc, context.host.system.glibc))
    oldest = min(map(version, known), default=version(_SYSROOTS[0]))
    variables = {
        "TORCH_CUDA_ARCH_LIST": ";".join(arch.torch for arch in archs),
        "CUDAARCHS": ";".join(arch.cmake for arch in archs),
    }
    glibc = next((sysroot for sysroot in _SYSROOTS if version(sysroot) <= oldest), _SYSROOTS[-1])
    platform = PLATFORMS[context.host.system.machine]
    return Recipe(platform, glibc, (Requirement("ninja"),), variables if archs else {}, sms=context.target.sms)


def with_toolkit(context: Context, toolkit: Toolkit, archs: Sequence[Arch], consumers: Sequence[Consumer]) -> Recipe:
    """A recipe with this release and the libraries that the consumers need, and no compiler."""
    base, cuda = bare(context, archs), toolkit.version
    libraries, small = library_packages(context, toolkit, consumers)
    libraries += map(Requirement, small)
    requirements = toolkit_requirements(cuda, context.request.toolkit or "", base.platform, libraries)
    machine = context.host.system.machine.replace("aarch64", "sbsa")
    home = f"{_PREFIX}/targets/{machine}-linux" if is_on_conda_forge(cuda) else _PREFIX
    variables = {
        "CUDA_HOME": _PREFIX,
        "CUDA_PATH": _PREFIX,
        "CUDACXX": f"{_PREFIX}/bin/nvcc",
        "CUDA_INC_PATH": f"{home}/include",
        **base.variables,
    }
    if flags := _nvcc_flags(context, cuda, archs):
        variables[_NVCC_FLAGS] = " ".join(flags)
    requirements += base.requirements
    return replace(base, cuda=short(cuda), requirements=tuple(requirements), variables=variables, optional=tuple(small))


def _nvcc_flags(context: Context, cuda: str, archs: Sequence[Arch]) -> list[str]:
    """What a bare nvcc needs under pixi, with no script, to build a program that runs on the target."""
    # NVIDIA's own packages keep in lib what their nvcc looks for in lib64.
    flags = [] if is_on_conda_forge(cuda) else [f"-L{_PREFIX}/lib"]
    # pixi.toml leaves forward compatibility out, so it is the kernel's own driver that counts.
    driver_cuda = context.target.driver and context.tables.cuda_of_driver(context.target.driver)
    if driver_cuda and not context.tables.reads_ptx(driver_cuda, cuda):
        # A later -arch replaces an earlier one, where a later -gencode only adds.
        several = [f"-gencode=arch=compute_{arch.code},code=sm_{arch.code}" for arch in archs]
        flags += [f"-arch=sm_{archs[0].code}"] if len(archs) == 1 else several
    return flags


def with_compilers(context: Context, base: Recipe, consumers: Sequence[Consumer], toolkit: Toolkit) -> list[Recipe]:
    """The recipe with the system's compiler if it fits, then with each of conda's that does."""
    found = []
    if own := _present_compiler(context, consumers, toolkit, may_be_systems=not base.frameworks):
        found.append(replace(base, variables=_with_compiler(base.variables, own.cc or "", own.cxx or "")))
    pin, driver = context.request.gcc or "", f"{_PREFIX}/bin/{context.host.system.machine}-conda-linux-gnu"
    for number in gcc_majors(context, consumers, toolkit):
        gcc = pin if "." in pin else str(number)
        packages = {f"gxx_{base.platform}": gcc, f"sysroot_{base.platform}": base.glibc}
        requirements = (*base.requirements, *(Requirement(name, f"{wanted}.*") for name, wanted in packages.items()))
        variables = _with_compiler(base.variables, f"{driver}-gcc", f"{driver}-g++")
        found.append(replace(base, gcc=gcc, requirements=requirements, variables=variables))
    return found


def _present_compiler(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit, *, may_be_systems: bool
) -> Compiler | None:
    is_pinned = (context.request.gcc or "").startswith("/")
    for compiler in ranked_compilers(context, context.host.compilers):
        is_systems = may_be_systems and compiler.origin in ("system", "toolset")
        is_wanted = is_pinned or (is_systems and not reservation(context, consumers, toolkit, compiler))
        if is_wanted and judge_compiler(context, consumers, toolkit, compiler) is None:
            return compiler
    return None


def _with_compiler(variables: dict[str, str], cc: str, cxx: str) -> dict[str, str]:
    # pixi hands these values to a shell, and nvcc splits its flags at spaces.
    if unusable_character((cc + cxx).replace(_PREFIX, ""), NOT_IN_A_FLAG):
        return variables
    flags = " ".join(filter(None, [f"-ccbin={cxx}", variables.get(_NVCC_FLAGS)]))
    return variables | {"CC": cc, "CXX": cxx, "CUDAHOSTCXX": cxx, _NVCC_FLAGS: flags}
