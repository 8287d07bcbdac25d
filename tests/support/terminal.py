"""A command on a real pseudo-terminal of 80 columns, and what a user then sees on it."""

import contextlib
import os
import pty
import re
import select
import struct
import subprocess
import termios
from fcntl import ioctl

COLUMNS = 80
_PATIENCE = 120


class Terminal:
    def __init__(self, cli, *command, stdout=None):
        self.keyboard, device = pty.openpty()
        ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 24, COLUMNS, 0, 0))
        self.written = b""
        # As the leader of a session with this terminal, it gets the signals that keys send.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            env={"TERM": "xterm", **cli.env},
            cwd=cli.folder,
            stdin=device,
            stdout=stdout or device,
            stderr=device,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def _read(self):
        assert select.select([self.keyboard], [], [], _PATIENCE)[0], self.written
        with contextlib.suppress(OSError):
            self.written += os.read(self.keyboard, 65536)
            return True
        return False

    def wait_for(self, text):
        while not any(text in line for line in self.screen):
            assert self._read(), self.written

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def finish(self):
        """The exit status, once all has been read."""
        while self._read():
            pass
        return self.process.wait()

    @property
    def screen(self):
        """The lines that are left after every erasure and move of the cursor."""
        lines, row = [""], 0
        for token in re.findall(r"\x1b\[[\d;?]*\w|[^\r]", self.written.decode(errors="replace")):
            if token == "\n":
                row += 1
                lines += [""] * (row == len(lines))
            elif token == "\x1b[1A":
                row -= 1
            elif token == "\x1b[2K":
                lines[row] = ""
            elif len(token) == 1:
                lines[row] += token
        return "\n".join(lines).rstrip().split("\n")
