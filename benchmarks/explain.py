"""CPU time and peak memory of `cudafix explain --log-only` on large logs of several shapes.

python benchmarks/explain.py [MEGABYTES]
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ERROR = "RuntimeError: CUDA error: CUDA driver is a stub library\n"
SHAPES: dict[str, Callable[[int], str]] = {
    "training": lambda n: f"[rank{n % 64}]: 2026-01-05 10:{n % 60:02}:07,{n % 999} step {n} loss {1 / (n + 1):.6f}\n",
    "build": lambda n: (
        f"[{n}/99999] /usr/local/cuda/bin/nvcc -I/opt/torch/include -gencode=arch=compute_80,code=sm_80 -c k{n}.cu\n"
        f'k{n}.cu({n % 500}): warning #177-D: variable "error_code" was declared but never referenced\n'
    ),
    "coloured": lambda n: (
        f"\x1b[32mINFO\x1b[0m \x1b[1mbatch {n}\x1b[0m: library version checked, not found in cache\r\n"
    ),
    "one line": lambda n: f"batch {n} requires no error handling; ",
    "64 ranks": lambda n: f"[rank{n % 64}]: {ERROR}",
    "near misses": lambda n: f"skipped: [Errno 2] No such file or directory: '/data/{n}.png'\n",
    "fallbacks": lambda n: f"INFO: could not load shard {n}, cache is not available; torch 2.{n % 9} goes on\n",
    "tracebacks": lambda n: (
        f'Traceback (most recent call last):\n  File "/v/site-packages/data/load.py", line {n}, in read\n'
        f"ValueError: sample {n} has no label, skipped\n"
    ),
    "short lines": lambda n: f"{n % 10}\n",
}


def measure(line: Callable[[int], str], megabytes: int, path: Path) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    with path.open("w", newline="") as file:
        block = "".join(map(line, range(10_000)))
        for _ in range(-(-megabytes * 10**6 // len(block))):
            file.write(block)
        file.write(ERROR)
    command = [sys.executable, "-m", "cudafix", "explain", "--log-only", "--json", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        answer = json.load(child.stdout) if child.stdout else {}
        usage = os.wait4(child.pid, 0)[2]
    if [cause["id"] for cause in answer["causes"]] != ["stub-libcuda-loaded"]:
        raise SystemExit(f"the error at the end was missed: {answer}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"{'log':12} {megabytes // 10:>6} MB {megabytes:>6} MB  peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for name, line in SHAPES.items():
            small, _ = measure(line, megabytes // 10, Path(folder, "log"))
            large, memory = measure(line, megabytes, Path(folder, "log"))
            print(f"{name:12} {small:7.2f} s {large:7.2f} s  {memory:7.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
