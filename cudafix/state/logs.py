"""The log of a build or of the user's command, which outlives the run only if that fails."""

from __future__ import annotations

import os
import time

from cudafix.state.home import LOGS
from cudafix.system.files import make_folder, writing


def new_log(home: str, name: str) -> str:
    """The path of a new, empty log."""
    path = os.path.join(home, LOGS, time.strftime(f"cudafix-{LOGS}-%Y%m%d-%H%M%S-{name}_{os.urandom(4).hex()}"))
    with writing(path):
        make_folder(os.path.dirname(path))
        open(path, "x").close()
    return path
