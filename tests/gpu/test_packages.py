"""The verdict on an installed extension, against what the GPU does with it."""

import sys

import pytest

from cudafix.system.templates import template_path

from support.cli import finding_ids
from support.packages import Environment, verdicts

pytestmark = pytest.mark.gpu
BUILD = """
import sys
from torch.utils.cpp_extension import load
load("_C", [sys.argv[1] + "/binding.cpp", sys.argv[1] + "/nbody.cu"], build_directory=".", is_python_module=False)
"""
LOADS = "import torch\ntorch.ops.load_library(__path__[0] + '/_C.so')\n"
LAUNCH = """
import forces, torch
torch.ops.cudafix_nbody.accelerations(torch.ones(2, 4, device="cuda"), 1e-3).cpu()
"""


def with_extension(healthy, folder, arch):
    """The healthy user, with a real extension for one architecture installed on PYTHONPATH."""
    healthy.with_env(TORCH_CUDA_ARCH_LIST=arch).execute(sys.executable, "-c", BUILD, template_path("nbody"))
    files = {"forces/__init__.py": LOADS, "forces/_C.so": (folder / "_C.so").read_bytes()}
    Environment(folder / "env").install("forces", "1.0", files, site=folder / "site")
    return healthy.with_path_first(folder / "site", "PYTHONPATH")


def checked(report):
    return {package["name"]: package["status"] for package in report["packages"]}


def test_the_machines_own_packages_raise_no_alarm(healthy):
    assert set(verdicts(healthy.json("plan", "--check")).values()) <= {"ok", "unknown"}
    report = healthy.json("verify", "--for", "packages", status=None)
    failed = {name for name, status in checked(report).items() if status == "failed"}
    assert (checked(report)["torch"], failed - {"numba-cuda"}) == ("loaded", set())


def test_an_extension_for_another_gpu_fails(healthy, tmp_path):
    user = with_extension(healthy, tmp_path, "8.0")
    assert "no kernel image" in user.execute(sys.executable, "-c", LAUNCH, status=1).stderr
    assert finding_ids(user.json("plan", "--check", status=1)) == {"extension-built-for-other-arch"}
    report = user.json("verify", status=None)
    assert (checked(report)["forces"], report["verified"]) == ("failed", False)


def test_an_extension_for_this_gpu_is_loaded(healthy, tmp_path):
    user = with_extension(healthy, tmp_path, healthy.json("probe")["driver"]["gpus"][0]["capability"])
    user.execute(sys.executable, "-c", LAUNCH)
    assert verdicts(user.json("plan", "--check"))["forces"] == "ok"
    assert checked(user.json("verify", "--for", "packages", status=None))["forces"] == "loaded"


def test_the_driver_itself_refuses_code_for_another_gpu(healthy, tmp_path):
    """With the files' verdict taken away, so that only the load can fail."""
    user = with_extension(healthy, tmp_path, "8.0")
    program = """
import dataclasses, cudafix
host = cudafix.probe_host()
plan = cudafix.make_plan(host=host)
only = tuple(dataclasses.replace(package, faults=()) for package in plan.packages if package.name == "forces")
(check,) = cudafix.verify_plan(dataclasses.replace(plan, consumers={}, blocks=(), packages=only), host).packages
print(check.status, check.error)
"""
    assert user.execute(sys.executable, "-c", program).stdout.strip().endswith("with error 209")
