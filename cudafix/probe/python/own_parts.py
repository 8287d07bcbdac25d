"""The CUDA parts that lie inside a Python environment, and where its frameworks keep compiled kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from cudafix.data.libraries import is_cuda_library
from cudafix.model.libraries import Library, Listing
from cudafix.model.python import OwnParts, WheelTree
from cudafix.probe.libraries import embedded_release, list_folder, with_versions
from cudafix.probe.locations import matching
from cudafix.state.home import home_folder, user_home
from cudafix.system.files import names_in, read_or_empty


def own_parts(
    conda_prefix: str | None,
    wheels: Sequence[WheelTree],
    packages: Mapping[str, str],
    sites: Sequence[str],
    env: Mapping[str, str],
) -> OwnParts:
    """`conda_prefix` is the served Python's, if it is conda's. The active environment may be another."""
    trees = [os.path.dirname(wheel.lib.path) for wheel in wheels]
    # cuda-pathfinder tries CUDA 13's wheel first.
    unified, split = _first(trees, "lib/libnvvm.so*"), _first(trees, "nvvm/lib64/libnvvm.so*")
    owner = "nvidia-nvvm" if unified else r"nvidia-cuda-nvcc-cu\d+"
    version = next((packages[name] for name in packages if re.fullmatch(owner, name)), None)
    conda = [conda_prefix] if conda_prefix else []
    active = env.get("CONDA_PREFIX", "")
    is_another = os.path.isabs(active) and os.path.realpath(active) not in map(os.path.realpath, conda)
    other = [os.path.normpath(active)] if is_another else []
    libdevice = "nvvm/libdevice/libdevice*.bc"
    return OwnParts(
        wheel_nvvm=Library(nvvm, version) if (nvvm := unified or split) else None,
        conda_nvvm=_nvvm(conda, "lib/libnvvm.so*", "nvvm/lib64/libnvvm.so*"),
        wheel_libdevice=_first(trees, libdevice),
        conda_libdevice=_first(conda, libdevice, "lib/libdevice*.bc"),
        conda_libraries=_libraries(conda),
        active_conda_nvvm=_nvvm(other, "nvvm/lib64/libnvvm.so*"),
        active_conda_libraries=_libraries(other),
        jax_cudnn=_jax_cudnn(sites),
    )


def _nvvm(prefixes: Sequence[str], *patterns: str) -> Library | None:
    path = _first(prefixes, *patterns)
    return Library(path, embedded_release(path)) if path else None


def _libraries(prefixes: Sequence[str]) -> Listing | None:
    return with_versions(list_folder(f"{prefixes[0]}/lib", is_cuda_library)) if prefixes else None


def _jax_cudnn(sites: Sequence[str]) -> str | None:
    """The lowest cuDNN that JAX's plugin wheel asks for."""
    metadata = _first(sites, "jax_cuda*_plugin-*.dist-info/METADATA")
    lowest = re.search(r"(?m)^Requires-Dist: nvidia-cudnn[^;\n]*>= ?(\d+\.\d+)", read_or_empty(metadata or ""))
    return lowest[1] if lowest else None


def conda_jax_plugin(prefix: str) -> dict[str, str]:
    """conda's CUDA jaxlib, named as the plugin wheel would be. Only its build string says that it has CUDA."""
    builds = (re.match(r"jaxlib-([\d.]+)-cuda(\d\d)", name) for name in names_in(f"{prefix}/conda-meta"))
    return {f"jax-cuda{build[2]}-plugin": build[1] for build in builds if build}


def _first(folders: Sequence[str], *patterns: str) -> str | None:
    return next((path for folder in folders for pattern in patterns for path in matching(folder, pattern)), None)


def noexec_folders(env: Mapping[str, str]) -> dict[str, str]:
    """By the variable that moves it, each folder for compiled kernels that nothing can be loaded from."""
    folders = {
        "TRITON_CACHE_DIR": os.path.join(env.get("TRITON_HOME") or user_home(env) or "/", ".triton"),
        "TORCHINDUCTOR_CACHE_DIR": env.get("TMPDIR") or "/tmp",
    }
    folders |= {name: env[name] for name in folders if env.get(name)}
    folders["CUDAFIX_HOME"] = home_folder(env)
    return {name: folder for name, folder in folders.items() if _is_noexec(os.path.abspath(folder))}


def _is_noexec(folder: str) -> bool:
    try:
        return bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)
    except OSError:
        return folder != "/" and _is_noexec(os.path.dirname(folder))
