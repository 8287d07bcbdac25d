"""Lmod and Environment Modules, run in children so that the caller's shell stays as it is."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from cudafix.model.environment import path_entries
from cudafix.model.record import record
from cudafix.system import child
from cudafix.system.files import is_program

_BELOW_MODULESHOME = ("libexec/lmod", "libexec/modulecmd.tcl", "bin/modulecmd")
_EVAL_THEN_LIST = 'lister=$1; shift; eval "$("$@")" >&2; exec "$lister" -0'
# Lmod writes a cache into the user's home whenever a command takes longer than LMOD_SHORT_TIME.
_QUIET = {"LMOD_SHORT_TIME": "86400", "LMOD_REDIRECT": "no", "LMOD_PAGER": "none", "MODULES_COLOR": "never"}
# Sites and users can make `avail` list folders alone, say nothing, or add to each name.
_PLAIN_LIST = {
    "MODULES_AVAIL_INDEPTH": "1",
    "MODULES_AVAIL_TERSE_OUTPUT": "modulepath:alias",
    "MODULES_VERBOSITY": "normal",
}


@record
class ModuleTool:
    command: tuple[str, ...]

    def visible(self, env: Mapping[str, str], folders: Sequence[str], stems: Sequence[str]) -> set[str] | None:
        """What `module avail` shows in these folders, which leaves out what the site hides. None if it fails."""
        # Lmod would take the search path from its own record instead.
        asked = {name: value for name, value in env.items() if not name.startswith(("_ModuleTable", "__LMOD_REF"))}
        answer = child.run(
            [*self.command, "sh", "-t", "avail", *stems], asked | _QUIET | _PLAIN_LIST | _module_path(folders)
        )
        return set(re.findall(r"^[^\s(<]+", answer.stderr, re.MULTILINE)) if answer.ok else None

    def after(self, env: Mapping[str, str], *arguments: str) -> tuple[dict[str, str] | None, str]:
        """The environment after `module ARGUMENTS`, and what it said."""
        shell = "bash" if is_program("/bin/bash") else "sh"
        lister = shutil.which("env", path=os.defpath) or "env"
        command = [f"/bin/{shell}", "-c", _EVAL_THEN_LIST, shell, lister, *self.command, shell, *arguments]
        answer = child.run(command, {**env, **_QUIET})
        said = answer.failure or " ".join(answer.stderr.split())
        entries = (entry.partition("=") for entry in answer.stdout.split("\0") if entry)
        return {name: value for name, _, value in entries} if answer.ok else None, said

    def load(self, env: Mapping[str, str], name: str) -> dict[str, str] | str:
        """The environment with a module loaded, or why there is none. Environment Modules exits 0 either way."""
        loaded, said = self.after(env, "load", name)
        if loaded and name in path_entries(loaded, "LOADEDMODULES"):
            return loaded
        said = re.sub(r"^.*?(detected the following error|ERROR):\s*", "", said)
        return re.split(r" While processing| Please check", said)[0][:300] or "it did not load"


def _module_path(folders: Sequence[str]) -> dict[str, str]:
    return {"MODULEPATH": ":".join(folders)}


def find_module_tool(env: Mapping[str, str]) -> ModuleTool | None:
    """The site's Lmod or Environment Modules, found by the variables that its start-up script exports.

    `module` itself is only a shell function.
    """
    named = [env.get("LMOD_CMD", ""), env.get("MODULES_CMD", "")]
    named += (os.path.join(env.get("MODULESHOME", ""), below) for below in _BELOW_MODULESHOME)
    for path in filter(os.path.isabs, named):
        if is_program(path):
            return ModuleTool((path,))
        if path.endswith(".tcl") and os.path.isfile(path) and (tclsh := shutil.which("tclsh", path=os.defpath)):
            return ModuleTool((tclsh, path))
    return None
