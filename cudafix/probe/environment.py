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
from cudafix.state.probe_cache import ProbeCache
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
        return any(folder in cuda_folders for flag in variables.folder_flags(flags) for folder in flag.folders)

    wanted = (
        *RECORDED_VARIABLES,
        *variables.SESSION_VARIABLES,
        *more,
        *filter(names_cuda, variables.HOST_FLAG_VARIABLES),
    )
    names = [prefix + name for prefix in ("", OLD, NEW, SET) for name in wanted]
    # Of a misspelled variable only the name is kept, as its value could be anything.
    slips = dict.fromkeys(filter(meant_variable, env), "")
    kept = (name for name in (*names, ACTIVE, CONDA) if name in env)
    return {name: _SECRET_MACRO.sub(rf"\1{variables.MASKED}", env[name]) for name in kept} | slips


def cuda_folders(envs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The folders of a toolkit's headers or libraries that search paths and flags name, with its release."""
    named: set[str] = set()
    for env in envs:
        for name in variables.HEADER_PATH_VARIABLES:
            named.update(variables.absolute_entries(env, name))
        for name in (*variables.HOST_FLAG_VARIABLES, *variables.CUDA_FLAG_VARIABLES):
            named.update(folder for flag in variables.folder_flags(env.get(name, "")) for folder in flag.folders)
    return {folder: cuda for folder in sorted(named) if (cuda := _release_of_folder(folder))}


def _release_of_folder(folder: str) -> str | None:
    real = os.path.realpath(folder)
    if real in variables.include_folders({}):
        # gcc searches its own folders last, whatever names them.
        return None
    if os.path.exists(f"{real}/libcudart.so"):
        return headers_release(f"{os.path.dirname(real)}/include")
    return headers_release(real)


def unusable_values(envs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Why each folder that a variable gives to write in, and each launcher of a compiler, cannot be used."""
    found = {}
    for env in envs:
        for name, maker in variables.FOLDER_VARIABLES.items():
            if env.get(name) and (reason := _why_unwritable(env[name], is_made=maker is not None)):
                found[f"{name}={env[name]}"] = reason
        for value in variables.named_compilers(env).values():
            for launcher in variables.split_compiler(value)[0][:1]:
                if not any(map(is_program, variables.command_paths(launcher, env))):
                    found[launcher] = "is not installed"
    return found


def _why_unwritable(folder: str, *, is_made: bool) -> str | None:
    """Why nothing can be written there. With `is_made`, its user makes it first."""
    nearest = os.path.abspath(folder)
    while is_made and not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.exists(nearest):
        return "does not exist"
    if not os.path.isdir(nearest):
        return "is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else "cannot be written to"


def present_files(
    envs: Sequence[Mapping[str, str]], python: Python | None, machine: str, cache: ProbeCache
) -> tuple[str, ...]:
    """The programs, headers and libraries that exist, of those that the variables could lead a build to."""

    def is_listed(path: str) -> bool:
        return cache.may_hold(*os.path.split(path))

    programs = {path for env in envs for path in _programs(env) if is_listed(path) and is_program(path)}
    nvccs = [path for path in programs if os.path.basename(path) == "nvcc"]
    homes = {home for env in envs for home in _homes(env, nvccs)}
    others = {path for env in envs for path in _build_inputs(env, nvccs, machine)}
    if python:
        includes = [folder for env in envs for folder in variables.named_includes(env)]
        others |= {f"{folder}/{name}" for folder in includes for name in python.outside_headers}
    return tuple(sorted(programs.union(filter(os.path.exists, [*homes, *filter(is_listed, others)]))))


def _programs(env: Mapping[str, str]) -> Iterator[str]:
    commands = [*_COMMANDS, *(variables.nvcc_program(env[name]) for name in variables.NVCC_VARIABLES if env.get(name))]
    for value in variables.named_compilers(env).values():
        commands += (*variables.compiler_commands(value), *variables.split_compiler(value)[0][:1])
    for command in commands:
        yield from variables.command_paths(command, env)


def _homes(env: Mapping[str, str], nvccs: Sequence[str]) -> list[str]:
    named = [env[name] for name in variables.HOME_VARIABLES if os.path.isabs(env.get(name, ""))]
    above_nvcc = [os.path.dirname(os.path.dirname(nvcc)) for nvcc in nvccs]
    return [os.path.normpath(home) for home in (*named, *above_nvcc, variables.DEFAULT_CUDA_HOME)]


def _build_inputs(env: Mapping[str, str], nvccs: Sequence[str], machine: str) -> Iterator[str]:
    homes = _homes(env, nvccs)
    includes = [*variables.include_folders(env), *(os.path.join(home, "include") for home in homes)]
    libraries = [os.path.join(home, lib) for home in homes for lib in ("lib64", "lib")]
    yield from libraries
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
