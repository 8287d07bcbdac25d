"""A change as the commands of whichever tool looks after the served Python."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from cudafix.model.change import Change, Keeper, name_in
from cudafix.model.fix import ActionKind, Fix
from cudafix.model.python import Python

Command = tuple[str, ...]
_OWN_VENV = "cuda-venv"
_ANEW = ("install", "--force-reinstall", "--no-deps")
_CONDA_NAMES = {"torch": "pytorch"}


def package_fix(python: Python | None, *choices: Change) -> Fix:
    """The fix that makes the first of these changes. `apply --repair` falls back on the others, in order."""
    keeper = python and keeper_against(python, choices[0])
    if python and keeper:
        return keepers_fix(python, keeper, choices[0])
    fix = _in_turn("repair", pip_commands(python, choices[0]))
    return replace(fix, action=replace(fix.action, changes=choices))


def keeper_against(python: Python, change: Change) -> Keeper | None:
    """Whoever stands against cudafix making this change, if anyone does."""
    if python.keeper:
        return python.keeper
    condas = _condas_among(python, change)
    return Keeper("conda", condas[0]) if condas else None


def pip_commands(python: Python | None, change: Change) -> list[Command]:
    """The pip or uv commands that make a change."""
    executable = python.executable if python else "python3"
    if python and python.installer == "uv":
        remove: Command = ("uv", "pip", "uninstall", "--python", executable)
        install: Command = ("uv", "pip", "install", "--python", executable)
        restore = (*install, "--reinstall", "--no-deps")
    else:
        pip = (executable, "-m", "pip")
        remove, install, restore = (*pip, "uninstall", "-y"), (*pip, "install"), (*pip, *_ANEW)
    wanted = (*change.install, *change.hold) if change.install else ()
    return _with_operands((remove, (*change.remove, *change.displace)), (restore, change.restore), (install, wanted))


def keepers_fix(python: Python, keeper: Keeper, change: Change) -> Fix:
    """The fix for a Python that cudafix does not write to, in the commands of the tool that may."""
    remark = f"cudafix leaves this Python alone, as {keeper.reason}"
    if keeper.kind not in ("external", "module", "read-only"):
        return _in_turn("user", _tool_commands(python, keeper, change)).noting(remark)
    if python.kind == "venv" or not (change.install or change.restore):
        # A venv cannot be built on another one, and cannot hide a package.
        return _in_turn("user", pip_commands(python, change)).worded("its owner can run ").noting(remark)
    own = replace(python, executable=f"{_OWN_VENV}/bin/python")
    on_top = (python.executable, "-m", "venv", "--system-site-packages", _OWN_VENV)
    commands = [on_top, *pip_commands(own, replace(change, remove=(), displace=()))]
    return _in_turn("user", commands).noting(f"then use that venv; {remark}")


def _tool_commands(python: Python, keeper: Keeper, change: Change) -> list[Command]:
    """A tool that solves the whole environment removes by itself what a change displaces."""
    project = os.path.dirname(keeper.evidence)
    restored = tuple(map(name_in, change.restore))
    install, restore = change.install, change.restore
    if keeper.kind == "conda":
        adding, place = ("conda", "install", "-p", python.prefix), ("-p", python.prefix)
        return _with_operands(
            (("conda", "remove", *place, "--force"), _as_conda(change.remove)),
            (adding, change.conda or _as_conda(install)),
            ((*adding, "--force-reinstall"), _as_conda(restore)),
        )
    if keeper.kind == "pixi":
        manifest = ("--manifest-path", keeper.evidence)
        source: Command = ("--pypi",)
        if _condas_among(python, change):
            source, install, restored = (), change.conda or _as_conda(install), _as_conda(restored)
        return _with_operands(
            (("pixi", "remove", *manifest, *source), change.remove),
            (("pixi", "add", *manifest, *source), install),
            (("pixi", "reinstall", *manifest, "--environment", keeper.environment), restored),
        )
    if keeper.kind == "uv":
        tool: Command = ("uv", "--project", project)
        anew = [word for name in restored for word in ("--reinstall-package", name)]
        return _with_operands(((*tool, "remove"), change.remove), ((*tool, "add"), install), ((*tool, "sync"), anew))
    tool, remove, add = {
        "poetry": (("poetry", "-C", project or "."), "remove", "add"),
        "pdm": (("env", f"PDM_PROJECT={project}", "pdm"), "remove", "add"),
        "pipenv": (("env", f"PIPENV_PIPFILE={project}/Pipfile", "pipenv"), "uninstall", "install"),
    }[keeper.kind]
    # Writing the locked release anew leaves the lock true, so pip may do that.
    anew_by_pip = pip_commands(python, Change(restore=restore))
    return [*_with_operands(((*tool, remove), change.remove), ((*tool, add), install)), *anew_by_pip]


def _condas_among(python: Python, change: Change) -> list[str]:
    """The packages that the change names and conda installed in this very environment."""
    condas = {package.name for package in python.distributions if package.installer == "conda"}
    return [name for name in change.names if name in condas] if python.kind == "conda" else []


def _as_conda(requirements: Sequence[str]) -> Command:
    """Requirements under conda's names, without extras and build labels."""
    bare = (re.sub(r"\[.*\]|,?!=[^,]*\+[^,]*|\+\w+", "", requirement) for requirement in requirements)
    return tuple(re.sub(r"^[\w.-]+", lambda name: _CONDA_NAMES.get(name[0], name[0]), spec) for spec in bare)


def _with_operands(*commands: tuple[Command, Sequence[str]]) -> list[Command]:
    """Each command followed by its operands; those with none are left out."""
    return [(*command, *operands) for command, operands in commands if operands]


def _in_turn(kind: ActionKind, commands: Sequence[Command]) -> Fix:
    """The fix that runs these commands, each only if the one before it succeeded."""
    if len(commands) == 1:
        return Fix.command(kind, *commands[0])
    line = " && ".join(map(shlex.join, commands))
    return replace(Fix.command(kind, "sh", "-c", line), text=line)
