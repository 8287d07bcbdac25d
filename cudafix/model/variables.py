"""The variables and files by which builds find CUDA. The probe records them; the resolver reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cudafix.model.environment import path_entries, split_host_compiler

DEFAULT_CUDA_HOME = "/usr/local/cuda"
HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDA_ROOT")
SITE_HOME_VARIABLES = (
    "CRAY_CUDATOOLKIT_DIR",
    "CUDATOOLKIT_HOME",
    "EBROOTCUDA",
    "NVHPC_CUDA_HOME",
    "NVHPC_ROOT",
    "OLCF_CUDA_ROOT",
    "TACC_CUDA_DIR",
)
NVCC_VARIABLES = ("CUDACXX", "PYTORCH_NVCC")
COMPILER_VARIABLES = ("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN")
NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
HOST_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH")
PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
# Those that are recorded whatever is installed. Each framework's row adds its own.
COMMON_VARIABLES = (
    *HOME_VARIABLES,
    *SITE_HOME_VARIABLES,
    *NVCC_VARIABLES,
    *COMPILER_VARIABLES,
    *NVCC_FLAG_VARIABLES,
    *INCLUDE_VARIABLES,
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CMAKE_INCLUDE_PATH",
    "CMAKE_LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDAARCHS",
    "CUDAFIX_CXX_FLAGS",
)

RUNTIME_HEADER = "cuda_runtime.h"
COMPILER_LAUNCHERS = ("ccache", "sccache", "distcc")


def absolute_entries(env: Mapping[str, str], name: str) -> list[str]:
    """A search path's entries, less those that depend on the current folder."""
    return [os.path.normpath(entry) for entry in path_entries(env, name) if os.path.isabs(entry)]


def folder_flags(flags: str) -> dict[str, str]:
    """Each -I, -isystem and -L among a compiler's flags, with its folder."""
    found = re.finditer(r"(?<![^ ])(?<!-Xpreprocessor )(?<!-Xlinker )-(?:I|L|isystem) ?(/[^ ]+)", flags)
    return {flag[0]: os.path.normpath(flag[1]) for flag in found}


def command_paths(command: str, env: Mapping[str, str]) -> list[str]:
    """Where a shell would look for a command, in order."""
    if "/" in command:
        return [os.path.normpath(command)] if os.path.isabs(command) else []
    return [os.path.join(folder, command) for folder in absolute_entries(env, "PATH")]


def compiler_commands(value: str) -> list[str]:
    """What a value of CC could name: itself, the gcc in a folder, or the compiler among its words."""
    words = [word for word in value.split() if os.path.basename(word) not in COMPILER_LAUNCHERS]
    in_folder = [os.path.join(value, "gcc")] if os.path.isabs(value) else []
    return list(dict.fromkeys([value, *in_folder, *words[:1]]))


def is_cxx_driver(path: str) -> bool:
    """By its name: g++, mpicxx, or Cray's CC."""
    name = os.path.basename(path)
    return "++" in name or "cxx" in name or name.endswith("CC")


def named_compilers(env: Mapping[str, str]) -> dict[str, str]:
    """Each variable that names a compiler, with the name."""
    named = {name: env.get(name) for name in COMPILER_VARIABLES}
    named |= {name: split_host_compiler(env.get(name, ""))[0] for name in NVCC_FLAG_VARIABLES}
    return {name: value for name, value in named.items() if value}


def system_library_folders(machine: str) -> tuple[str, ...]:
    return (f"/usr/lib/{machine}-linux-gnu", f"/lib/{machine}-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib")


def named_includes(env: Mapping[str, str]) -> list[str]:
    return [folder for name in INCLUDE_VARIABLES for folder in absolute_entries(env, name)]


def include_folders(env: Mapping[str, str]) -> list[str]:
    """Where the system's compiler finds headers with no flag."""
    return [*named_includes(env), "/usr/local/include", "/usr/include"]


def link_folders(env: Mapping[str, str], machine: str) -> list[str]:
    """Where the system's compiler finds libraries with no flag."""
    return [*absolute_entries(env, "LIBRARY_PATH"), *system_library_folders(machine)]
