"""Programs that run a compiler for the user, as mpicxx, Cray's cc and a link to ccache do."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cudafix.model import variables
from cudafix.model.toolchain import Wrapper
from cudafix.system import child
from cudafix.system.files import is_program, is_script

_NOWHERE = "/nonexistent/cudafix-"


def wrapper_at(path: str, details: str, env: Mapping[str, str]) -> Wrapper | None:
    """What this program runs and how to change that; None if it is a compiler itself.

    `details` is what it printed for -v, where the compiler beneath names itself.
    """
    real, called = os.path.realpath(path), _called_as(path, details)
    beneath = next(filter(is_program, variables.command_paths(called, env)), None) if called else None
    if called is None or beneath is None or os.path.realpath(beneath) == real:
        return None
    if os.path.basename(real) in variables.COMPILER_LAUNCHERS:
        return Wrapper(beneath, launcher=real)
    return Wrapper(beneath, _steering_variable(path, env) or (None if "/" in called else "PATH"))


def is_no_wrapper(path: str, details: str) -> bool:
    """Whether the program is surely the very compiler that printed `details`."""
    real = os.path.realpath(path)
    if is_script(path):
        return False
    if called := _called_as(path, details):
        return os.path.isabs(called) and os.path.realpath(called) == real
    return any(f"InstalledDir: {os.path.dirname(program)}\n" in details for program in (path, real))


def _called_as(path: str, details: str) -> str | None:
    if gcc := re.search(r"^COLLECT_GCC=(.+)$", details, re.MULTILINE):
        return gcc[1]
    clang = re.search(r"^InstalledDir: (.+)$", details, re.MULTILINE)
    if clang is None or "clang" in os.path.basename(os.path.realpath(path)):
        return None
    return os.path.join(clang[1], "clang++" if variables.is_cxx_driver(path) else "clang")


def _steering_variable(path: str, env: Mapping[str, str]) -> str | None:
    """The variable that the wrapper obeys. Each is set to a program that is not there, and it complains of one."""
    absent = {name: _NOWHERE + name for name in variables.WRAPPER_VARIABLES}
    answer = child.run([path, "-x", "c", "-E", os.devnull], {**env, **absent})
    named = re.search(rf"{_NOWHERE}(\w+)", answer.stderr + answer.stdout)
    return named[1] if named and named[1] in absent else None
