"""Build the kernel as a PyTorch extension, import it and run it."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Job, main

NAME = "cudafix_nbody"


def meet_setup_checks(job: Job, builder: Any, sources: list[str]) -> None:
    """`load` never compares nvcc and the compiler with torch; a setup.py does, before it compiles."""
    import setuptools

    skip = {"build_extension": lambda self, extension: None}
    setuptools.setup(
        name=NAME,
        packages=[],
        ext_modules=[builder.CUDAExtension(NAME, sources)],
        cmdclass={"build_ext": type("ChecksOnly", (builder.BuildExtension,), skip)},
        script_args=["--quiet", "build_ext", "--build-lib", job.folder, "--build-temp", job.folder],
    )


def keep_one_architecture(builder: Any) -> None:
    """Each one costs minutes in the heavy style, and with no GPU to run on one shows as much."""
    builder._get_cuda_arch_flags()
    items = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(" ", ";").split(";")
    os.environ["TORCH_CUDA_ARCH_LIST"] = items[-1]


def check(job: Job) -> None:
    job.use_fresh_cache("TORCH_EXTENSIONS_DIR", None)
    job.stage = "import"
    import torch
    from torch.utils import cpp_extension as builder

    job.stage = "build"
    job.tools["nvcc path"] = os.path.join(builder.CUDA_HOME or "", "bin", "nvcc")
    names = ["heavy.cu"] if job.deep else ["binding.cpp", "nbody.cu"]
    host_flags = []
    if not job.deep and int(os.environ["MAX_JOBS"]) > len(names):
        names.append("operator.cpp")
        host_flags.append("-DNBODY_IN_HALVES")
    sources = [job.source(name) for name in names]
    if job.deep and not job.sizes:
        keep_one_architecture(builder)
    # The compilers take longest, so all else is done while they run.
    meanwhile = ThreadPoolExecutor()
    built = meanwhile.submit(
        builder.load, NAME, sources, extra_cflags=host_flags, extra_cuda_cflags=["-O2"], verbose=True
    )
    meet_setup_checks(job, builder, sources)
    is_ours = job.sizes and not job.settings["turns"]
    gpu_started = meanwhile.submit(torch.empty, 1, device="cuda" if is_ours else "cpu")
    job.note_versions(built.result().built_with)

    def accelerations(rows: list[list[float]]) -> Any:
        gpu_started.result()
        bodies = torch.tensor(rows, device="cuda")
        return torch.ops.cudafix_nbody.accelerations(bodies, job.softening_squared).tolist()

    job.run(accelerations)


if __name__ == "__main__":
    main(check)
