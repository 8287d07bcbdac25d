"""The variables and files by which builds find CUDA. The probe records them; the resolver reads them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from functools import cache

from cudafix.model.environment import path_entries, split_host_compiler
from cudafix.model.record import record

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
# nvcc's flags as CMake and most Makefiles take them. nvcc itself reads only the two above.
BUILD_FLAG_VARIABLES = ("CUDAFLAGS", "NVCCFLAGS", "NVCC_FLAGS")
CUDA_FLAG_VARIABLES = (*NVCC_FLAG_VARIABLES, *BUILD_FLAG_VARIABLES)
# What the wrappers of Open MPI, MPICH, Intel MPI and HPE's MPT take their compiler from.
WRAPPER_VARIABLES = ("OMPI_CC", "OMPI_CXX", "MPICH_CC", "MPICH_CXX", "I_MPI_CC", "I_MPI_CXX", "MPICC_CC", "MPICXX_CXX")
HOST_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH")
# Those that a compiler searches before the toolkit. torch puts CUDA_INC_PATH after it.
HEADER_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
# Folders that get written to, with the consumer that makes each. TMPDIR is nvcc's, and must be there already.
FOLDER_VARIABLES = {
    "TMPDIR": None,
    "TORCH_EXTENSIONS_DIR": "torch-ext",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "triton",
    "CUPY_CACHE_DIR": "cupy",
}
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
# EasyBuild's Pythons find the packages of other modules by the second.
PYTHON_PATH_VARIABLES = ("PYTHONPATH", "EBPYTHONPREFIXES")
# Recorded too, though they point at no part: where the user's cache is, and what a help desk asks about.
SESSION_VARIABLES = (
    *PYTHON_PATH_VARIABLES,
    "HOME",
    "XDG_CACHE_HOME",
    "FLASHINFER_WORKSPACE_BASE",
    "LOADEDMODULES",
    "SLURM_JOB_ID",
    "SLURM_JOB_PARTITION",
    "SLURMD_NODENAME",
    "NCCL_DEBUG",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_NET",
    "NCCL_P2P_DISABLE",
    "NCCL_SOCKET_IFNAME",
)
PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
# Those that are recorded whatever is installed. Each framework's row adds its own.
COMMON_VARIABLES = (
    *HOME_VARIABLES,
    *SITE_HOME_VARIABLES,
    *NVCC_VARIABLES,
    *COMPILER_VARIABLES,
    *CUDA_FLAG_VARIABLES,
    *WRAPPER_VARIABLES,
    *INCLUDE_VARIABLES,
    *FOLDER_VARIABLES,
    "C_INCLUDE_PATH",
    "LD_PRELOAD",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_DISABLE_PTX_JIT",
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

MASKED = "..."
"""What a snapshot has in place of a macro's value that may be a secret."""
RUNTIME_HEADER = "cuda_runtime.h"
COMPILER_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache")
_COMPILER_NAME = re.compile(r"(?:cc|CC|cxx|[gc]\+\+|clang(?:\+\+)?)(?:[-.][\w.]+)?$")
_FOLDER_FLAG = re.compile(
    r"(?<![^ ])(?<!-Xpreprocessor )(?<!-Xlinker )"
    r"(-I|-L|-isystem|--include-path|--library-path|--system-include)(?:=| *)([\"']?)(/[^ \"']+)\2"
)
_SHORT_OPTIONS = {"--include-path": "-I", "--library-path": "-L", "--system-include": "-isystem"}


@record
class FolderFlag:
    spelling: str
    option: str
    """-I, -isystem or -L, however it is spelled."""
    folders: tuple[str, ...]
    """nvcc takes several, with commas between."""


def absolute_entries(env: Mapping[str, str], name: str) -> list[str]:
    """A search path's entries, less those that depend on the current folder."""
    return [os.path.normpath(entry) for entry in path_entries(env, name) if os.path.isabs(entry)]


def gained_entries(name: str, before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The absolute entries that a search path has in one environment and lacked in an earlier one."""
    earlier = absolute_entries(before, name)
    return [entry for entry in absolute_entries(after, name) if entry not in earlier]


def folder_flags(flags: str) -> list[FolderFlag]:
    """Each flag among a compiler's that names folders of headers or libraries."""
    return [
        FolderFlag(flag[0], _SHORT_OPTIONS.get(flag[1], flag[1]), tuple(map(os.path.normpath, flag[3].split(","))))
        for flag in _FOLDER_FLAG.finditer(flags)
    ]


def command_paths(command: str, env: Mapping[str, str]) -> list[str]:
    """Where a shell would look for a command, in order."""
    if "/" in command:
        return [os.path.normpath(command)] if os.path.isabs(command) else []
    return [folder + command for folder in _command_folders(env.get("PATH", ""))]


@cache
def _command_folders(path: str) -> tuple[str, ...]:
    return tuple(os.path.join(folder, "") for folder in absolute_entries({"PATH": path}, "PATH"))


def split_compiler(value: str) -> tuple[list[str], str, list[str]]:
    """The launcher's words, the compiler and the flags in a value such as `ccache gcc -fopenmp`."""
    try:
        words = shlex.split(value) or [value]
    except ValueError:
        words = [value]
    names = [os.path.basename(word) for word in words]
    programs = [at for at, word in enumerate(words) if word[:1] != "-" and "=" not in word]
    programs = [at for at in programs if names[at] not in COMPILER_LAUNCHERS] or [0]
    at = next((at for at in programs if _COMPILER_NAME.search(names[at])), programs[0])
    return words[:at], words[at], words[at + 1 :]


def compiler_commands(value: str) -> list[str]:
    """What a value of CC could name: itself, the gcc in a folder, or the compiler among its words."""
    in_folder = [os.path.join(value, "gcc")] if os.path.isabs(value) else []
    return list(dict.fromkeys([value, *in_folder, split_compiler(value)[1]]))


def nvcc_program(value: str) -> str:
    """The program in a value of CUDACXX, which CMake lets flags follow. Its path may hold spaces."""
    return re.split(r"\s+-", value)[0]


def is_cxx_driver(path: str) -> bool:
    """Whether a compiler's name is that of a C++ driver: g++, mpicxx, or Cray's CC."""
    name = os.path.basename(path)
    return "++" in name or "cxx" in name or name.endswith("CC")


def compiler_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Each variable that is set to a compiler, with the name. `-ccbin=$CXX` leaves an empty one if CXX is unset."""
    named = {name: env.get(name) for name in (*COMPILER_VARIABLES, *WRAPPER_VARIABLES)}
    named |= {name: split_host_compiler(env.get(name, ""))[0] for name in CUDA_FLAG_VARIABLES}
    return {name: value for name, value in named.items() if value is not None}


def named_compilers(env: Mapping[str, str]) -> dict[str, str]:
    """Each variable that names a compiler, with the name."""
    return {name: value for name, value in compiler_settings(env).items() if value}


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
