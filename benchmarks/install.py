"""`cudafix install` against a hand-tuned `pip install`, and `plan --project` on large projects.

    python benchmarks/install.py build [FLAGS OF CUDAFIX]     with a Python that has CUDA torch, pip and cudafix
    python benchmarks/install.py read [FLAGS OF CUDAFIX]

`build` installs the N-body example three times, each into a venv that sees this Python's packages.
"""

from __future__ import annotations

import os
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CUDAFIX = (sys.executable, "-m", "cudafix")
SOURCE = '#include <vector>\n#include "part{}.h"\n' + "static int sum(int a, uint32_t b) {{ return a + b; }}\n" * 150


def measure(*command: str | Path) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in MiB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def venv_in(folder: Path) -> str:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "outer.pth").write_text("\n".join(site.getsitepackages()))
    return f"{folder}/bin/python"


def build(scratch: Path, flags: list[str]) -> None:
    measure(*CUDAFIX, "example", scratch / "nbody")
    first, _ = measure(*CUDAFIX, "install", *flags, "--python", venv_in(scratch / "first"), scratch / "nbody")
    second, _ = measure(*CUDAFIX, "install", *flags, "--python", venv_in(scratch / "second"), scratch / "nbody")
    python = venv_in(scratch / "by-hand")
    script = subprocess.check_output([*CUDAFIX, "emit", "--shell", "sh", *flags, "--python", python], text=True).strip()
    pip = (python, "-m", "pip", "install", "--quiet", "--no-build-isolation", "--no-deps", scratch / "nbody")
    by_hand, _ = measure("sh", "-c", '. "$0" && exec "$@"', script, *pip)
    print(f"pip {by_hand:.1f} s; install {first:.1f} s, {first / by_hand:.2f} of pip")
    print(f"a second environment {second:.1f} s, {second / first:.3f} of the first")


def read(scratch: Path, flags: list[str]) -> None:
    def best(*more: str | Path) -> tuple[float, float]:
        return min(measure(*CUDAFIX, "plan", *flags, *more) for _ in range(3))

    seconds, memory = best()
    for count in (2_000, 20_000):
        for number in range(count):
            path = scratch / f"{count}/{number % 100}/part{number}{('.cu', '.h')[number % 2]}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(SOURCE.format(number + 1))
        with_project = best("--project", scratch / str(count))
        print(f"{count} files of 8 kB add {with_project[0] - seconds:.2f} s and {with_project[1] - memory:.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CUDAFIX_HOME"] = f"{folder}/home"
        {"build": build, "read": read}[sys.argv[1]](Path(folder), sys.argv[2:])
