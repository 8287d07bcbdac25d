"""cudafix run"""

import errno
import os
import signal
from typing import Annotated

from typer import Argument

from cudafix.api.emit import foreign_program, planned_environment
from cudafix.cli.emit import lenient_plan
from cudafix.cli.flags import takes_options
from cudafix.cli.output import reporter, tell
from cudafix.inputs.options import Options
from cudafix.model.errors import InputError

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


@takes_options()
def run(
    options: Options,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The command and its arguments.")],
) -> int:
    """Run a command under the script, and leave this shell as it is."""
    if not command[0]:
        raise InputError("the command to run is empty")
    plan = lenient_plan(options)
    env = planned_environment(plan)
    if options.python and plan.python and (other := foreign_program(command[0], plan.python, env)):
        reporter.warn(f"{other} belongs to another environment than {plan.python.executable}, which this plan is for")
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # It replaces this process, so its streams, signals and status need no passing on.
        os.execvpe(command[0], command, env)
    except OSError as error:
        tell(f"cudafix: error: cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if error.errno == errno.ENOENT else _NOT_EXECUTABLE
