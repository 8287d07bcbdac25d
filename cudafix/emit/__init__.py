"""Plan -> the script, and the folders that it names."""

from __future__ import annotations

import os

from cudafix.emit.folders import write_folder
from cudafix.emit.shells import SHELLS
from cudafix.model.digests import digest
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.plan import Plan
from cudafix.model.reporter import SILENT, Reporter
from cudafix.state.home import SCRIPTS
from cudafix.state.user_files import write_user_file
from cudafix.system.files import write_atomically


def prepare(plan: Plan) -> None:
    """Make the views and other folders that the plan's settings point at."""
    if not plan.ready:
        raise BlockedError("nothing is ready, so there is no environment to set up", "See: cudafix plan")
    for folder in plan.folders:
        write_folder(folder)


def emit(plan: Plan, home: str, shell: str = "sh", output: str | None = None, reporter: Reporter = SILENT) -> str:
    """Write the script and return its absolute path."""
    refuse_unless_file(output)
    prepare(plan)
    text = SHELLS[shell].script(plan)
    return deliver(text, home, output, script_path(plan, home, text, shell), reporter)


def deliver(text: str, home: str, output: str | None, default: str, reporter: Reporter) -> str:
    """Write to the path that the user named, else to our own, and return it."""
    if output:
        write_user_file(home, os.path.abspath(output), text, reporter)
    else:
        write_atomically(default, text)
    return os.path.abspath(output or default)


def record_run(plan: Plan, home: str) -> str:
    """Write the script that a process is given in effect, under a name that replaces no emitted one."""
    text = SHELLS["sh"].script(plan)
    path = script_path(plan, home, text, "run")
    write_atomically(path, text)
    return path


def refuse_unless_file(output: str | None) -> None:
    if output and (output.endswith("/") or (os.path.exists(output) and not os.path.isfile(output))):
        raise InputError(f"-o {output} is not a regular file", "Give the path of the file to write.")


def script_path(plan: Plan, home: str, text: str, extension: str) -> str:
    """The default path of a script, named by its Python, target and content.

    That way no run ever changes what a job is about to source.
    """
    served = (plan.python and plan.python.prefix, plan.target.driver, plan.target.sms, plan.ready)
    return os.path.join(home, SCRIPTS, f"{digest(repr(served), 8)}-{digest(text, 8)}.{extension}")
