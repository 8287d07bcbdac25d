"""The rules that hold for every consumer that builds. Each returns its objection, or None."""

from __future__ import annotations

from collections.abc import Callable

from cudafix.data import fact
from cudafix.data.tables import runs_cubins
from cudafix.model.finding import Objection
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major, release, short, version
from cudafix.resolve.context import Context


def driver_shortfall(context: Context, cuda: str) -> str | None:
    """`needs driver 580, this one is 535.183.01`, if the driver cannot run this release's code."""
    target = context.target
    if target.cuda is None or runs_cubins(target.cuda, cuda):
        return None
    lowest = context.tables.lowest_driver(cuda)
    needed = f"driver {lowest}" if lowest else f"a driver for CUDA {major(cuda)}"
    return f"needs {needed}, this one is {target.driver or f'for CUDA {target.cuda}'}"


def completeness(context: Context, toolkit: Toolkit) -> Objection | None:
    # Only a link through nvcc needs the static libraries, so those are for its own rule.
    missing = [part for part in toolkit.missing if not part.endswith(".a")]
    if not missing:
        return None
    cause = "libdevice-not-found" if missing == ["libdevice"] else "toolkit-incomplete"
    if missing[0] in ("cuda_runtime.h", "crt"):
        cause = "toolkit-headers-missing"
    return Objection("completeness", cause, f"lacks {', '.join(missing)}")


def matching_parts(context: Context, toolkit: Toolkit) -> Objection | None:
    parts = toolkit.part_versions
    cicc, ptxas = parts.get("cicc", toolkit.version), parts.get("ptxas", toolkit.version)
    if not context.tables.reads_ptx(ptxas, cicc):
        ptx = context.tables.ptx_label(cicc)
        reason = f"mixes parts: its nvvm {short(cicc)} writes {ptx}, too new for its ptxas {short(ptxas)}"
        return Objection("completeness", "ptx-too-new-for-ptxas", reason)
    for part, found in parts.items():
        # The crt headers call into code that cudafe++ generates, and that changes between minors.
        if major(found) != major(toolkit.version) or (part == "crt" and release(found) > release(toolkit.version)):
            return Objection("completeness", "toolkit-parts-mixed", f"mixes parts: its {part} is {short(found)}")
    return None


def driver(context: Context, toolkit: Toolkit) -> Objection | None:
    shortfall = driver_shortfall(context, toolkit.version)
    return Objection("driver", "driver-too-old", shortfall) if shortfall else None


def compiles_cxx(context: Context, compiler: Compiler) -> Objection | None:
    absent = "has no matching C++ driver" if compiler.cc else "has no matching C driver"
    reason = compiler.problem or (None if compiler.cc and compiler.cxx else absent)
    return Objection("compiler-pair", "host-compiler-missing", reason.removeprefix("it ")) if reason else None


def sysroot_glibc(context: Context, compiler: Compiler) -> Objection | None:
    oldest = context.target.glibc
    if compiler.own_sysroot and compiler.glibc and oldest and version(compiler.glibc) > version(oldest):
        reason = f"builds for glibc {compiler.glibc}, and the target has {oldest}"
        return Objection("glibc", "glibc-too-old-for-compiler", reason)
    return None


def compiler_range(context: Context, toolkit: Toolkit, compiler: Compiler) -> Objection | None:
    highest = toolkit.max_gcc if compiler.family == "gcc" else toolkit.max_clang
    name = f"nvcc {short(toolkit.version)}"
    if highest and compiler.major > highest:
        reason = f"is too new: {name} takes {compiler.family} up to {highest}"
        return Objection("compiler-range", "gcc-too-new", reason)
    headers = compiler.libstdcxx_release
    if compiler.family == "clang" and headers and toolkit.max_gcc and headers > toolkit.max_gcc:
        reason = f"uses the C++ headers of gcc {headers}, and {name} reads them up to {toolkit.max_gcc}"
        return Objection("compiler-range", "gcc-too-new", reason)
    lowest = fact("lowest_gcc").get(str(major(toolkit.version)), max(fact("lowest_gcc").values()))
    if compiler.family == "gcc" and compiler.major < lowest:
        return Objection("compiler-range", "gcc-too-old", f"is too old: {name} needs gcc {lowest}")
    return None


def header_bugs(context: Context, toolkit: Toolkit, compiler: Compiler) -> Objection | None:
    for bug in fact("header_bugs") if compiler.family == "gcc" else ():
        is_affected = version(toolkit.version) < version(bug["nvcc_below"])
        if is_affected and version(compiler.version) >= version(bug["gcc_from"]):
            reason = f"is in range, but nvcc {toolkit.version} {bug['what']}"
            return Objection("compiler-range", "nvcc-gcc-header-bug", reason)
    return None


def glibc_headers(context: Context, toolkit: Toolkit, compiler: Compiler) -> Objection | None:
    for function in toolkit.throwing_math:
        since = fact("glibc_declares").get(function)
        if since and compiler.glibc and version(compiler.glibc) >= version(since):
            reason = f"uses glibc {compiler.glibc}, whose {function} clashes with CUDA {short(toolkit.version)}'s"
            return Objection("glibc", "glibc-too-new-for-toolkit", reason)
    return None


TOOLKIT_RULES: tuple[Callable[[Context, Toolkit], Objection | None], ...] = (completeness, matching_parts, driver)
COMPILER_RULES: tuple[Callable[[Context, Compiler], Objection | None], ...] = (compiles_cxx, sysroot_glibc)
PAIR_RULES: tuple[Callable[[Context, Toolkit, Compiler], Objection | None], ...] = (
    compiler_range,
    header_bugs,
    glibc_headers,
)
