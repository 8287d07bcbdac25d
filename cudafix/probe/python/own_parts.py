"""The CUDA parts that lie inside a Python environment, and where its frameworks keep compiled kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from cudafix.data.libraries import is_cuda_library
from cudafix.model.libraries import Library
from cudafix.model.python import OwnParts, WheelTree
from cudafix.probe.libraries import embedded_release, list_folder, with_versions
from cudafix.probe.locations import matching
from cudafix.state.home import home_folder, user_home
from cudafix.system.files import names_in


def own_parts(conda_prefix: str | None, wheels: Sequence[WheelTree], packages: Mapping[str, str]) -> OwnParts:
    trees = [os.path.dirname(wheel.lib.path) for wheel in wheels]
    wheel_nvvm = _first(trees, "lib/libnvvm.so*", "nvvm/lib64/libnvvm.so*")
    owners = (name for name in packages if re.fullmatch(r"nvidia-nvvm|nvidia-cuda-nvcc-cu\d+", name))
    conda = [conda_prefix] if conda_prefix else []
    conda_nvvm = _first(conda, "lib/libnvvm.so*", "nvvm/lib64/libnvvm.so*")
    libdevice = "nvvm/libdevice/libdevice*.bc"
    return OwnParts(
        wheel_nvvm=Library(wheel_nvvm, next(map(packages.get, owners), None)) if wheel_nvvm else None,
        conda_nvvm=Library(conda_nvvm, embedded_release(conda_nvvm)) if conda_nvvm else None,
        wheel_libdevice=_first(trees, libdevice),
        conda_libdevice=_first(conda, libdevice, "lib/libdevice*.bc"),
        conda_libraries=with_versions(list_folder(f"{conda[0]}/lib", is_cuda_library)) if conda else None,
    )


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
