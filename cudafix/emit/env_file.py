"""The script's result as plain NAME=value lines, for --env-file, CI and editors."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from cudafix.emit import deliver, prepare, refuse_unless_file, script_path
from cudafix.model.environment import after_sourcing
from cudafix.model.errors import CudafixError
from cudafix.model.plan import Plan
from cudafix.model.reporter import Reporter

_SPECIAL_TO_SHELLS = re.compile(r"""[\s;&|<>()$`"'\\]""")


def emit_env_file(
    plan: Plan, home: str, env: Mapping[str, str], output: str | None, reporter: Reporter, *, quoted: bool
) -> str:
    """Write the values that the script's variables would have in `env`. One that it unsets is left empty."""
    refuse_unless_file(output)
    after = after_sourcing(env, plan.settings)
    names = dict.fromkeys(setting.name for setting in plan.settings)
    values = {name: after.get(name, "") for name in names if name in after or name in env}
    if broken := [name for name, value in values.items() if "\n" in value or "\r" in value]:
        raise CudafixError(f"{broken[0]} has a line break, which --format env cannot hold", "Use --format script.")
    if plan.target.compat:
        reporter.warn("forward compatibility is left out, as these lines cannot tell which driver they meet.")
    if quoted:
        values = {name: shlex.quote(value) for name, value in values.items()}
    elif special := [name for name, value in values.items() if _SPECIAL_TO_SHELLS.search(value)]:
        reporter.note(f"Apptainer reads these lines as shell code, and needs --shell sh for {', '.join(special)}.")
    prepare(plan)
    text = "".join(f"{name}={value}\n" for name, value in values.items())
    return deliver(text, home, output, script_path(plan, home, text, "env"), reporter)
