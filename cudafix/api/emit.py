"""Write a plan as a script, a modulefile or a kernel spec, or give its environment."""

from __future__ import annotations

import contextlib

from cudafix.api.plan import Environment, or_ours
from cudafix.model.environment import after_sourcing
from cudafix.model.errors import CudafixError
from cudafix.model.plan import Plan
from cudafix.state.home import home_folder
from cudafix.state.memory import note_kept_file
from cudafix.state.usage import mark_newest


def write_script(plan: Plan, shell: str = "sh", *, output: str | None = None, env: Environment | None = None) -> str:
    """Write the script and the folders that it names, and return its path."""
    from cudafix.emit import emit
    from cudafix.emit.calling_shell import choose_shell

    home = home_folder(or_ours(env))
    path = emit(plan, home, choose_shell(shell), output)
    if output:
        note_kept_file(home, path)
    else:
        mark_newest(home, path)
    return path


def write_modulefile(plan: Plan, language: str, *, output: str | None = None, env: Environment | None = None) -> str:
    """Write a modulefile, for `lmod` or in `tcl`, and return its path."""
    from cudafix.emit.modulefiles import emit_modulefile

    home = home_folder(or_ours(env))
    path = emit_modulefile(plan, home, language, output)
    note_kept_file(home, path)
    return path


def write_kernel(plan: Plan, *, output: str | None = None, env: Environment | None = None) -> str:
    """Write a Jupyter kernel spec, and return its folder."""
    from cudafix.emit.kernel import emit_kernel

    home = home_folder(or_ours(env))
    folder = emit_kernel(plan, home, output)
    # Jupyter installs a copy, and the next emit replaces the original; this one keeps the copy's views.
    note_kept_file(home, write_script(plan, env=env))
    return folder


def planned_environment(plan: Plan, *, env: Environment | None = None) -> dict[str, str]:
    """`env` as it would be after sourcing the script, for handing to a child process."""
    from cudafix.emit import prepare, record_run

    env = or_ours(env)
    prepare(plan)
    # So that `clean` spares the views of a running job. A folder that cannot be written cannot be cleaned either.
    with contextlib.suppress(CudafixError):
        home = home_folder(env)
        mark_newest(home, record_run(plan, home))
    return after_sourcing(env, plan.settings)
