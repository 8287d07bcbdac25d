"""ptxas and nvrtc, wherever they lie: in toolkits, in wheels or inside Triton."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.tables import Tables
from cudafix.model.arch import Arch
from cudafix.model.libraries import Library, Loader
from cudafix.model.python import Python
from cudafix.model.toolchain import BY_VARIABLE, Ptxas, Toolkit
from cudafix.model.variables import LOADER_VARIABLES, NVCC_FLAG_VARIABLES, PTXAS_VARIABLES
from cudafix.probe.libraries import RELEASE_BANNER
from cudafix.probe.locations import matching
from cudafix.probe.sources import loader_sources
from cudafix.state.probe_cache import ProbeCache, Sources
from cudafix.system import child
from cudafix.system.files import is_program, is_script

_BUNDLED_PTXAS = {name: row.bundled_ptxas for name, row in reversed(FRAMEWORKS.items()) if row.bundled_ptxas}
_NVRTC = re.compile(r"libnvrtc\.so\.\d+(\.\d)?")


def tool_version(program: str, env: Mapping[str, str]) -> tuple[str | None, str]:
    """The version that nvcc or ptxas reports, or None and why not."""
    answer = child.run([program, "--version"], env)
    if match := re.search(RELEASE_BANNER, answer.stdout):
        return match[1], ""
    return None, "it reports no CUDA version" if answer.ok else answer.complaint


def steering(env: Mapping[str, str]) -> list[str | None]:
    """The values of the variables that can change what nvcc or ptxas says."""
    return [env.get(name) for name in (*NVCC_FLAG_VARIABLES, *LOADER_VARIABLES)]


def gpu_codes(usage: str) -> tuple[str, ...]:
    """The architectures in a tool's --help, which unlike --list-gpu-code has the `a` and `f` variants."""
    allowed = " ".join(re.findall(r"Allowed values for this option:([^.]*)", usage))
    codes = set(re.findall(r"'sm_(\d{2,3}[af]?)'", allowed))
    return tuple(sorted(codes, key=Arch.parse))


def with_toolkits_ptxas(loose: Sequence[Ptxas], toolkits: Sequence[Toolkit]) -> tuple[Ptxas, ...]:
    own = {
        toolkit.programs["ptxas"]: Ptxas(toolkit.programs["ptxas"], toolkit.version, toolkit.gpu_codes, "a toolkit")
        for toolkit in toolkits
        if toolkit.view_of is None and toolkit.part_versions.get("ptxas") == toolkit.version
    }
    return (*own.values(), *(ptxas for ptxas in loose if ptxas.path not in own))


def find_ptxas(
    python: Python | None, envs: Sequence[Mapping[str, str]], tables: Tables, cache: ProbeCache
) -> list[Ptxas]:
    """Those in the Python's packages, and those that Triton's variables name."""
    named = (one.get(name, "") for one in envs for name in PTXAS_VARIABLES)
    loose, env = dict.fromkeys(filter(os.path.isabs, named), BY_VARIABLE) | _loose_ptxas(python), envs[0]

    def output(path: str, flag: str) -> str:
        def ask() -> tuple[str, Sources]:
            answer = child.run([path, flag], env)
            return answer.stdout, (path, *loader_sources(env)) if answer.ok and not is_script(path) else None

        return cache.answer(str, (path, flag, *steering(env)), ask)

    def describe(path: str) -> Ptxas | None:
        banner = re.search(RELEASE_BANNER, output(path, "--version"))
        if banner is None:
            return None
        version = banner[1]
        # Its help is slow, and for a release in our data it says nothing new.
        codes = tables.codes_of(version) or gpu_codes(output(path, "--help"))
        return Ptxas(path, version, tuple(sorted(codes, key=Arch.parse)), loose[path])

    return list(filter(None, child.parallel(describe, filter(is_program, loose))))


def _loose_ptxas(python: Python | None) -> dict[str, str]:
    if python is None:
        return {}
    places = {os.path.join(os.path.dirname(wheel.lib.path), "bin/ptxas"): "wheels" for wheel in python.wheels}
    for module, patterns in _BUNDLED_PTXAS.items():
        for pattern in patterns if module in python.modules else ():
            places |= dict.fromkeys(matching(python.modules[module], pattern), module)
    return places


def find_nvrtc(toolkits: Sequence[Toolkit], python: Python | None, loader: Loader) -> tuple[Library, ...]:
    listings = [
        *(wheel.lib for wheel in (python.wheels if python else ())),
        *(listing for toolkit in toolkits if toolkit.view_of is None for listing in toolkit.libraries),
        *loader.folders,
        *filter(None, [python.own_parts.conda_libraries if python else None]),
    ]
    listed = [listing.library(name) for listing in listings for name in filter(_NVRTC.fullmatch, listing.names)]
    cached = [library for library in loader.system if _NVRTC.fullmatch(library.name)]
    return tuple(dict.fromkeys(filter(None, (*listed, *cached))))
