"""Build a call into one CUDA library with the nvcc on PATH, naming no folder, and run it."""

from __future__ import annotations

import os

from check_nvcc import call, nvcc_on_path
from harness import Job, main


def check(job: Job) -> None:
    library = job.settings["library"]
    job.maps, program = job.path("maps"), job.path("check")
    source = job.source(f"libraries/{library['name']}.cpp")
    if not os.path.exists(source):
        source = job.path("link_only.cpp")
        with open(source, "w", encoding="utf-8") as file:
            file.write(f'#include <{library["header"]}>\n#include "call.h"\nNumbers call() {{ return {{}}; }}\n')
    links = [f"-l{name}" for name in library["links"]]
    call([nvcc_on_path(job), source, "-I", job.source("libraries"), "-Xlinker=--no-as-needed", *links, "-o", program])
    job.stage = "load"
    if job.sizes:
        job.take_gpu()
        call([program, job.maps, job.path("answer")])
    elif not library["links_driver"]:
        call([program, job.maps])


if __name__ == "__main__":
    main(check)
