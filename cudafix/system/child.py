"""Run a child that cannot hang us, and that leaves no process behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import IO, TypeVar

from cudafix.model.record import record

T = TypeVar("T")
R = TypeVar("R")
DEFAULT_PROBE_TIMEOUT = 20.0
_PARALLEL_PROBES = 8
_SIGNAL_POLL = 0.2
_STOPPING = "cudafix is stopping"
_running: set[int] = set()
_stopping = threading.Event()


@record
class Result:
    status: int | None
    """None if it did not start or ran out of time; `failure` says which."""
    stdout: str = ""
    stderr: str = ""
    failure: str | None = None
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        """One line on why it did not succeed."""
        lines = self.stderr.strip().splitlines()
        return self.failure or (lines[-1].strip() if lines else f"it exited with status {self.status}")


def probe_timeout() -> float:
    """Seconds that any one probed program may take; $CUDAFIX_PROBE_TIMEOUT changes it."""
    try:
        seconds = float(os.environ.get("CUDAFIX_PROBE_TIMEOUT", ""))
    except ValueError:
        return DEFAULT_PROBE_TIMEOUT
    return seconds if 0 < seconds < 86400 else DEFAULT_PROBE_TIMEOUT


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    timeout: float | None = None,
    *,
    cwd: str = "/",
    log: IO[bytes] | None = None,
) -> Result:
    """Run `command` in the C locale and its own process group. With `log`, all output goes there.

    The default folder is the root, so that nothing is picked up from the user's current one.
    """
    if _stopping.is_set():
        return Result(None, failure=_STOPPING)
    timeout = timeout or probe_timeout()
    output = log or subprocess.PIPE
    try:
        process = subprocess.Popen(
            command,
            env={**env, "LC_ALL": "C"},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        return Result(None, failure=f"it cannot be run ({error.strerror})")
    _running.add(process.pid)
    try:
        # An interrupt that came while it was being started did not find it among the running.
        if _stopping.is_set():
            return Result(None, failure=_STOPPING)
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        return Result(None, failure=f"it gave no answer in {timeout:g} s", timed_out=True)
    finally:
        reap(process)
    status = process.returncode
    failure = f"it was killed by a signal ({signal.strsignal(-status)})" if status < 0 else None
    return Result(status, os.fsdecode(stdout or b""), os.fsdecode(stderr or b""), failure)


def is_stopping() -> bool:
    """Whether an interrupt is ending the children, so that a failure says nothing of them."""
    return _stopping.is_set()


def reap(process: subprocess.Popen[bytes]) -> None:
    """End a child and all that it started."""
    _kill_group(process.pid)
    _running.discard(process.pid)
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
    # A process stuck inside the kernel driver does not die even now; do not wait for it.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout=2)


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def parallel(function: Callable[[T], R], items: Iterable[T], workers: int = _PARALLEL_PROBES) -> list[R]:
    """Map in threads, for work that waits on children. An interrupt ends them all at once."""
    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(function, item) for item in items]
        return [_result_of(future) for future in futures]
    except (KeyboardInterrupt, SystemExit):
        _stopping.set()
        for leader in list(_running):
            _kill_group(leader)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if threading.current_thread() is threading.main_thread():
            _stopping.clear()


def _result_of(future: Future[R]) -> R:
    # Python acts on a signal that another thread received only when the main one wakes.
    while not future.done():
        wait([future], _SIGNAL_POLL)
    return future.result()
