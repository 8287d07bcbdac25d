"""cudafix as a user gets it: installed outside the checkout."""

import os
import shutil
import sys

import pytest

import cudafix

from support import checkout, real
from support.cli import Cli, statuses


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_copy(cli, tmp_path, source):
    online, clone = checkout.installing(cli), checkout.clone(tmp_path / "clone")
    requirement = f"git+file://{clone}"
    if source == "wheel":
        online.execute(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", clone)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    online.execute(sys.executable, "-m", "venv", "tool")
    online.execute("tool/bin/pip", "install", requirement)
    shutil.rmtree(clone)

    user = Cli(tmp_path, online.with_env(CUDA_HOME=real.wheel_root()).env, (tmp_path / "tool/bin/cudafix",))
    assert user("--version").stdout == f"cudafix {cudafix.__version__}\n"
    user("plan", "--check", status=1)
    report = user.sourced("--gpu", "8.0").json("verify", "--current", "--gpu", "8.0")
    assert statuses(report) == {"nvcc": "built"}
    assert os.path.realpath(report["checks"][0]["tools"]["nvcc path"]) == str(real.wheel_root() / "bin/nvcc")
