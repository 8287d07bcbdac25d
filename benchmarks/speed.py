"""How fast `plan`, `emit` and the script are, beside the tools that only diagnose.

    python benchmarks/speed.py

It installs the `doctor` fixture (CUDA torch and cuda-doctor), and needs strace.
"""

from __future__ import annotations

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))
from fixtures import ensure

CUDAFIX = str(Path(sys.executable).with_name("cudafix"))
ROUNDS = 11
FILE_CALLS = "%file,getdents64"
# wait4 counts the biggest of a process and its children; this gives cudafix's own.
OWN_MEMORY = """
import re, sys
from cudafix.cli import main
main()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def median_seconds(commands: dict[str, list[str]], rounds: int = ROUNDS) -> dict[str, float]:
    """The commands take turns, so that a busy spell weighs on them all. The first round warms the caches."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            started = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True)
            times[name].append(time.perf_counter() - started)
            if command[0] == CUDAFIX and done.returncode:
                raise SystemExit(f"{name} failed:\n{done.stdout}{done.stderr}")
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def mebibytes(arguments: Sequence[str]) -> float:
    done = subprocess.run([sys.executable, "-c", OWN_MEMORY, *arguments], capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def system_calls(kinds: str, command: Sequence[str], *flags: str) -> int:
    with tempfile.NamedTemporaryFile("r") as trace:
        subprocess.run(
            ["strace", *flags, "-o", trace.name, f"-etrace={kinds}", *command], capture_output=True, check=True
        )
        return sum(bool(re.match(r"(\d+ +)?\w+\(", line)) for line in trace)


def against_rivals() -> None:
    venv = ensure("doctor")
    os.environ.update(VIRTUAL_ENV=str(venv), PATH=f"{venv}/bin:{os.environ['PATH']}")
    rivals = {
        "torch.utils.collect_env": [f"{venv}/bin/python", "-m", "torch.utils.collect_env"],
        "cuda-doctor diagnose": [f"{venv}/bin/cuda-doctor", "diagnose"],
    }
    ours = {f"cudafix {name}": [CUDAFIX, name, "--search", str(ensure("conda-13.0"))] for name in ("plan", "emit")}
    seconds = median_seconds(rivals | ours)
    fastest = min(seconds[name] for name in rivals)
    for name in rivals:
        print(f"{name:26}{seconds[name]:7.3f} s")
    for name, command in ours.items():
        ratio, memory = fastest / seconds[name], mebibytes(command[1:])
        print(f"{name:26}{seconds[name]:7.3f} s  {ratio:5.1f} times faster (target 15)  {memory:.0f} MiB (target 50)")
    emitted = subprocess.run([*ours["cudafix emit"], "--shell", "sh"], capture_output=True, text=True, check=True)
    for shell in filter(shutil.which, ("bash", "dash", "zsh", "ksh")):
        started = system_calls("clone,clone3,fork,vfork", [shell, "-c", '. "$0"', emitted.stdout.strip()], "-f")
        print(f"{'sourcing in ' + shell:26}{started:7} processes started (target 0)")


def many_parts(folder: Path, count: int) -> str:
    """That many toolkits and that many compilers, each real and distinct, through hard links."""
    toolkit, compiler = ensure("conda-13.0"), ensure("gcc-13")
    for number in range(count):
        shutil.copytree(toolkit, folder / f"cuda-{number}", symlinks=True, copy_function=os.link, ignore=deep_headers)
        (folder / f"gcc-{number}/bin").mkdir(parents=True)
        for entry in compiler.iterdir():
            if entry.name != "bin":
                (folder / f"gcc-{number}" / entry.name).symlink_to(entry)
        for driver in ("gcc", "g++"):
            os.link(next(compiler.glob(f"bin/*-{driver}")).resolve(), folder / f"gcc-{number}/bin" / driver)
    return str(folder)


def deep_headers(folder: str, names: list[str]) -> list[str]:
    """The probe never looks below these, and they hold most of a toolkit's files."""
    return names if os.path.basename(folder) in ("cccl", "cooperative_groups", "conda-meta") else []


def scaling() -> None:
    with tempfile.TemporaryDirectory(dir=ensure("gcc-13").parent) as scratch:
        commands = {
            str(count): [CUDAFIX, "plan", "--search", many_parts(Path(scratch, str(count)), count)]
            for count in (30, 300)
        }
        seconds = median_seconds(commands, rounds=3)
        for count, command in commands.items():
            calls = system_calls(FILE_CALLS, command, "-f")
            print(f"{'plan, ' + count + ' of each':26}{seconds[count]:7.3f} s  {calls} file-system calls in all")
        first = system_calls(FILE_CALLS, [*commands["30"], "--refresh"], "-f")
        print(f"{'a first plan, 30 of each':35}  {first} (the target for a repeated one is under 4000)")
    print(f"{'300 against 30':26}{seconds['300'] / seconds['30']:7.1f} times the time (target 10)")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as home:
        os.environ["CUDAFIX_HOME"] = home
        against_rivals()
        scaling()
