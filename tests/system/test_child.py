"""An interrupt ends every child, whenever it comes and whichever thread receives it."""

import signal
import subprocess
import threading
import time

import pytest

from cudafix.system import child


@pytest.mark.parametrize("while_starting", [True, False])
def test_an_interrupt_that_a_worker_receives_ends_its_child(monkeypatch, while_starting):
    start, results = subprocess.Popen, []

    def interrupt():
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    def start_and_interrupt(*arguments, **more):
        process = start(*arguments, **more)
        if while_starting:
            interrupt()
            child._stopping.wait(10)
        else:
            threading.Thread(target=interrupt).start()
        return process

    monkeypatch.setattr(subprocess, "Popen", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        child.parallel(lambda command: results.append(child.run(command, {}, 20)), [["/bin/sleep", "600"]])
    assert [(result.ok, result.timed_out) for result in results] == [(False, False)]
