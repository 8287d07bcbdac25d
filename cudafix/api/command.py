"""The user's own command as the last check of `apply`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from cudafix.api.adjusting import Adjuster
from cudafix.api.emit import planned_environment
from cudafix.api.plan import Planned, working_folder
from cudafix.model.errors import InputError
from cudafix.model.installation import Tried
from cudafix.state.cures import remember_cure
from cudafix.state.logs import new_log
from cudafix.system.watched import run_watched

MOST_RUNS = 4


def pass_command(command: Sequence[str], planned: Planned, adjuster: Adjuster) -> tuple[Planned, Tried]:
    """Run the command until it passes, and remember what that took. Gives the plan that it last ran under."""
    reporter, home = adjuster.reporter, planned.request.home

    def attempt(under: Planned) -> str | None:
        reporter.quote(f"Running {shlex.join(command)}")
        log = new_log(home, "command")
        result = run_watched(command, planned_environment(under.plan, env=adjuster.env), os.curdir, log, reporter.quote)
        if result.failure:
            raise InputError(result.failure)
        if not result.ok:
            return log
        os.unlink(log)
        return None

    planned, tried = adjuster.until_it_passes(planned, attempt, MOST_RUNS)
    if tried.failure is None and adjuster.cure.words:
        remember_cure(home, planned.host, working_folder(planned.request), adjuster.cure)
    return planned, tried
