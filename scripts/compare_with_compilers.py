"""Compare the resolver's verdicts with real builds: each toolkit by each g++, and by each GPU architecture.

    python scripts/compare_with_compilers.py            # everything; installs about 12 GB of fixtures
    python scripts/compare_with_compilers.py --slice    # what CI runs

It exits 1 if an accepted pair fails to build, or a refused one builds.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from fixtures import ensure

import cudafix
from cudafix.data.tables import shipped_tables
from cudafix.model.arch import Arch
from cudafix.system.templates import template_path

CONDA = [f"conda-{version}" for version in ("12.0", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.2")]
TOOLKITS = ["debian-11.8", *CONDA, "wheels", "wheels-13.5"]
COMPILERS = [f"gcc-{major}" for major in range(9, 17)]
SLICE = (["debian-11.8", "conda-12.4", "wheels-13.5"], ["gcc-11", "gcc-13", "gcc-14"])
SOURCES = [template_path("nbody/main.cu"), template_path("nbody/nbody.cu")]


@dataclass(frozen=True)
class Trial:
    toolkit: str
    other: str
    accepted: bool
    script: str
    command: Sequence[str]
    builds: bool = False


def script_and_verdict(host: cudafix.Host, options: cudafix.Options, fallback: str) -> tuple[str, cudafix.Plan]:
    plan = cudafix.make_plan(options, host=host)
    return (cudafix.write_script(plan) if plan.ready else fallback), plan


def trials(host: cudafix.Host, toolkit: str, compilers: Sequence[str]) -> Iterator[tuple[str, Trial]]:
    options = cudafix.Options(consumers=["nvcc"], toolkit=str(ensure(toolkit)), gpus=["8.0"])
    working = cudafix.write_script(cudafix.make_plan(options, host=host))
    for compiler in compilers:
        script, plan = script_and_verdict(host, replace(options, gcc=compiler), working)
        # A refused pair gets no script, so its compiler is forced on the toolkit's working one.
        forced = "" if plan.ready else f"NVCC_PREPEND_FLAGS= NVCC_APPEND_FLAGS=-ccbin={compiler} "
        build = f'{forced}nvcc -O2 -arch=sm_80 "$@" -o program && ./program maps'
        yield "pairs", Trial(toolkit, compiler, bool(plan.ready), script, ["sh", "-c", build, "sh", *SOURCES])
    for sm in sorted({Arch.parse(code).sm for row in shipped_tables().releases for code in row.gpu_codes.split()}):
        script, plan = script_and_verdict(host, replace(options, gpus=[f"sm_{sm}"]), working)
        accepted = sm in [arch.sm for arch in plan.archs]
        command = ["nvcc", "-cubin", f"-arch=sm_{sm}", SOURCES[1]]
        yield "architectures", Trial(toolkit, f"sm_{sm}", accepted, script, command)


def attempt(trial: Trial) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        command = ["/bin/sh", "-c", '. "$0" && exec "$@"', trial.script, *trial.command]
        return replace(trial, builds=subprocess.run(command, cwd=folder, capture_output=True).returncode == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slice", action="store_true")
    toolkits, compiler_names = SLICE if parser.parse_args().slice else (TOOLKITS, COMPILERS)
    prefixes = [str(ensure(name)) for name in (*toolkits, *compiler_names)]
    disagreements = 0
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        os.environ.clear()
        os.environ.update(PATH="/usr/bin:/bin", CUDAFIX_HOME=home)
        host = cudafix.probe_host(cudafix.Options(search=prefixes))
        compilers = [compiler.path for compiler in host.compilers]
        planned = [found for toolkit in toolkits for found in trials(host, toolkit, compilers)]
        for kind in ("pairs", "architectures"):
            done = list(pool.map(attempt, (trial for its_kind, trial in planned if its_kind == kind)))
            wrong = [trial for trial in done if trial.accepted != trial.builds]
            for trial in wrong:
                how = "refused, but builds" if trial.builds else "accepted, but fails"
                print(f"  {trial.toolkit} with {trial.other}: {how}")
            accepted = sum(trial.accepted for trial in done)
            print(
                f"{kind}: {len(done)} tried, {accepted} accepted, {len(done) - accepted} refused, {len(wrong)} disagree"
            )
            disagreements += len(wrong)
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
