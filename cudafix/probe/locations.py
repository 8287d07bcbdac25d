"""The places where toolkits are looked for."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping, Sequence

from cudafix.model import variables
from cudafix.model.python import Python
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.files import names_in

_USUAL_PREFIXES = (
    "usr/local/cuda",
    "usr/local/cuda-*",
    "opt/cuda",
    "opt/cuda-*",
    "opt/cuda/[0-9]*",
    "opt/nvidia/hpc_sdk/Linux_*/*",
    "usr/lib/nvidia-cuda-toolkit",
)
# By the entry that a prefix must have for the pattern to be worth trying.
_NVCC_BELOW_PREFIX = {
    "cuda": "cuda/[0-9]*/bin/nvcc",
    "usr": "usr/lib/nvidia-cuda-toolkit/bin/nvcc",
    "pyvenv.cfg": "lib/python3*/site-packages/nvidia/cu[0-9]*/bin/nvcc",
    "nvidia": "nvidia/cu[0-9]*/bin/nvcc",
}


def matching(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))


def searched_prefixes(search: Sequence[str], cache: ProbeCache) -> list[str]:
    """Each searched folder and its children."""
    children = (os.path.join(folder, name) for folder in search for name in names_in(folder))
    visible = (child for child in children if not os.path.basename(child).startswith("."))
    folders = (child for child in visible if cache.names_in(child) or os.path.isdir(child))
    return list(dict.fromkeys([*search, *folders]))


def usual_prefixes(root: str) -> list[str]:
    return [prefix for pattern in _USUAL_PREFIXES for prefix in matching(root, pattern)]


def toolkit_places(
    envs: Sequence[Mapping[str, str]], searched: Sequence[str], python: Python | None, root: str, cache: ProbeCache
) -> dict[str, str]:
    """Every file called nvcc, dangling links too, with how it was come upon."""
    places: dict[str, str] = {}
    for path, found_by in _nominees(envs, searched, python, root, cache):
        folder, name = os.path.split(path)
        if path not in places and (name in cache.names_in(folder) or os.path.lexists(path)):
            places[path] = found_by
    return places


def _nominees(
    envs: Sequence[Mapping[str, str]], searched: Sequence[str], python: Python | None, root: str, cache: ProbeCache
) -> Iterator[tuple[str, str]]:
    for env in envs:
        yield from pointed_at(env, cache)
    if python:
        yield from _below(python.prefix, "the Python environment", cache)
        for wheel in python.wheels:
            yield os.path.join(os.path.dirname(wheel.lib.path), "bin/nvcc"), "wheels"
    for prefix in searched:
        yield from _below(prefix, "search", cache)
    for prefix in usual_prefixes(root):
        yield from _below(prefix, "a usual place", cache)


def pointed_at(env: Mapping[str, str], cache: ProbeCache) -> Iterator[tuple[str, str]]:
    """Where the variables say that an nvcc may be, and which variable says so."""
    for name in (*variables.HOME_VARIABLES, *variables.SITE_HOME_VARIABLES, "CONDA_PREFIX"):
        for prefix in variables.absolute_entries(env, name):
            yield from _below(prefix, name, cache)
    commands = {name: variables.nvcc_program(env[name]) for name in variables.NVCC_VARIABLES if env.get(name)}
    for name, command in {**commands, "PATH": "nvcc"}.items():
        yield from ((path, name) for path in variables.command_paths(command, env))


def _below(prefix: str, found_by: str, cache: ProbeCache) -> Iterator[tuple[str, str]]:
    if cache.may_hold(os.path.join(prefix, "bin"), "nvcc"):
        yield os.path.join(prefix, "bin/nvcc"), found_by
    for entry in filter(_NVCC_BELOW_PREFIX.__contains__, cache.names_in(prefix)):
        yield from ((path, found_by) for path in matching(prefix, _NVCC_BELOW_PREFIX[entry]))
