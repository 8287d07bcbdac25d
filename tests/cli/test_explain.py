"""`cudafix explain` as a user runs it, on logs that real compilers wrote."""

import gzip
import json

import pytest

from support import hosts, real

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
UNDECLARED_BINDING = """
from torch.utils.cpp_extension import load_inline
load_inline("ops", cpp_sources="", functions=["step"], build_directory=".", verbose=True)
"""


def ids(answer):
    return [cause["id"] for cause in answer["causes"]]


def test_stdin_gives_the_evidence_the_fix_and_who_can_make_it(cli):
    text = cli("explain", "--log-only", input="x\nFailed to initialize NVML: Driver/library version mismatch\n").stdout
    assert text.startswith("1. driver-library-mismatch\n   log:   Failed to initialize NVML: Driver/library")
    assert "fix:   Reboot" in text and "needs: an admin" in text


def test_it_says_when_the_environment_is_not_to_blame_and_when_nothing_matches(cli):
    assert "(not the environment)" in cli("explain", input="torch.OutOfMemoryError: CUDA out of memory.").stdout
    assert cli("explain", input="all done").stdout.startswith("No known cause")


def test_a_snapshot_ranks_the_causes(cli):
    toolkit = hosts.toolkit("13.0")
    host = hosts.host([toolkit], env=hosts.using(toolkit) | {"CUDAARCHS": "75-real"})
    (cli.folder / "node.json").write_text(json.dumps(host.to_json()))
    (cli.folder / "job.log.gz").write_bytes(gzip.compress(NO_KERNEL.encode()))
    first = cli.json("explain", "job.log.gz", "--host", "node.json")["causes"][0]
    assert (first["id"], first["evidence"], first["environment"]) == ("arch-list-misses-gpu", NO_KERNEL, True)
    assert "CUDAARCHS" in first["facts"][0]


def test_bad_input_is_named(cli):
    assert "pipe it in" in cli("explain", NO_KERNEL, status=2).stderr
    assert "cannot apply" in cli("explain", "--log-only", "--host", "node.json", status=2).stderr


@pytest.mark.parametrize(
    ("source", "flags", "causes"),
    [
        ("__global__ void k() { int unused; }", "-v -Xptxas=-v -Xcompiler=-Wall", []),
        ("__global__ void k(float *p) { *p = FLT_MAX; }", "", ["not-env-code-bug"]),
        ("", "-arch=sm_70", ["arch-dropped-by-toolkit"]),
        ("", "-ccbin /usr/bin/gcc-5", ["host-compiler-missing"]),
        ("#include <cusparse.h>", "", ["toolkit-headers-missing"]),
    ],
)
def test_what_a_real_nvcc_prints(cli, source, flags, causes):
    (cli.folder / "k.cu").write_text(source)
    built = cli.execute(real.wheel_root() / "bin/nvcc", "-c", "k.cu", *flags.split(), status=None)
    assert bool(built.returncode) == bool(causes)
    (cli.folder / "log").write_text(built.stdout + built.stderr)
    assert ids(cli.json("explain", "--log-only", "log"))[:1] == causes


@pytest.mark.full
@pytest.mark.parametrize("flags", [(), ("-allow-unsupported-compiler",)], ids=["refused", "forced"])
def test_a_real_compiler_that_is_too_new(cli, flags):
    (cli.folder / "k.cu").write_text("#include <vector>\n__global__ void k() {}")
    nvcc, gcc = real.fixture("conda-12.4") / "bin/nvcc", real.conda_compiler(15, "g++")
    (cli.folder / "log").write_text(cli.execute(nvcc, "-ccbin", gcc, *flags, "-c", "k.cu", status=None).stderr)
    causes = cli.json("explain", "--log-only", "log")["causes"]
    assert causes[0]["id"] == "gcc-too-new" and {cause["error"] for cause in causes} == {1}


@pytest.mark.full
def test_load_inline_binding_a_function_that_is_never_declared(cli):
    python = real.fixture("torch") / "bin/python"
    built = cli.with_path_first(python.parent).execute(python, "-c", UNDECLARED_BINDING, status=1)
    (cli.folder / "log").write_text(built.stdout + built.stderr)
    (cause,) = cli.json("explain", "log")["causes"]
    assert (cause["id"], cause["environment"]) == ("not-env-code-bug", False) and "cpp_sources" in cause["fix"]
