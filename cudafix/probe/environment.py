"""The variables that matter to CUDA, and which of the files that they point at exist."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence

from cudafix.data.frameworks import RECORDED_VARIABLES
from cudafix.data.libraries import LIBRARIES, headers_of
from cudafix.data.spelling import meant_variable
from cudafix.model import variables
from cudafix.model.environment import ACTIVE, CONDA, NEW, OLD, SET
from cudafix.model.python import Python
from cudafix.probe.toolkits import headers_release
from cudafix.system.files import is_program

_COMMANDS = ("nvcc", "gcc", "g++", "cc", "c++", "clang", "ninja", "cmake", "ldconfig")
_HEADERS = headers_of(LIBRARIES)
_SECRET_MACRO = re.compile(
    r"""(-D ?\w*(?:TOKEN|SECRET|PASSW(?:OR)?D|KEY|CREDENTIALS?)=)(?:"[^"]*"|'[^']*'|\S)+""", re.IGNORECASE
)


def recorded_variables(
    env: Mapping[str, str], cuda_folders: Container[str], more: Sequence[str] = ()
) -> dict[str, str]:
    """The variables that a snapshot keeps, with secrets masked.

    A host compiler's flags count only if they name one of `cuda_folders`.
    """

    def names_cuda(name: str) -> bool:
        flags = " ".join(env.get(prefix + name, "") for prefix in ("", OLD))
        return any(folder in cuda_folders for folder in variables.folder_flags(flags).values())

    wanted = (*RECORDED_VARIABLES, *more, *filter(names_cuda, variables.HOST_FLAG_VARIABLES))
    names = [prefix + name for prefix in ("", OLD, NEW, SET) for name in wanted]
    # Of a misspelled variable only the name is kept, as its value could be anything.
    slips = dict.fromkeys(filter(meant_variable, env), "")
    return {name: _SECRET_MACRO.sub(r"\1...", env[name]) for name in (*names, ACTIVE, CONDA) if name in env} | slips


def cuda_folders(envs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    named = {folder for env in envs for folder in variables.named_includes(env)}
    for name in variables.HOST_FLAG_VARIABLES:
        named.update(folder for env in envs for folder in variables.folder_flags(env.get(name, "")).values())
    return {folder: cuda for folder in sorted(named) if (cuda := _release_of_folder(folder))}


def _release_of_folder(folder: str) -> str | None:
    """The CUDA release of a toolkit's include or library folder.

    None for a folder that holds other software too, as /usr/include or a conda environment's does.
    """
    root, name = os.path.split(os.path.realpath(folder))
    is_target = os.path.basename(os.path.dirname(root)) == "targets"
    is_alone = is_target or (os.path.isdir(f"{root}/nvvm") and not os.path.isdir(f"{root}/conda-meta"))
    return headers_release(f"{root}/include") if is_alone and name in ("include", "lib", "lib64") else None


def present_files(envs: Sequence[Mapping[str, str]], python: Python | None, machine: str) -> tuple[str, ...]:
    programs = {path for env in envs for path in _programs(env) if is_program(path)}
    nvccs = [path for path in programs if os.path.basename(path) == "nvcc"]
    others = {path for env in envs for path in _build_inputs(env, nvccs, machine)}
    if python:
        includes = [folder for env in envs for folder in variables.named_includes(env)]
        others |= {f"{folder}/{name}" for folder in includes for name in python.outside_headers}
    return tuple(sorted(programs.union(filter(os.path.exists, others))))


def _programs(env: Mapping[str, str]) -> Iterator[str]:
    commands = [*_COMMANDS, *filter(None, map(env.get, variables.NVCC_VARIABLES))]
    for value in variables.named_compilers(env).values():
        commands += variables.compiler_commands(value)
    for command in commands:
        yield from variables.command_paths(command, env)


def _build_inputs(env: Mapping[str, str], nvccs: Sequence[str], machine: str) -> Iterator[str]:
    named = [env[name] for name in variables.HOME_VARIABLES if os.path.isabs(env.get(name, ""))]
    above_nvcc = [os.path.dirname(os.path.dirname(nvcc)) for nvcc in nvccs]
    homes = [os.path.normpath(home) for home in (*named, *above_nvcc, variables.DEFAULT_CUDA_HOME)]
    includes = [*variables.include_folders(env), *(os.path.join(home, "include") for home in homes)]
    libraries = [os.path.join(home, lib) for home in homes for lib in ("lib64", "lib")]
    yield from (*homes, *libraries)
    yield from (os.path.join(folder, header) for folder in includes for header in _HEADERS)
    linked = variables.link_folders(env, machine)
    yield from (f"{folder}/{row.stems[0]}.so" for folder in linked for row in LIBRARIES.values() if row.stems)
    yield from (f"{folder}/{name}" for folder in (*libraries, *linked) for name in ("libcudart.so", "libcudadevrt.a"))
    searched = (
        *variables.absolute_entries(env, "TRITON_LIBCUDA_PATH"),
        *variables.absolute_entries(env, "LD_LIBRARY_PATH"),
    )
    yield from (f"{folder}/{name}" for folder in (*linked, *searched) for name in ("libcuda.so", "libcuda.so.1"))
    yield from filter(os.path.isabs, [env.get("NUMBA_CUDA_DRIVER", "")])
