"""How Numba reaches the driver, and what goes wrong there."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.finding import Block, Finding, fault
from cudafix.model.versions import major, release
from cudafix.resolve.context import Context
from cudafix.resolve.rules.served_python import package_version, pip_install

USE_BINDING = "NUMBA_CUDA_USE_NVIDIA_BINDING"
# Before this release, the built-in target calls CUDA 13's cuCtxGetDevice_v2 with the arguments of cuCtxGetDevice.
_FIXED = "0.63"
_CRASHES = f"Numba before {_FIXED} crashes on driver 580 and later"


def would_crash(context: Context) -> bool:
    """Whether the built-in target meets a CUDA 13 driver on any of the target's machines."""
    drivers = [context.target.cuda, *(node.host.driver.cuda for node in context.request.nodes)]
    installed = package_version(context, "numba") or _FIXED
    return release(installed) < release(_FIXED) and any(cuda and major(cuda) >= 13 for cuda in drivers)


def _has_binding(context: Context) -> bool:
    """Whether `cuda.cuda`, which it can call the driver through instead, is there. cuda-python 13 dropped it."""
    installed = package_version(context, "cuda-bindings", "cuda-python")
    return installed is not None and major(installed) < 13


def crash_obstacle(context: Context) -> Iterator[Block]:
    if would_crash(context) and not _has_binding(context):
        fix = pip_install(context, f"numba>={_FIXED}")
        other = pip_install(context, "cuda-python<13").noting("the script then has Numba use it")
        proof = (f"This is Numba {package_version(context, 'numba')}, without numba-cuda.",)
        yield Block.of("numba-too-old-for-driver", _CRASHES, fix.or_else(", or ", other), proof)


def faults(context: Context, *, is_built_in: bool, reads_path: bool) -> Iterator[Finding]:
    """What keeps Numba from the driver now. With `reads_path`, this Numba heeds NUMBA_CUDA_DRIVER."""
    if is_built_in and would_crash(context) and _has_binding(context) and context.env.get(USE_BINDING) != "1":
        yield fault("numba-too-old-for-driver", f"{_CRASHES}, unless {USE_BINDING} is 1.")
    named = context.env.get("NUMBA_CUDA_DRIVER") if reads_path else None
    if named and not context.host.has(named):
        yield fault("libcuda-not-on-path", f"NUMBA_CUDA_DRIVER={named} does not exist.")
        return
    # Numba tries the unversioned name first, which a stubs folder has.
    by_name = context.host.loader.find("libcuda.so", context.env)
    path = named or (by_name.path if by_name else "")
    library = context.host.driver.library_at(path)
    if context.libcuda and (library.kind == "stub" if library else "/stubs/" in path):
        yield fault("stub-libcuda-loaded", f"Numba loads {path}, which is the toolkit's stub.")
