"""On a GPU: `verify` against a usual load_inline build and run, and all frameworks against the slowest alone.

    python benchmarks/verify_on_gpu.py

Run it with the Python that has cudafix, CUDA torch and the other frameworks.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time

from cudafix.system.templates import template_path

CUDAFIX = (sys.executable, "-m", "cudafix")
USUAL = '''
import sys, torch
from torch.utils.cpp_extension import load_inline
kernel = """
#include "nbody.cu"
torch::Tensor forces(torch::Tensor bodies) {
    auto out = torch::empty({bodies.size(0), 3}, bodies.options());
    launch_accelerations(bodies.data_ptr<float>(), out.data_ptr<float>(), bodies.size(0), 0.01f, nullptr);
    return out;
}
"""
module = load_inline("usual", "torch::Tensor forces(torch::Tensor);", kernel, functions=["forces"],
                     extra_include_paths=[sys.argv[1]], build_directory=sys.argv[2])
assert module.forces(torch.rand(1000, 4, device="cuda")).isfinite().all()
'''


def seconds(*command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""})
    return time.perf_counter() - started


def main() -> None:
    plan = json.loads(subprocess.run([*CUDAFIX, "plan", "--json"], capture_output=True, check=True).stdout)
    # So that no row pays for reading torch from disk.
    seconds(sys.executable, "-c", "import torch.utils.cpp_extension, torch._inductor.compile_fx")
    alone = {name: seconds(*CUDAFIX, "verify", "--require-gpu", "--for", name) for name in plan["consumers"]}
    together = seconds(*CUDAFIX, "verify", "--require-gpu")
    with tempfile.TemporaryDirectory() as folder:
        usual = seconds(sys.executable, "-c", USUAL, template_path("nbody"), folder)
    for name, taken in {**alone, "all together": together, "usual load_inline": usual}.items():
        print(f"{name:20}{taken:6.1f} s")
    print(f"torch-ext / usual load_inline:  {alone['torch-ext'] / usual:.2f}  (target: at most 0.25)")
    print(f"all together / slowest alone:   {together / max(alone.values()):.2f}  (target: at most 2)")


if __name__ == "__main__":
    main()
