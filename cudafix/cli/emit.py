"""cudafix emit"""

import os
import shlex
import sys
from typing import Annotated

from typer import Option

from cudafix.api.emit import plan_to_serve, write_env_file, write_kernel, write_modulefile, write_script
from cudafix.cli import completion
from cudafix.cli.completion import FORMATS
from cudafix.cli.fix_text import blocked_lines, command_lines, has_own_fix, way_lines
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, reporter, tell
from cudafix.emit.calling_shell import choose_shell
from cudafix.inputs.options import Options
from cudafix.model.errors import EXIT_OK, BlockedError, InputError
from cudafix.model.fix import APPLY_REPAIR
from cudafix.model.json_records import SCHEMA
from cudafix.model.plan import Plan

_FORMAT = f"What to write: {', '.join(FORMATS)}. Default: script."


def lenient_plan(options: Options) -> Plan:
    """Serve what is ready and name the rest, unless the user asked for something that is blocked."""
    plan = plan_to_serve(options)
    tell(*list(blocked_lines(plan, options))[1:])
    if plan.blocks and (options.consumers or not plan.ready):
        raise BlockedError(f"cannot serve {', '.join(block.consumer for block in plan.blocks)}")
    for finding in plan.findings:
        matters_now = finding.severity == "error" or finding.is_side_effect or finding.id == "node-not-probed"
        if matters_now and has_own_fix(finding, plan):
            reporter.warn(finding.message)
            is_repair = finding.action and finding.action.changes
            ways = (APPLY_REPAIR.carrying(options.as_flags()) if is_repair else finding.remedy).ways
            tell(*way_lines(ways, "Fix", "  "))
    return plan


@takes_options()
def emit(
    options: Options,
    shell: Annotated[
        str | None,
        Option(
            metavar="sh|fish|csh",
            help="The script's shell. Default: the calling one.",
            autocompletion=completion.shells,
        ),
    ] = None,
    form: Annotated[
        str, Option("--format", metavar="FORMAT", help=_FORMAT, autocompletion=completion.formats)
    ] = "script",
    output: Annotated[str | None, Option("-o", "--output", metavar="FILE", help="Write it here.")] = None,
    as_json: Json = False,
) -> int:
    """Write the script that sets the environment up, and print its path."""
    form, output = form.strip().lower(), output and os.path.expanduser(output)
    if form not in FORMATS:
        raise InputError(f"--format {form}: no such format", f"Choose from {', '.join(FORMATS)}.")
    dialect = choose_shell(shell)
    if shell and form != "script" and (form, dialect) != ("env", "sh"):
        raise InputError(f"--shell does not apply to --format {form}", "With --format env, --shell sh adds quotes.")
    plan = lenient_plan(options)
    if form == "script":
        path = write_script(plan, dialect, output=output, say=tell)
    elif form == "env":
        path = write_env_file(plan, quoted=bool(shell), output=output, say=tell)
    else:
        path = _kernel(plan, output) if form == "jupyter" else _modulefile(plan, form, output)
    if as_json:
        print_json({"schema": SCHEMA, "script": path, "plan": plan.to_json()})
    else:
        sys.stdout.buffer.write(os.fsencode(path) + b"\n")
    return EXIT_OK


def _modulefile(plan: Plan, language: str, output: str | None) -> str:
    from cudafix.emit.modulefiles import closed_folder

    path = write_modulefile(plan, language, output=output, say=tell)
    family, version = os.path.split(path.removesuffix(".lua"))
    folder, name = os.path.split(family)
    load = f"module use {shlex.quote(folder)}; module load {shlex.quote(f'{name}/{version}')}"
    tell(*command_lines("Load it with", load))
    if closed := closed_folder(plan):
        reporter.note(f"it points into {closed}, which others cannot enter. To publish it, move CUDAFIX_HOME.")
    return path


def _kernel(plan: Plan, output: str | None) -> str:
    from cudafix.emit.kernel import has_ipykernel

    folder = write_kernel(plan, output=output, say=tell)
    if plan.python and not has_ipykernel(plan.python, os.environ):
        install = shlex.join([plan.python.executable, "-m", "pip", "install", "ipykernel"])
        reporter.warn(f"the kernel will not start until you run: {install}")
    if not output:
        tell(*command_lines("Install it with", f"jupyter kernelspec install --user {shlex.quote(folder)}"))
    return folder
