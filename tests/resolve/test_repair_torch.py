"""The nearest torch that runs, its companions, and the command for each tool that looks after a Python."""

from dataclasses import replace

import pytest

from cudafix.data.torch_builds import torch_builds
from cudafix.model.change import Keeper
from cudafix.model.packages import Distribution
from cudafix.model.versions import version

from support import hosts

CUDA_13 = ("2.14.1", "13.0", "75 80 86 90 100 120")
CUDA_11 = ("2.0.1", "11.7", "37 50 60 70 75 80 86")
PIP = "/venv/bin/python -m pip"


def block(torch, driver, gpu, installed=(), installer="", **python):
    others = tuple(Distribution(*pin.split("=="), "/venv/lib", installer=installer) for pin in installed)
    packages = {package.name: package.version for package in others}
    served = replace(hosts.python(hosts.torch(*torch)), distributions=others, packages=packages, **python)
    plan = hosts.plan(hosts.host(python=served, driver=hosts.driver(driver, gpu)), consumers=("torch",))
    return plan.blocks[0]


@pytest.mark.parametrize(
    ("torch", "driver", "gpu", "python", "nearest", "on_own_index"),
    [
        (CUDA_13, "535.183.01", "8.0", "3.11.7", "2.10.0", "2.14.1+cu126"),
        (CUDA_13, "580.65.06", "7.0", "3.11.7", "2.10.0", "2.14.1+cu126"),
        (CUDA_13, "580.65.06", "6.1", "3.11.7", "2.7.1", "2.14.1+cu126"),
        (CUDA_13, "470.82", "7.5", "3.10.2", "2.0.1", "2.7.1+cu118"),
        (CUDA_11, "580.65.06", "9.0", "3.11.7", "2.1.2", "2.0.1+cu118"),
        (CUDA_11, "580.65.06", "12.0", "3.11.7", "2.8.0", "2.7.1+cu128"),
        (("1.10.1", "10.2", "37 50 60 70"), "580.65.06", "8.6", "3.8.10", "1.13.1", "1.10.1+cu113"),
        (("2.17.0", "13.2", "75 80 90"), "535.183.01", "8.0", "3.12.1", "2.10.0", "2.14.1+cu126"),
        (("2.16.0+cpu", None), "595.45.04", "9.0", "3.15.0", "2.16.0,!=2.16.0+cpu", None),
        (("2.5.0+cpu", None), "580.65.06", "9.0", "3.11.7", "2.5.0,!=2.5.0+cpu", None),
    ],
)
def test_the_nearest_build_that_runs_is_named(torch, driver, gpu, python, nearest, on_own_index):
    found = block(torch, driver, gpu, version=python)
    # Where forward compatibility would serve the installed torch, that is offered first.
    (repair,) = (action for action in (found.action, *found.alternatives) if action.kind == "repair")
    assert repair.argv[:5] == (*PIP.split(), "install", f"torch=={nearest}")
    printed = [action.argv for action in found.alternatives if action.kind == "user"]
    assert [argv[4] for argv in printed] == ([f"torch=={on_own_index}"] if on_own_index else [])
    assert all(argv[-1].endswith("/whl/" + on_own_index.partition("+")[2]) for argv in printed)
    assert not any("http" in word for change in repair.changes for word in change.install)


def test_with_no_plain_wheel_that_runs_repair_has_nothing_to_do():
    found = block(CUDA_13, "580.65.06", "6.1", version="3.14.0")
    assert found.action.kind == "user" and "torch==2.14.1+cu126" in found.action.argv


def test_the_installed_companions_move_with_torch():
    installed = ("torchvision==0.15.2", "torchaudio==2.0.2", "triton==2.0.0", "xformers==0.0.22")
    first, second, *_ = block(CUDA_11, "580.65.06", "9.0", installed, version="3.11.7").action.changes
    assert " ".join(first.install) == (
        "torch==2.1.2 torchvision==0.16.2 torchaudio==2.1.2 triton==2.1.0 xformers==0.0.23.post1 numpy<2"
    )
    assert second.install[:2] == ("torch==2.2.2", "torchvision==0.17.2")


def test_only_the_libraries_that_the_new_ones_would_overwrite_are_removed():
    installed = ("nvidia-nccl-cu13==2.30.7", "nvidia-cublas==13.1.1.3", "nvidia-cudnn-cu12==9.1.0.70")
    fix = block(CUDA_13, "580.65.06", "7.0", installed).fix
    assert fix.startswith(f"{PIP} uninstall -y nvidia-nccl-cu13 && {PIP} install torch==2.10.0 ")


def test_a_wheel_that_an_earlier_torch_left_is_made_whole_for_the_new_one():
    installed = ("nvidia-nccl-cu13==2.30.7", "nvidia-nccl-cu12==2.27.5")
    steps = block(CUDA_13, "580.65.06", "7.0", installed).fix.split(" && ")
    assert steps[1] == f"{PIP} install --force-reinstall --no-deps nvidia-nccl-cu12==2.27.5" and "torch==" in steps[2]


@pytest.mark.parametrize(
    ("keeper", "command"),
    [
        (Keeper("uv", "/p/uv.lock"), "uv --project /p add torch==2.10.0 "),
        (Keeper("poetry", "/p/poetry.lock"), "poetry -C /p add torch==2.10.0 "),
        (Keeper("pdm", "/p/pdm.lock"), "env PDM_PROJECT=/p pdm add torch==2.10.0 "),
        (Keeper("pipenv", "/p/Pipfile.lock"), "env PIPENV_PIPFILE=/p/Pipfile pipenv install torch==2.10.0 "),
        (Keeper("pixi", "/p/pixi.toml", "default"), "pixi add --manifest-path /p/pixi.toml --pypi torch==2.10.0 "),
        (Keeper("module", "/m/python.lua"), "/venv/bin/python -m venv --system-site-packages cuda-venv && cuda-venv/"),
        (Keeper("external", "/l/EXTERNALLY-MANAGED"), "/venv/bin/python -m venv --system-site-packages cuda-venv &&"),
    ],
)
def test_a_python_with_a_keeper_gets_that_tools_command(keeper, command):
    found = block(CUDA_13, "580.65.06", "7.0", ["nvidia-nccl-cu13==2.30.7"], keeper=keeper, kind="system")
    assert found.fix.startswith(command) and keeper.evidence in found.fix
    assert found.action.kind == "user" and not found.action.changes


def test_condas_torch_is_left_to_conda():
    found = block(CUDA_13, "580.65.06", "7.0", ["torch==2.14.1", "torchvision==0.29.1"], "conda", kind="conda")
    assert " ".join(found.action.argv) == "conda install -p /venv pytorch=2.10.*=*cuda* torchvision cuda-version=12.*"


def test_the_table_leaves_no_series_out():
    series = sorted({version(build.version).release[:2] for build in torch_builds("x86_64")})
    assert series == [*((1, minor) for minor in range(4, 14)), *((2, minor) for minor in range(17))]
