"""Break a healthy machine, see each fault named and felt, and see the script repair it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from cudafix.system.templates import template_path

from support import real
from support.cli import check_named, finding_ids, statuses

pytestmark = pytest.mark.gpu
FOR = ("--for", "torch,torch-ext,nvcc")
ALL_RAN = {"torch": "ran", "torch-ext": "ran", "nvcc": "ran"}
CAUSES = {
    "wrong-arch": "arch-list-misses-gpu",
    "dropped-arch": "arch-dropped-by-toolkit",
    "stub": "stub-libcuda-loaded",
    "compat": "compat-libcuda-misused",
    "stale-home": "cuda-home-stale",
    "missing-gcc": "host-compiler-missing",
}
COMBINED = [(arch, "stub", "compat", "stale-home", "missing-gcc") for arch in ("wrong-arch", "dropped-arch")]
BUILD = """
import sys, torch
from torch.utils.cpp_extension import load
load("cudafix_nbody", [sys.argv[1] + "/binding.cpp", sys.argv[1] + "/nbody.cu"], build_directory=".")
"""
RUN = """
import torch
torch.ops.load_library("cudafix_nbody.so")
bodies = torch.tensor([[0.0, 0, 0, 1], [2, 0, 0, 8]], device="cuda")
print(round(torch.ops.cudafix_nbody.accelerations(bodies, 1e-12)[0, 0].item(), 4))
"""


def test_the_healthy_host_gets_no_error_or_warning(healthy):
    plan = healthy.json("plan", "--check")
    assert finding_ids(plan, "error", "warning") == set()
    assert plan["toolkit"]["root"] == os.path.realpath(healthy.env["CUDA_HOME"])


@pytest.mark.parametrize("flags", [(), ("--current",), ("--deep",)], ids=str)
def test_the_healthy_host_is_verified(healthy, flags):
    report = healthy.json("verify", *FOR, "--require-gpu", *flags)
    assert statuses(report) == ALL_RAN | ({"cmake": "ran"} if "--deep" in flags else {}) and report["verified"]
    assert all(0 < check["relative_error"] < 1e-4 and "libcuda" in check["loaded"] for check in report["checks"])


@pytest.mark.parametrize("faults", [(name,) for name in CAUSES] + COMBINED, ids="+".join)
def test_a_fault_is_named_felt_and_repaired(broken, faults):
    cli = broken(*faults)
    named = finding_ids(cli.json("plan", "--check", *FOR, status=1), "error", "warning")
    assert named == {CAUSES[fault] for fault in faults}
    failed = check_named(cli.json("verify", "--current", *FOR, status=1), "torch-ext")
    assert failed["status"] == "failed" and Path(failed["log"]).is_file()
    assert failed["cause"] in named, failed

    repaired = cli.sourced(*FOR)
    after = repaired.json("plan", "--check", *FOR)
    assert finding_ids(after, "error", "warning") == set() and after["changed"] == []
    assert statuses(repaired.json("verify", "--current", *FOR)) == ALL_RAN


def test_what_is_built_with_the_gpu_hidden_runs_with_it_visible(healthy):
    capability = healthy.json("probe")["driver"]["gpus"][0]["capability"]
    hidden = healthy.with_env(TORCH_CUDA_ARCH_LIST="", CUDA_VISIBLE_DEVICES="")
    assert "no-gpu-at-build-time" in finding_ids(hidden.json("plan", "--check", *FOR, status=1))
    failed = check_named(hidden.json("verify", "--current", "--for", "torch-ext", status=1), "torch-ext")
    assert failed["cause"] == "no-gpu-at-build-time"

    sourced = hidden.sourced("--gpu", capability, *FOR)
    sourced.execute(sys.executable, "-c", BUILD, template_path("nbody"))
    visible = sourced.with_env(CUDA_VISIBLE_DEVICES=None)
    assert visible.execute(sys.executable, "-c", RUN).stdout.split()[-1] == "2.0"
    assert statuses(visible.json("verify", "--current", *FOR)) == ALL_RAN


def test_a_wrong_device_mask_is_named_and_left_alone(healthy):
    cli = healthy.with_env(CUDA_VISIBLE_DEVICES="31")
    assert finding_ids(cli.json("plan", "--check", *FOR, status=1)) == {"cuda-visible-devices-wrong"}
    assert cli.sourced(*FOR).env["CUDA_VISIBLE_DEVICES"] == "31"
    assert set(statuses(cli.json("verify", *FOR, status=1)).values()) == {"failed"}


@pytest.mark.parametrize(
    ("right", "wrong", "symptom"),
    [
        ("    float3 sum =", "    if (self >= n) return;\n    float3 sum =", "bodies differ"),
        ("sum.z += pull * dz;", "sum.z += pull * dz * 1.001f;", "relative error"),
        ("if (self < n) {", "if (self < n - 1) {", "NaN"),
    ],
    ids=["early-return", "slightly-off", "row-skipped"],
)
def test_a_wrong_kernel_fails(healthy, tmp_path, right, wrong, symptom):
    for folder in ("cudafix", "templates"):
        shutil.copytree(real.PROJECT / folder, tmp_path / "copy" / folder)
    kernel = tmp_path / "copy/templates/nbody/nbody.cu"
    assert right in kernel.read_text()
    kernel.write_text(kernel.read_text().replace(right, wrong))
    cli = healthy.with_path_first(tmp_path / "copy", "PYTHONPATH")
    for check in cli.json("verify", "--for", "nvcc,torch-ext", status=1)["checks"]:
        assert (check["status"], check["cause"]) == ("failed", "wrong-result") and symptom in check["error"]
