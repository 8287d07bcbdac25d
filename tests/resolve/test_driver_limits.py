"""What a driver branch or a Jetson can run, on made-up hosts and with real GPU code."""

import pytest

from cudafix.probe.driver.inventory import read_kernel

from support import hosts, real
from support.hosts import host, ids, plan, toolkit

TOOLKITS = [toolkit("11.8"), toolkit("12.9")]


@pytest.mark.parametrize(
    ("driver", "gpus", "severity"),
    [
        ("595", ["V100"], "error"),
        ("590", ["GTX 1080"], "error"),
        ("535", ["K80"], "error"),
        ("535", ["B200"], "error"),
        ("470", ["H100"], "error"),
        ("535", ["V100", "B200"], "warning"),
        ("580", ["V100", "B200"], None),
        ("540", ["Orin"], None),
    ],
)
def test_a_driver_branch_supports_only_some_gpus(driver, gpus, severity):
    made = plan(host(TOOLKITS, [hosts.gcc(11, default=True)]), gpus, driver=driver)
    assert [finding.severity for finding in made.findings if finding.id == "driver-lacks-gpu"] == (
        [severity] if severity else []
    )
    assert made.exit_status == (3 if severity == "error" else 0)


@pytest.mark.parametrize(("cuda", "errors"), [("13.0", {"torch-build-lacks-gpu-arch"}), ("13.2", set())])
def test_orin_runs_torch_s_sm_80_from_cuda_13_2(cuda, errors):
    served = hosts.python(hosts.torch("2.14.1", cuda, "80 90"))
    assert ids(plan(host(python=served, driver=hosts.driver("595.45.04", "8.7")), consumers=("torch",))) == errors


def verdict(cli, toolkit_name, flags, *target):
    (cli.folder / "k.cu").write_text("__global__ void kernel(float *x) { *x = 1; }")
    nvcc = real.fixture(toolkit_name) / "bin/nvcc"
    cli.execute(nvcc, "-ccbin", "g++", "-fatbin", "-gencode=arch=compute_80,code=sm_80", *flags, "k.cu")
    (file,) = cli.json("inspect", "k.fatbin", *target, status=None)["files"]
    return file["verdict"], file["error"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("built_with", "flags", "target", "expected"),
    [
        ("conda-12.9", ["-compress-mode=size"], ("535", "8.0"), ("fails", 200)),
        ("conda-12.9", ["-compress-mode=size"], ("550", "8.0"), ("runs", None)),
        ("conda-12.9", ["-compress-mode=speed", "-Xfatbin=-compress-all"], ("535", "8.0"), ("runs", None)),
        ("conda-13.2", [], ("595", "8.7"), ("runs", None)),
        ("conda-13.2", ["-compress-mode=size"], ("595", "8.7"), ("runs", None)),
        ("conda-13.0", [], ("595", "8.7"), ("fails", 209)),
    ],
)
def test_real_gpu_code(cli, built_with, flags, target, expected):
    assert verdict(cli, built_with, flags, "--driver", target[0], "--gpu", target[1]) == expected


@pytest.mark.parametrize(("release", "expected"), [("35.4.1", None), ("540.3.0", "540.3.0")])
def test_a_jetson_s_release_is_not_taken_for_a_driver(tmp_path, release, expected):
    report = tmp_path / "proc/driver/nvidia/version"
    report.parent.mkdir(parents=True)
    first = f"NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  {release}  Release Build"
    report.write_text(f"{first}\nGCC version:  gcc version 9.3.0 (Buildroot 2020.08)\n")
    assert read_kernel(str(tmp_path)).version == expected
