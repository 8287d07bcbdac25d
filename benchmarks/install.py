"""`cudafix install` against a hand-tuned `pip install`, and `plan --project` on large projects.

    python benchmarks/install.py build [--source DIR] [FLAGS OF CUDAFIX]
    python benchmarks/install.py read [FLAGS OF CUDAFIX]

`build` needs a Python with cudafix, CUDA torch, pip, setuptools and ninja, and no network. It installs one extension
three times, each into a venv that sees this Python's packages. The extension is DIR, or else the N-body example with
two more files that include torch's headers. Those take nearly all of a real extension's time, and most have several.
"""

from __future__ import annotations

import argparse
import os
import shutil
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CUDAFIX = (sys.executable, "-m", "cudafix")
SOURCE = '#include <vector>\n#include "part{}.h"\n' + "static int sum(int a, uint32_t b) {{ return a + b; }}\n" * 150
MORE_FILES = {
    "mass.cpp": "#include <torch/extension.h>\ntorch::Tensor mass(torch::Tensor bodies) { return bodies.sum(0); }\n",
    "shift.cpp": "#include <torch/extension.h>\ntorch::Tensor shift(torch::Tensor bodies) { return bodies + 1; }\n",
}
EXIT_BLOCKED = 3


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.wall:6.1f} s, {self.cpu:6.1f} s of CPU"

    def against(self, other: Cost) -> str:
        return f"{self}: {self.wall / other.wall:.3f} and {self.cpu / other.cpu:.3f}"


def measure(*command: str | Path, statuses: tuple[int, ...] = (0,)) -> Cost:
    """What a command and its children take."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    with process.stdout:
        printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        sys.exit(f"{printed}\n{command} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def venv_in(folder: Path) -> str:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "outer.pth").write_text("\n".join(site.getsitepackages()))
    return f"{folder}/bin/python"


def write_example(project: Path) -> None:
    measure(*CUDAFIX, "example", project)
    for name, text in MORE_FILES.items():
        (project / name).write_text(text)
    setup = project / "setup.py"
    setup.write_text(setup.read_text().replace('"nbody.cu"]', f'"nbody.cu", *{list(MORE_FILES)}]'))


def build(scratch: Path, source: str | None, flags: list[str]) -> None:
    project = scratch / "project"
    if source:
        shutil.copytree(source, project)
    else:
        write_example(project)
    # So that the first of the three does not also pay for reading torch from the disk.
    measure(sys.executable, "-c", "import torch.utils.cpp_extension")
    install = (*CUDAFIX, "install", *flags, "--no-deps", str(project), "--python")
    first, second = (measure(*install, venv_in(scratch / name)) for name in ("first", "second"))
    python = venv_in(scratch / "by-hand")
    emit = (*CUDAFIX, "emit", "--shell", "sh", *flags, "--project", str(project), "--python", python)
    pip = (python, "-m", "pip", "install", "--quiet", "--no-build-isolation", "--no-deps", "--no-index", project)
    by_hand = measure("sh", "-c", '. "$0" && exec "$@"', subprocess.check_output(emit, text=True).strip(), *pip)
    print(f"pip                   {by_hand}")
    print(f"install               {first.against(by_hand)} of pip")
    print(f"a second environment  {second.against(first)} of the first")


def read(scratch: Path, flags: list[str]) -> None:
    def best(*more: str | Path) -> Cost:
        runs = [measure(*CUDAFIX, "plan", *flags, *more, statuses=(0, EXIT_BLOCKED)) for _ in range(3)]
        return Cost(*map(min, zip(*runs, strict=True)))

    without = best()
    for count in (2_000, 20_000):
        for number in range(count):
            path = scratch / f"{count}/{number % 100}/part{number}{('.cu', '.h')[number % 2]}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(SOURCE.format(number + 1))
        added = Cost(
            *(one - other for one, other in zip(best("--project", scratch / str(count)), without, strict=True))
        )
        print(f"{count} files of 8 kB add {added.wall:.2f} s, {added.cpu:.2f} s of CPU and {added.mebibytes:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("part", choices=("build", "read"))
    parser.add_argument("--source")
    given, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CUDAFIX_HOME"] = f"{folder}/home"
        if given.part == "build":
            build(Path(folder), given.source, rest)
        else:
            read(Path(folder), rest)
