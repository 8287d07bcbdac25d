"""Build the kernel with the nvcc on PATH, naming no compiler, and run the program."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess

from harness import Job, main


def architecture_flags(cmake_list: str) -> list[str]:
    """CUDAARCHS as nvcc flags. With none, nvcc's own default is what gets checked."""
    if cmake_list in ("native", "all", "all-major"):
        return [f"-arch={cmake_list}"]
    flags = []
    for item in filter(None, cmake_list.split(";")) if cmake_list.upper() != "OFF" else ():
        code, _, kind = item.partition("-")
        kinds = {"real": ["sm"], "virtual": ["compute"]}.get(kind, ["sm", "compute"])
        flags += [f"-gencode=arch=compute_{code},code={one}_{code}" for one in kinds]
    return flags


def call(command: list[str]) -> str:
    print("$", shlex.join(command), flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace")
    if done.returncode:
        raise RuntimeError(f"{done.stdout}\n{os.path.basename(command[0])} exited with status {done.returncode}")
    return done.stdout


def run_program(job: Job, program: str) -> None:
    job.maps = job.path("maps")
    job.stage = "load"
    job.note_versions(call([program, job.maps]))
    if job.sizes:
        job.take_gpu()
        files = [path for size in job.sizes for path in (job.bodies_path(size), job.result_path(size))]
        call([program, job.maps, str(job.softening_squared), *files])


def nvcc_on_path(job: Job) -> str:
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise RuntimeError("nvcc: command not found")
    job.tools["nvcc path"] = nvcc
    return nvcc


def check(job: Job) -> None:
    job.maps = job.path("maps")
    nvcc = nvcc_on_path(job)
    for_cmake = architecture_flags(os.environ.get("CUDAARCHS", ""))
    builds = [for_cmake]
    if for_cmake and job.settings["current"]:
        # nvcc does not read CUDAARCHS, so a good list there says nothing of a bare nvcc. A script sees to both.
        builds.append([])
    for flags in builds:
        job.stage = "build"
        call([nvcc, "-O2", *flags, job.source("main.cu"), job.source("nbody.cu"), "-o", job.path("nbody")])
        run_program(job, job.path("nbody"))


if __name__ == "__main__":
    main(check)
