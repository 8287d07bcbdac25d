"""The values for the variables that steer a project's own build."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cudafix.data.builds import role_of
from cudafix.model.arch import Arch
from cudafix.model.change import name_in
from cudafix.model.environment import Assign
from cudafix.model.host import Host
from cudafix.model.project import BuildVariable, Project, ToolkitPath
from cudafix.resolve.context import Context

# pip reads its variable backwards: 0 turns the isolation off.
_NO_ISOLATION = {"PIP_NO_BUILD_ISOLATION": "0", "UV_NO_BUILD_ISOLATION": "1"}
_JOBS = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")


def steering_names(project: Project | None) -> tuple[str, ...]:
    """The variables that the script may set for a build, beyond those that every snapshot records."""
    own = (variable.name for variable in (project.variables if project else ()))
    return (*own, *_NO_ISOLATION, *_JOBS, "CMAKE_ARGS", "MAKEFLAGS")


def switches(context: Context, project: Project) -> Iterator[Assign]:
    """What turns the project's CUDA code on. A value that the user has set stays."""
    for variable in _unset(context, project, "switch"):
        if on_value(variable) != variable.default:
            yield Assign(variable.name, on_value(variable), f"{variable.where} may otherwise build for the CPU alone")


def cmake_arguments(context: Context, project: Project, archs: Sequence[Arch]) -> Iterator[Assign]:
    """The definitions for a CMake that pip runs, after the user's own."""
    if not (project.is_python and project.uses_cmake and project.compiles_cuda):
        return
    present = context.env.get("CMAKE_ARGS", "")
    wanted = {switch.value: "ON" for switch in project.cmake_switches}
    # Projects look at this one before CMake has read CUDAARCHS, and then ask the GPU.
    wanted["CMAKE_CUDA_ARCHITECTURES"] = ";".join(arch.cmake for arch in archs)
    if added := [f"-D{name}={value}" for name, value in wanted.items() if not re.search(rf"-D ?{name}\b", present)]:
        yield Assign("CMAKE_ARGS", " ".join([present, *added]).strip(), "the project's CMake is to build for the GPU")


def unsteered_paths(context: Context, project: Project) -> list[ToolkitPath]:
    """The Makefiles' paths to a toolkit that MAKEFLAGS does not override yet."""
    given = context.env.get("MAKEFLAGS", "")
    return [path for path in project.toolkit_paths if not re.search(rf"\b{path.variable}=", given)]


def make_overrides(context: Context, project: Project, home: str | None) -> Iterator[Assign]:
    """What gives make the script's toolkit. It takes MAKEFLAGS as its command line, which outranks a Makefile."""
    if home and (paths := unsteered_paths(context, project)):
        escaped = home.replace(" ", "\\ ")
        words = (f"{path.variable}={escaped}{path.part}" for path in paths)
        value = " ".join([context.env.get("MAKEFLAGS", ""), *words]).strip()
        yield Assign("MAKEFLAGS", value, f"{paths[0].where} names the toolkit at {paths[0].root}")


def arch_lists(context: Context, project: Project, archs: Sequence[Arch]) -> Iterator[Assign]:
    """The project's own variables for the architectures, each spelled as its default is."""
    for variable in _unset(context, project, "archs"):
        default = variable.default or ""
        is_dotted = "." in default or (not re.search(r"\d", default) and variable.name.endswith("_LIST"))
        separator = next((mark for mark in ";, " if mark in default.strip()), ";")
        value = separator.join(Arch(arch.sm).dotted if is_dotted else str(arch.sm) for arch in archs)
        yield Assign(variable.name, value, f"{variable.where} takes its GPU architectures from here")


def takes_archs(project: Project) -> bool:
    return any(role_of(variable.name) == "archs" for variable in project.variables)


def misses_a_gpu(host: Host, project: Project) -> bool:
    """Whether the build asks torch for a GPU that this machine lacks, and has no variable to be told instead."""
    is_steered = any(role_of(variable.name) in ("switch", "archs") for variable in project.variables)
    asks = project.asks_for_gpu and project.compiles_cuda and project.builds_with_torch
    return bool(asks) and not is_steered and host.driver.state != "ok"


def no_isolation(context: Context, project: Project) -> Iterator[Assign]:
    """What lets pip and uv build against the environment's torch, even one that is installed after sourcing."""
    brings_its_own = not context.torch and "torch" in map(name_in, project.build_requirements)
    if project.is_python and project.builds_with_torch and not brings_its_own:
        why = "the build imports torch, and must get the installed one"
        yield from (Assign(name, value, why) for name, value in _NO_ISOLATION.items())


def job_limits(project: Project | None, jobs: int) -> Iterator[Assign]:
    """The limit on parallel compilers, with every variable that would multiply it held at one."""
    roles = {variable.name: role_of(variable.name) for variable in (project.variables if project else ())}
    why = f"at most {jobs} compilers at once"
    for name in dict.fromkeys([*_JOBS, *(name for name, role in roles.items() if role == "jobs")]):
        yield Assign(name, str(jobs), why)
    yield from (Assign(name, "1", why) for name, role in roles.items() if role == "threads")


def forced_builds(project: Project) -> dict[str, str]:
    """The values that keep a setup.py from downloading a wheel in place of building one."""
    forcing = (variable for variable in project.variables if role_of(variable.name) == "force_build")
    return {variable.name: on_value(variable) for variable in forcing}


def on_value(variable: BuildVariable) -> str:
    """The text that switches a variable on: the one that the build compares it with, unless that means off."""
    compared = variable.compared_with
    return compared if compared and compared.lower() not in ("0", "false", "no", "off") else "1"


def _unset(context: Context, project: Project, role: str) -> list[BuildVariable]:
    return [found for found in project.variables if role_of(found.name) == role and not context.env.get(found.name)]
