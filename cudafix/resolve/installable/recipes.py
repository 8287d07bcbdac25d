"""The environments that pixi could install for this host and request, best first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.data import fact
from cudafix.data.frameworks import frameworks_among
from cudafix.data.libraries import LIBRARIES
from cudafix.model.arch import Arch
from cudafix.model.environment import users_own
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.host import Host
from cudafix.model.recipe import Recipe, Requirement
from cudafix.model.request import Request
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release, short, version
from cudafix.resolve.choose.search import (
    candidate_toolkits,
    judge_compiler,
    passing_toolkits,
    ranked_compilers,
    reservation,
)
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import CONSUMERS, in_scope
from cudafix.resolve.consumers.nvcc import NvccConsumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.frameworks import Framework
from cudafix.resolve.installable.offers import gcc_majors, installable_toolkits, offers
from cudafix.resolve.rules.archs import sm_names
from cudafix.resolve.rules.driver import driver_obstacle
from cudafix.resolve.script.folders import unusable_character
from cudafix.resolve.script.view import missing_headers

_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_SYSROOTS = ("2.28", "2.17")
# cuda-nvcc-impl, unlike cuda-nvcc, does not bring a gcc. It has ptxas, nvvm and libdevice.
_NVCC = "cuda-nvcc-impl"
_TOOLKIT = ("cuda-cudart-dev", "cuda-cccl", "cuda-nvrtc")
_PREFIX = "$CONDA_PREFIX"


def recipes(host: Host, request: Request, frameworks: Sequence[Framework] = ()) -> list[Recipe]:
    """With `frameworks`, whole environments; else toolchains for the served Python. Empty if none would help."""
    machines = {host.system.machine, *(node.host.system.machine for node in request.nodes)}
    if len(machines) > 1 or not machines <= set(_PLATFORMS):
        message = f"cannot install for {' and '.join(sorted(machines))}"
        raise InputError(message, f"Run this on a machine of the target's kind: {' or '.join(_PLATFORMS)}.")
    context = Context.of(replace(host, python=None) if frameworks else host, request, users_own(host.env))
    if driver_obstacle(context):
        return []
    return _whole_environments(context, frameworks) if frameworks else list(_toolchains(context))


def _toolchains(context: Context) -> Iterator[Recipe]:
    served = [one for one in in_scope(context) if all(block.is_installable for block in one.obstacles(context))]
    if not served:
        return
    # As in a plan, a consumer that conflicts with those before it puts no constraint on the rest.
    builders: list[Consumer] = [NvccConsumer()]
    for consumer in served:
        wider = [*builders, consumer]
        if consumer.builds or offers(context, wider) or not offers(context, builders):
            builders = wider
    offered = installable_toolkits(context, builders)
    for toolkit, choice in offered:
        base = _with_toolkit(context, toolkit.version, choice.archs, _library_packages(context, toolkit, builders))
        yield from _with_compilers(context, base, builders, toolkit)
    # With no nvcc to offer, as for CUDA 11, one that is there may lack only a compiler or ninja.
    for toolkit, choice in [] if offered else passing_toolkits(context, builders, candidate_toolkits(context))[:1]:
        yield from _with_compilers(context, _bare(context, choice.archs), builders, toolkit)


def _library_packages(context: Context, toolkit: Toolkit, consumers: Sequence[Consumer]) -> list[str]:
    """The conda packages of the consumers' libraries whose headers the wheels cannot lend."""
    bare = replace(toolkit, includes=())
    wanted = dict.fromkeys(name for consumer in consumers for name in (*consumer.libraries, *consumer.usual_libraries))
    unlent = (LIBRARIES[name] for name in wanted if missing_headers(context, bare, [name]))
    return [package for library in unlent for package in library.conda_for(major(toolkit.version))]


def _whole_environments(context: Context, frameworks: Sequence[Framework]) -> list[Recipe]:
    driver_cuda, offered = context.target.cuda, installable_toolkits(context, [NvccConsumer()])
    if any(one.needs_ptx for one in frameworks):
        offered = [
            pair for pair in offered if driver_cuda is None or context.tables.reads_ptx(driver_cuda, pair[0].version)
        ]
    else:
        # A driver runs the cubins of its whole major, and recent frameworks are built only with its last releases.
        offered.sort(key=lambda pair: (not pair[1].jit_only, release(pair[0].version)), reverse=True)
    for highest in filter(None, (one.highest_cuda for one in frameworks)):
        offered = [pair for pair in offered if major(pair[0].version) <= highest]
    if any(one.cuda_build for one in frameworks):
        # A prebuilt framework has no kernels for a GPU that its CUDA release does not know.
        offered = [pair for pair in offered if not pair[1].jit_only]
    served = {name for row in frameworks_among(framework.name for framework in frameworks) for name in row.consumers}
    consumers = [consumer for consumer in CONSUMERS if consumer.name in served]
    found = []
    for toolkit, choice in offered:
        base = _with_toolkit(context, toolkit.version, choice.archs, _library_packages(context, toolkit, consumers))
        named = {one.name: one for framework in frameworks for one in framework.requirements(toolkit.version)}
        requirements = (*{"python": Requirement("python"), **named}.values(), *base.requirements)
        base = replace(base, requirements=requirements, frameworks=tuple(one.name for one in frameworks))
        with_compilers = _with_compilers(context, base, [NvccConsumer()], toolkit)
        # conda's Python brings the newest libstdc++, so the system's sets no limit.
        found += sorted(with_compilers, key=lambda recipe: -major(recipe.gcc or "0"))
    if not found:
        raise _no_whole_environment(context, frameworks)
    return found


def _no_whole_environment(context: Context, frameworks: Sequence[Framework]) -> BlockedError:
    target, first = context.target, fact("first_on_conda_forge")
    pins = {"--toolkit": context.request.toolkit, "--gcc": context.request.gcc}
    wishes = [one.name for one in frameworks]
    wishes += filter(None, (target.driver and f"driver {target.driver}", sm_names(target.sms)))
    driver = context.tables.lowest_driver(first)
    wishes += (f"{flag} {pin}" for flag, pin in pins.items() if pin)
    return BlockedError(
        f"no CUDA release on conda-forge suits all of: {', '.join(wishes)}",
        f"conda-forge has no nvcc before {first}, which needs driver {driver} and sm_50. For an older "
        "one: cudafix plan --for torch names a wheel that runs, and cudafix plan --for nvcc a toolkit.",
    )


def _bare(context: Context, archs: Sequence[Arch]) -> Recipe:
    known = filter(None, (context.target.glibc, context.host.system.glibc))
    oldest = min(map(version, known), default=version(_SYSROOTS[0]))
    variables = {
        "TORCH_CUDA_ARCH_LIST": ";".join(arch.torch for arch in archs),
        "CUDAARCHS": ";".join(arch.cmake for arch in archs),
    }
    glibc = next((one for one in _SYSROOTS if version(one) <= oldest), _SYSROOTS[-1])
    platform = _PLATFORMS[context.host.system.machine]
    return Recipe(platform, glibc, (Requirement("ninja"),), variables, sms=context.target.sms)


def _with_toolkit(context: Context, cuda: str, archs: Sequence[Arch], libraries: Sequence[str]) -> Recipe:
    bare, pin = _bare(context, archs), context.request.toolkit or ""
    requirements = (
        Requirement("cuda-version", f"{short(cuda)}.*"),
        Requirement(_NVCC, f"{pin}.*" if pin.count(".") > 1 else "*"),
        *map(Requirement, (*_TOOLKIT, *libraries)),
        # The stub for -lcuda, which a login node has no driver to give.
        Requirement(f"cuda-driver-dev_{bare.platform}"),
        *bare.requirements,
    )
    machine = context.host.system.machine.replace("aarch64", "sbsa")
    variables = {
        "CUDA_HOME": _PREFIX,
        "CUDA_PATH": _PREFIX,
        "CUDACXX": f"{_PREFIX}/bin/nvcc",
        "CUDA_INC_PATH": f"{_PREFIX}/targets/{machine}-linux/include",
    }
    return replace(bare, cuda=short(cuda), requirements=requirements, variables=variables | bare.variables)


def _with_compilers(context: Context, base: Recipe, consumers: Sequence[Consumer], toolkit: Toolkit) -> list[Recipe]:
    """With the system's compiler if it fits, then with each of conda's that does."""
    found = []
    if own := _present_compiler(context, consumers, toolkit, may_be_systems=not base.frameworks):
        found.append(replace(base, variables=base.variables | _compiler_variables(own.cc or "", own.cxx or "")))
    pin, driver = context.request.gcc or "", f"{_PREFIX}/bin/{context.host.system.machine}-conda-linux-gnu"
    for number in gcc_majors(context, consumers, toolkit):
        gcc = pin if "." in pin else str(number)
        packages = {f"gxx_{base.platform}": gcc, f"sysroot_{base.platform}": base.glibc}
        requirements = (*base.requirements, *(Requirement(name, f"{wanted}.*") for name, wanted in packages.items()))
        variables = base.variables | _compiler_variables(f"{driver}-gcc", f"{driver}-g++")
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


def _compiler_variables(cc: str, cxx: str) -> dict[str, str]:
    # pixi hands these values to a shell, and nvcc splits its flags at spaces.
    if unusable_character((cc + cxx).replace(_PREFIX, ""), Consumer.forbidden_characters + " \t'"):
        return {}
    return {"CC": cc, "CXX": cxx, "CUDAHOSTCXX": cxx, "NVCC_PREPEND_FLAGS": f"-ccbin={cxx}"}
