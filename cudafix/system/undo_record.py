"""Keep the active script's undo record true to the modules that are loaded now."""

from __future__ import annotations

from collections.abc import Mapping

from cudafix.model.environment import ACTIVE, MODULES
from cudafix.system import child
from cudafix.system.templates import render

SHELL_FUNCTIONS = ("shell/functions.sh", "shell/undo.sh", "shell/neighbours.sh")


def following_modules(env: Mapping[str, str]) -> Mapping[str, str]:
    """`env` with the record as the script's own undo would first amend it, which takes asking the module system."""
    if ACTIVE not in env or env.get(MODULES, "") == env.get("LOADEDMODULES", ""):
        return env
    program = "".join(map(render, SHELL_FUNCTIONS)) + "_cudafix_follow_modules; exec /usr/bin/env -0"
    answer = child.run(["/bin/sh", "-c", program], env)
    if not answer.ok:
        return env
    after = dict(entry.split("=", 1) for entry in answer.stdout.split("\0") if entry)
    amended = ("CUDAFIX_", "__LMOD_", "__MODULES_")
    others = {name: value for name, value in env.items() if not name.startswith(amended)}
    return others | {name: value for name, value in after.items() if name.startswith(amended)}
