"""CUDA 13.2 from a saved channel, on a data-centre GPU whose driver is of branch 580.

CUDAFIX_CHANNEL names a folder filled by: cudafix apply --pixi --for nvcc --toolkit 13.2 --driver 580 --gpu H100
--save-channel FOLDER
"""

import os
from types import SimpleNamespace

import pytest

from support.cli import Cli, finding_ids, statuses

pytestmark = pytest.mark.gpu
PROGRAM = """\
#include <cstdio>
__global__ void answer(int *x) { *x = 42; }
int main() {
    int *x, got = 0;
    cudaMalloc(&x, sizeof got);
    answer<<<1, 1>>>(x);
    int error = cudaGetLastError();
    cudaMemcpy(&got, x, sizeof got, cudaMemcpyDeviceToHost);
    printf("%d %d", error, got);
}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("supply")
    user = Cli(folder, dict(os.environ)).with_env(CUDAFIX_HOME=folder / "state")
    (folder / "k.cu").write_text(PROGRAM)
    flags = ("--for", "nvcc", "--toolkit", "13.2", "--light", "--shell", "sh")
    applied = user.json("apply", "--pixi", "--channel", os.environ["CUDAFIX_CHANNEL"], *flags)
    assert statuses(applied) == {"nvcc": "ran"} and applied["plan"]["toolkit"]["version"].startswith("13.2.")
    return SimpleNamespace(user=user, sourced=user.after(applied["script"]), folder=applied["pixi"]["dir"])


def test_the_manifests_bare_nvcc_gives_a_program_that_runs(installed):
    user = installed.user
    under_pixi = (user.folder / "state/bin/pixi", "run", "--frozen", "-m", installed.folder)
    assert "V13.2." in user.execute(*under_pixi, "nvcc", "--version").stdout
    user.execute(*under_pixi, "nvcc", "k.cu", "-o", "bare")
    assert user.execute("./bare").stdout == user.execute(*under_pixi, "./bare").stdout == "0 42"


def test_a_ptx_only_program_runs_by_forward_compatibility(installed):
    user, sourced = installed.user, installed.sourced
    sourced.execute("nvcc", "-arch=compute_80", "k.cu", "-o", "ptx-only")
    assert (user.execute("./ptx-only").stdout, sourced.execute("./ptx-only").stdout) == ("222 0", "0 42")
    assert user.json("inspect", "ptx-only", status=1)["files"][0]["error"] == 222
    plan, inspection = sourced.json("plan", "--for", "nvcc"), sourced.json("inspect", "ptx-only")
    report = sourced.json("verify", "--current", "--for", "nvcc")
    assert plan["target"]["compat"] == inspection["target"]["compat"] == report["compat"]
    assert report["verified"] and report["compat"]["serves_here"] and finding_ids(plan) == set()


def test_the_frameworks_run_by_it_too(installed):
    report = installed.user.json("verify", "--toolkit", "13.2", "--for", "nvcc,torch,triton,cupy")
    assert report["verified"]
    loaded = [path for check in report["checks"] for path in check["loaded"].values() if "/libcuda.so" in path]
    assert loaded and all(path.startswith(report["compat"]["folder"]) for path in loaded)
