"""cudafix plan"""

import os
from typing import Annotated

from typer import Option

from cudafix.api.plan import make_plan
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, show
from cudafix.cli.plan_text import plan_lines
from cudafix.inputs.options import Options
from cudafix.inputs.snapshot_file import read_snapshot
from cudafix.model.errors import EXIT_FAILED, InputError


@takes_options()
def plan(
    options: Options,
    why: Annotated[bool, Option("--why", help="List the rejected candidates.")] = False,
    check: Annotated[bool, Option("--check", help="Exit 1 if the environment has an error now.")] = False,
    replay: Annotated[str | None, Option(metavar="FILE", help="Plan from a snapshot; run nothing.")] = None,
    as_json: Json = False,
) -> int:
    """Show what is wrong now, what would work and why, and what would change."""
    if replay is not None and (options.python or options.search or options.refresh):
        hint = "Give them to cudafix probe when you take the snapshot."
        raise InputError(
            "--replay plans from the snapshot alone, so --python, --search and --refresh cannot apply", hint
        )
    made = make_plan(options, host=None if replay is None else read_snapshot(os.path.expanduser(replay)))
    if as_json:
        print_json(made.to_json())
    else:
        show(*plan_lines(made, options, why=why))
    return made.exit_status or (EXIT_FAILED if check and made.has_errors else 0)
