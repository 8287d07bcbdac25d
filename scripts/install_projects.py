"""Install CUDA extensions from their PyPI source packages with `cudafix install`, starting from a broken environment.

    python scripts/install_projects.py VENV [--only NAME]... [-- FLAGS OF CUDAFIX INSTALL]

VENV must have CUDA torch, and is changed. With a GPU, one operation of each package is then checked.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys

BROKEN = {
    "CUDA_HOME": "/opt/cuda-gone",
    "CC": "/usr/bin/gcc-5",
    "CXX": "/usr/bin/g++-5",
    "TORCH_CUDA_ARCH_LIST": "3.7+PTX;5.0;7.5",
}
USES = {
    "torchsort==0.1.9": """
import torchsort
ranks = torchsort.soft_rank(torch.tensor([[3.0, 1.0, 2.0]], device="cuda"), regularization_strength=0.01)
assert ranks.round().tolist() == [[3, 1, 2]]
""",
    "chamferdist==1.0.3": """
from chamferdist import ChamferDistance
one, other = torch.rand(2, 1, 50, 3, device="cuda")
nearest = (one[0, :, None] - other[0]).square().sum(-1).min(1).values
assert torch.allclose(ChamferDistance()(one, other), nearest.sum(), rtol=1e-4)
""",
    "diso==0.1.4": """
from diso import DiffMC
axis = torch.linspace(-1, 1, 32, device="cuda")
ball = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij")).norm(dim=0) - 0.5
points, _ = DiffMC(dtype=torch.float32).cuda()(ball)
assert abs((points - 0.5).norm(dim=1).mean().item() - 0.25) < 0.01
""",
    "torch-scatter==2.1.2": """
from torch_scatter import scatter_max
largest, _ = scatter_max(torch.tensor([1.0, 5.0, 2.0], device="cuda"), torch.tensor([0, 0, 1], device="cuda"))
assert largest.tolist() == [5, 2]
""",
    "torch-linear-assignment==0.1.0": """
from torch_linear_assignment import _backend
columns, _ = _backend.batch_linear_assignment(torch.tensor([[[2.0, 1.0], [1.0, 2.0]]], device="cuda"))
assert columns.tolist() == [[1, 0]]
""",
    "pycuda==2026.1": """
import pycuda.autoinit, pycuda.gpuarray, numpy
assert (pycuda.gpuarray.to_gpu(numpy.ones(3, numpy.float32)) * 2).get().tolist() == [2, 2, 2]
""",
}


def install(requirement: str, venv: str, flags: list[str]) -> bool:
    """Install one package, try it where its code has loaded on a GPU, and print how it went."""
    env = {**os.environ, **BROKEN}
    command = [
        sys.executable,
        "-m",
        "cudafix",
        "install",
        "--json",
        "--python",
        venv,
        "--no-binary",
        *flags,
        requirement,
    ]
    answer = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=False).stdout)
    package = answer["packages"][-1] if "packages" in answer else {"status": "failed", **answer}
    outcome = package.get("error") or ", ".join(adjustment["what"] for adjustment in package["adjustments"])
    is_right: bool = package["status"] != "failed"
    if package["status"] == "loaded":
        use = [
            "sh",
            "-c",
            '. "$0" && exec "$@"',
            answer["script"],
            answer["python"],
            "-c",
            f"import torch{USES[requirement]}",
        ]
        is_right = subprocess.run(use, env=env, cwd="/", check=False).returncode == 0
        outcome += "; the right answer" if is_right else "; a wrong answer"
    print(f"{requirement:24} {package['status']:7} {package.get('attempts', 0)} tries  {outcome}", flush=True)
    return is_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv")
    parser.add_argument("--only", action="append", default=[])
    given, rest = parser.parse_known_args()
    chosen = [name for name in USES if not given.only or name.partition("=")[0] in given.only]
    results = [install(name, given.venv, [flag for flag in rest if flag != "--"]) for name in chosen]
    sys.exit(not all(results))
