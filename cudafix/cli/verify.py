"""cudafix verify"""

import os
from typing import Annotated

from typer import Option

from cudafix.api.plan import plan_in_full
from cudafix.api.verify import prove
from cudafix.cli.fix_text import blocked_lines
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, reporter, show, tell
from cudafix.cli.report_text import report_lines
from cudafix.inputs.options import Options

RequireGpu = Annotated[bool, Option("--require-gpu", help="Fail if the checks could only be built.")]
Timeout = Annotated[int | None, Option(min=1, max=86400, metavar="SECONDS", help="The limit for each check.")]


@takes_options()
def verify(
    options: Options,
    current: Annotated[bool, Option("--current", help="Check the environment as it stands.")] = False,
    deep: Annotated[bool, Option("--deep", help="Build as heavy projects do; takes minutes.")] = False,
    require_gpu: RequireGpu = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> int:
    """Build and run an N-body kernel under the script, and check its numbers."""
    from cudafix.verify import VerifyOptions

    with tell.live():
        planned = plan_in_full(options, os.environ)
        how = VerifyOptions(deep, require_gpu, timeout, reporter.check, reporter)
        report = prove(planned, how, os.environ, current=current)
    if as_json:
        print_json(report.to_json())
    else:
        show(*report_lines(report, planned.plan, blocked_lines(planned.plan, options)))
    return report.exit_status
