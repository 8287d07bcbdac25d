"""Run a long command whose output is both kept and followed, and leave no process behind."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Mapping, Sequence

from cudafix.system.child import Result, reap
from cudafix.system.files import writing


def run_watched(
    command: Sequence[str], env: Mapping[str, str], cwd: str, log: str, on_line: Callable[[str], None]
) -> Result:
    """Run `command`, adding each line of its output to the file `log` and handing it to `on_line`."""
    try:
        process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return Result(None, failure=f"{command[0]} cannot be run ({error.strerror})")
    assert process.stdout is not None
    try:
        with writing(log), open(log, "ab", buffering=0) as kept:
            for line in process.stdout:
                kept.write(line)
                on_line(line.decode(errors="replace").rstrip())
        return Result(process.wait())
    finally:
        reap(process)
