"""What judging the packages costs: the first time, from the cache, and as their number grows.

    python benchmarks/packages.py [PYTHON]

PYTHON is a real environment with torch, the larger the better. Without it only the growth is measured.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

_RUNS = 3
# The same plan in one process, with and without the packages; it prints the seconds that they add and its peak MiB.
_AUDIT = """
import os, resource, sys, time
from dataclasses import replace
from cudafix.api.request import read_request
from cudafix.inputs.options import Options
from cudafix.probe import probe
from cudafix.resolve import resolve

request = read_request(Options(driver="580", gpus=["H100"]), os.environ)
host = probe(os.environ, python=sys.argv[1])
resolve(host, request)
started = time.process_time()
resolve(host, request)
bare = time.process_time() - started
started = time.process_time()
from cudafix.probe.packages import with_packages
plan = resolve(replace(host, python=with_packages(host.python, os.environ, host.system.machine, request.home)), request)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(time.process_time() - started - bare, peak, len(plan.packages))
"""


def audit(python: str, home: str) -> tuple[float, ...]:
    """Returns the CPU seconds that the packages add to a plan, its peak MiB, and how many were judged."""
    env = {**os.environ, "CUDAFIX_HOME": home}
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", _AUDIT, python], env=env).split()))


def first_and_later(python: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    firsts, laters = [], []
    for _ in range(_RUNS):
        with tempfile.TemporaryDirectory() as home:
            firsts.append(audit(python, home))
            laters.append(audit(python, home))
    return min(firsts), min(laters)


def import_torch(python: str) -> float:
    """Returns the CPU seconds of `import torch`, at best."""
    question = "import time; started = time.process_time(); import torch; print(time.process_time() - started)"
    # The first run compiles what the installer did not.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return min(float(subprocess.check_output([python, "-c", question], env=env)) for _ in range(3))


def crowded(folder: Path, count: int) -> str:
    """Makes a venv of packages that each have 20 modules, and one in ten a compiled one, and returns its Python."""
    venv.create(folder)
    site = next(folder.glob("lib/python3*/site-packages"))
    library = folder / "library.so"
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", library], input=b"int answer;", check=True)
    for number in range(count):
        name = f"package{number}"
        files = [f"{name}/module{module}.py" for module in range(20)]
        (site / name).mkdir()
        if number % 10 == 0:
            files.append(f"{name}/_C.so")
            shutil.copy(library, site / files[-1])
        (metadata := site / f"{name}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (metadata / "RECORD").write_text("".join(f"{file},sha256={number},1\n" for file in files))
    return str(folder / "bin/python")


def main() -> None:
    started = time.monotonic()
    for python in sys.argv[1:]:
        (seconds, peak, judged), (later, *_) = first_and_later(python)
        print(f"import torch: {import_torch(python):.2f} s")
        print(f"first audit, {judged:.0f} packages judged: {seconds:.2f} s, {peak:.0f} MiB at the peak")
        print(f"a later one adds {later * 1000:.0f} ms")
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            (seconds, *_), (later, *_) = first_and_later(crowded(Path(folder), count))
        print(f"{count} packages: {seconds * 1000:.0f} ms at first, {later * 1000:.0f} ms later")
    print(f"(CPU time, best of {_RUNS}; the benchmark took {time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
