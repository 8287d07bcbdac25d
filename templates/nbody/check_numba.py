"""The forces as a Numba kernel: run, or only compiled to PTX for the target."""

from __future__ import annotations

import math
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from harness import Job, main

BLOCK = 128


def check(job: Job) -> None:
    job.use_fresh_cache("NUMBA_CACHE_DIR", None)
    job.stage = "import"
    is_successor = find_spec("numba_cuda_mlir") is not None and find_spec("numba_cuda") is None
    name = "numba_cuda_mlir" if is_successor else "numba"
    numba, cuda = import_module(name), import_module(f"{name}.cuda")
    float32, numpy = import_module(f"{name}.types").float32, import_module("numpy")
    if not is_successor and numba.config.ENABLE_CUDASIM:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM is set, so Numba would only simulate the GPU")
    job.tools["numba"] = numba.__version__
    softening_squared = job.softening_squared

    def forces(bodies: Any, result: Any) -> None:
        own = cuda.grid(1)
        if own < bodies.shape[0]:
            x = y = z = 0.0
            for other in range(bodies.shape[0]):
                dx = bodies[other, 0] - bodies[own, 0]
                dy = bodies[other, 1] - bodies[own, 1]
                dz = bodies[other, 2] - bodies[own, 2]
                # pow comes from libdevice.
                pull = bodies[other, 3] * math.pow(dx * dx + dy * dy + dz * dz + softening_squared, -1.5)
                x, y, z = x + pull * dx, y + pull * dy, z + pull * dz
            result[own, 0], result[own, 1], result[own, 2] = x, y, z

    job.stage = "build"
    if not job.sizes:
        if is_successor:
            job.skipped = "numba-cuda-mlir compiles only where there is a GPU"
            return
        ptx, _ = cuda.compile_ptx(forces, (float32[:, ::1], float32[:, ::1]), cc=divmod(job.sms[0], 10))
        job.tools["ptx"] = ptx.partition(".version")[2].split()[0]
        return
    kernel = cuda.jit(forces)

    def accelerations(rows: list[list[float]]) -> Any:
        result = cuda.to_device(numpy.full((len(rows), 3), numpy.nan, numpy.float32))
        kernel[-(-len(rows) // BLOCK), BLOCK](cuda.to_device(numpy.array(rows, numpy.float32)), result)
        return result.copy_to_host().tolist()

    job.run(accelerations)


if __name__ == "__main__":
    main(check)
