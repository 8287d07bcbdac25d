"""cudafix run"""

import errno
import os
import signal
from typing import Annotated

from typer import Argument

from cudafix.api.emit import planned_environment
from cudafix.cli.emit import lenient_plan
from cudafix.cli.flags import takes_options
from cudafix.cli.output import tell
from cudafix.inputs.options import Options
from cudafix.model.errors import InputError

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


@takes_options()
def run(options: Options, command: Annotated[list[str], Argument(metavar="-- COMMAND...")]) -> int:
    """Run a command in the planned environment."""
    if not command[0]:
        raise InputError("the command to run is empty")
    env = planned_environment(lenient_plan(options))
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # It replaces this process, so its streams, signals and status need no passing on.
        os.execvpe(command[0], command, env)
    except OSError as error:
        tell(f"cudafix: error: cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if error.errno == errno.ENOENT else _NOT_EXECUTABLE
