"""The nvvm, nvrtc and nvJitLink that each release of Numba loads, and whether they serve the target."""

from __future__ import annotations

from collections.abc import Iterable

from cudafix.data.tables import runs_cubins
from cudafix.model.finding import Objection
from cudafix.model.libraries import Library
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release
from cudafix.resolve.context import Context
from cudafix.resolve.rules import pathfinder, python_parts as parts
from cudafix.resolve.rules.archs import driver_reads_ptx
from cudafix.resolve.rules.lending import library_listings
from cudafix.resolve.rules.served_python import package_version

# The numba-cuda releases that changed how it finds or uses CUDA.
READS_WHEELS, _LINKS_ITSELF, CUDA_13, IGNORES_DRIVER, USES_PATHFINDER = "0.9", "0.16", "0.19", "0.20", "0.25"
_OLDEST_NVVM, _OLDEST_LINKER = "11.2", "12.3"


def has_numba_cuda(context: Context) -> bool:
    """Whether numba-cuda or its successor takes the place of Numba's built-in target."""
    return package_version(context, "numba-cuda", "numba-cuda-mlir") is not None


def is_since(context: Context, first: str) -> bool:
    """Whether numba-cuda is installed, at that release or later. Its successor finds CUDA as the last one does."""
    installed = package_version(context, "numba-cuda")
    if installed is None:
        return package_version(context, "numba-cuda-mlir") is not None
    return release(installed) >= release(first)


def bindings_version(context: Context) -> str | None:
    """The cuda-bindings that it runs on, which load their libraries through cuda-pathfinder."""
    return package_version(context, "cuda-bindings") if is_since(context, IGNORES_DRIVER) else None


def own_nvvm(context: Context) -> Library | None:
    """The environment's own libnvvm, which Numba loads whatever the variables say."""
    own = context.own_parts
    wheel = own.wheel_nvvm if is_since(context, READS_WHEELS) else None
    if is_since(context, USES_PATHFINDER):
        return wheel or own.active_conda_nvvm or own.conda_nvvm
    return own.conda_nvvm or wheel


def own_library(context: Context, name: str) -> Library | None:
    """The environment's own copy of `libnvrtc`, say, which Numba loads whatever the variables say."""
    if is_since(context, IGNORES_DRIVER):
        return pathfinder.unavoidable_copy(context, name, bindings_major(context))
    wheels = parts.wheel_folders(context) if is_since(context, READS_WHEELS) else []
    conda = context.own_parts.conda_libraries
    return next(parts.named([*wheels, conda], name), None)


def bindings_major(context: Context) -> int | None:
    bindings = bindings_version(context)
    return major(bindings) if bindings else None


def own_compilers(context: Context) -> dict[str, Library]:
    """The nvrtc and nvJitLink that it loads whatever the script sets. Both give the driver cubins."""
    names = ("nvrtc", "nvJitLink") if is_since(context, IGNORES_DRIVER) else ()
    return {name: library for name in names if (library := own_library(context, f"lib{name}"))}


def library_in_use(context: Context, toolkit: Toolkit | None, name: str) -> Library | None:
    """The copy that Numba would load under a script for this toolkit."""
    folders = library_listings(context, toolkit) if toolkit else ()
    return own_library(context, name) or _loadable(context, parts.named(folders, name))


def _loadable(context: Context, copies: Iterable[Library]) -> Library | None:
    """The first copy of the bindings' major. Another would load too, but it is not one to choose."""
    return next((copy for copy in copies if bindings_major(context) in (None, major(parts.cuda_of(copy)))), None)


def nvvm_of(toolkit: Toolkit) -> str:
    """The release of the toolkit's nvvm."""
    return toolkit.part_versions.get("cicc", toolkit.version)


def nvvm_objection(context: Context, nvvm: str, toolkit: Toolkit | None) -> Objection | None:
    """Why Numba cannot serve the target with an nvvm of this release."""
    target = context.target
    lowest = "12.0" if is_since(context, CUDA_13) else _OLDEST_NVVM
    if release(nvvm) < release(lowest):
        return Objection("numba-range", "nvvm-unusable", f"is older than this Numba's lowest, {lowest}")
    if major(nvvm) > 12 and has_numba_cuda(context) and not is_since(context, CUDA_13):
        return Objection("numba-range", "nvvm-unusable", f"needs numba-cuda {CUDA_13}")
    if target.sms and target.sms[0] < context.tables.oldest_gpu(nvvm):
        return Objection("gpu-architecture", "arch-dropped-by-toolkit", f"no longer builds for sm_{target.sms[0]}")
    if target.cuda and not driver_reads_ptx(context, nvvm) and not _links_cubins(context, nvvm, toolkit, target.cuda):
        label = context.tables.ptx_label
        reason = f"writes {label(nvvm)}, and driver {target.driver} reads up to {label(target.cuda)}"
        return Objection("ptx-version", "ptx-too-new-for-driver", reason)
    return None


def _links_cubins(context: Context, nvvm: str, toolkit: Toolkit | None, driver_cuda: str) -> bool:
    """Whether numba-cuda makes cubins with an nvJitLink, and so never hands PTX to the driver."""
    linker = library_in_use(context, toolkit, "libnvJitLink") if is_since(context, _LINKS_ITSELF) else None
    if linker is None or linker.version is None:
        return False
    reads_its_ptx = release(linker.version) >= max(release(nvvm), release(_OLDEST_LINKER))
    return reads_its_ptx and runs_cubins(driver_cuda, linker.version)
