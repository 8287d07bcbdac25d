"""Read the machine into a Host. It loads no driver and imports no framework in this process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cudafix.data.tables import Tables, shipped_tables
from cudafix.model.cluster import ModuleFinds
from cudafix.model.environment import users_own
from cudafix.model.host import Host
from cudafix.model.libraries import LibraryCopy
from cudafix.model.python import ModuleNeeds, Python
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.variables import command_paths
from cudafix.probe.compilers import probe_compilers
from cudafix.probe.driver import probe_driver
from cudafix.probe.environment import cuda_folders, present_files, recorded_variables, unusable_values
from cudafix.probe.library_copies import find_copies, library_places, toolkit_stubs
from cudafix.probe.loader import probe_loader, with_torch_rpath
from cudafix.probe.locations import searched_prefixes, toolkit_places
from cudafix.probe.machine import probe_system
from cudafix.probe.python import probe_python
from cudafix.probe.toolkits import probe_toolkits, with_gaps_filled
from cudafix.probe.toolkits.ptxas_nvrtc import find_nvrtc, find_ptxas, with_toolkits_ptxas
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.child import parallel
from cudafix.system.files import is_program


def probe(
    env: Mapping[str, str],
    *,
    python: str | None = None,
    search: Sequence[str] = (),
    compilers: Sequence[str] = (),
    modules: ModuleFinds | None = None,
    root: str = "/",
    tables: Tables | None = None,
    variables: Sequence[str] = (),
    needs: ModuleNeeds | None = None,
    cache: ProbeCache | None = None,
) -> Host:
    """Probe this machine as a program started with `env` would see it.

    `search` holds further prefixes, and `compilers` further compiler programs. `modules` is what
    was found behind modules. `root` is where /proc, /sys, /dev, /opt and /usr/local are read from.
    `variables` are recorded beside the usual ones. `needs` stands in for the Python's modules.
    `cache` has what the parts said before, and is saved with what they say now.
    """
    # Both views count: the environment as it stands is judged, and the one beneath is planned from.
    base = users_own(env)
    envs = [env] if base == env else [base, env]
    known = tables or shipped_tables()
    kept = cache or ProbeCache()
    behind = modules or ModuleFinds()
    system = probe_system(root)
    prefixes = searched_prefixes(search, kept)

    def software() -> dict[str, Any]:
        # The script of a whole environment puts its Python on PATH, and that is then the one to serve.
        with_path = {**base, "PATH": env.get("PATH", "")}
        asked = probe_python(needs.added_to(with_path) if needs else with_path, python, kept)
        served = None if isinstance(asked, str) else _with_ninja(asked, base, prefixes)
        places = toolkit_places(envs, prefixes, served, root, kept)
        (toolkits, nvccs), ptxas = _together(
            lambda: probe_toolkits(places, base, system.machine, kept), lambda: find_ptxas(served, envs, known, kept)
        )
        toolkits = tuple(with_gaps_filled(found, known) for found in _with_module_toolkits(toolkits, behind.toolkits))
        nvccs += tuple(nvcc for nvcc in behind.nvccs if nvcc.path not in places)
        copies = find_copies(library_places(base, prefixes, served, toolkits, root), system.machine, kept)
        return {
            "python": served,
            "python_failure": asked if isinstance(asked, str) else None,
            "toolkits": toolkits,
            "nvccs": nvccs,
            "ptxas": with_toolkits_ptxas(ptxas, toolkits),
            "libraries": _with_module_libraries(copies, behind.libraries),
        }

    def driver() -> dict[str, Any]:
        loader = probe_loader(envs, system.machine)
        homes = [*prefixes, *(toolkit.root for toolkit in behind.toolkits)]
        return {"loader": loader, "driver": probe_driver(env, loader, homes, system, root, known, kept)}

    parts: list[Callable[[], dict[str, Any]]] = [
        software,
        driver,
        lambda: {"compilers": probe_compilers(envs, prefixes, compilers, python, system.machine, root, kept)},
    ]
    found = {name: value for part in _together(*parts) for name, value in part.items()}
    present = present_files(envs, found["python"], system.machine, kept) + toolkit_stubs(found["toolkits"])
    kept.save()
    found["compilers"] = _with_module_compilers(found["compilers"], behind.compilers)
    found["module_failures"] = behind.failures
    found["unusable"] = unusable_values(envs)
    found["nvrtc"] = find_nvrtc(found["toolkits"], found["python"], found["loader"])
    found["loader"] = with_torch_rpath(found["loader"], found["python"])
    found["cuda_folders"] = folders = cuda_folders(envs)
    return Host(system=system, env=recorded_variables(env, folders, variables), present=present, **found)


def _together(*readers: Callable[[], Any]) -> list[Any]:
    return parallel(lambda read: read(), readers)


def _with_module_toolkits(seen: Sequence[Toolkit], behind: Sequence[Toolkit]) -> tuple[Toolkit, ...]:
    unseen = {toolkit.root: toolkit for toolkit in behind}
    named = [
        replace(toolkit, modules=unseen.pop(toolkit.root).modules) if toolkit.root in unseen else toolkit
        for toolkit in seen
    ]
    return (*named, *unseen.values())


def _with_module_libraries(seen: Sequence[LibraryCopy], behind: Sequence[LibraryCopy]) -> tuple[LibraryCopy, ...]:
    known = {(copy.name, copy.include.path) for copy in seen}
    return (*seen, *(copy for copy in behind if (copy.name, copy.include.path) not in known))


def _with_module_compilers(seen: Sequence[Compiler], behind: Sequence[Compiler]) -> tuple[Compiler, ...]:
    """The compilers in sight and those behind modules, each once.

    Where a module is loaded now, its own record still wins: that one knows what a bare job would lack.
    """
    merged = list(seen)
    for compiler in behind:
        same = next((at for at, known in enumerate(merged) if {*known.aliases} & {*compiler.aliases}), None)
        if same is None:
            merged.append(compiler)
        else:
            merged[same] = replace(compiler, aliases=tuple(dict.fromkeys(compiler.aliases + merged[same].aliases)))
    return tuple(merged)


def _with_ninja(python: Python | None, env: Mapping[str, str], prefixes: Sequence[str]) -> Python | None:
    """The Python with a ninja from a searched prefix, such as pixi's, where neither it nor PATH has one."""
    if python is None or python.ninja or any(map(is_program, command_paths("ninja", env))):
        return python
    return replace(python, ninja=next(filter(is_program, (f"{prefix}/bin/ninja" for prefix in prefixes)), None))
