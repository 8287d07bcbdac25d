"""A command that cudafix suggests serves the same Python and target as the run that printed it."""

import shlex

import pytest

from cudafix.cli.fix_text import suggested
from cudafix.inputs.options import Options
from cudafix.model.finding import Block
from cudafix.model.fix import APPLY_PIXI, VERIFY, Fix, whole_environment

from support import real

ASKED = Options(python="/my env", consumers=["nvcc"], gcc="12", gpus=["rtx 4090"], srun_args=["-Ax"])
TARGET = "--gpu 'rtx 4090' --srun-arg=-Ax"


@pytest.mark.parametrize(
    ("fix", "completed"),
    [
        (
            VERIFY.worded("Confirm with ", "."),
            f"Confirm with cudafix verify --python '/my env' --for nvcc --gcc 12 {TARGET}.",
        ),
        (APPLY_PIXI.noting("CUDA 12"), f"cudafix apply --pixi --python '/my env' --for nvcc {TARGET}    (CUDA 12)"),
        (whole_environment("torch"), f"cudafix apply --pixi --with torch {TARGET}"),
        (Fix.command("repair", "python", "-m", "pip", "install", "ninja"), "python -m pip install ninja"),
        (Fix.by_user("Run cudafix emit inside the job"), "Run cudafix emit inside the job"),
    ],
)
def test_a_suggestion_gets_the_flags_that_suit_it(fix, completed):
    assert suggested(fix, ASKED) == completed


def test_a_command_that_begins_another_is_completed_once():
    fix = APPLY_PIXI.or_else(" or ", whole_environment("torch"))
    block = Block.of("nvcc-not-installed", "", fix).carrying({"--python": ("--python", "p"), "--gpu": ("--gpu", "T4")})
    assert (
        block.pasteable(block.fix)
        == "cudafix apply --pixi --python p --gpu T4 or cudafix apply --pixi --with torch --gpu T4"
    )


def test_what_can_be_installed_does_not_rest_on_the_wording():
    assert Block.of("nvcc-not-installed", "", Fix("get a toolkit", APPLY_PIXI.action)).is_installable
    assert not Block.of("nvcc-not-installed", "", Fix.by_user(APPLY_PIXI.text)).is_installable
    assert not Block.of("cpu-only-torch", "", whole_environment("torch")).is_installable


def test_the_json_keeps_the_text_and_gives_the_whole_command(cli):
    flags = ["--for", "nvcc", "--search", str(real.wheel_root()), "--driver", "535", "--gpu", "T4"]
    (block,) = cli.json("plan", *flags, status=3)["blocks"]
    assert block["fix"].startswith("cudafix apply --pixi    (CUDA 12.2")
    assert block["action"] == {"kind": "pixi", "argv": ["cudafix", "apply", "--pixi", *flags]}


def test_the_suggested_install_is_for_the_target_that_was_named(cli):
    said = cli(
        "plan", "--for", "nvcc", "--search", real.wheel_root(), "--driver", "535", "--gpu", "T4", status=3
    ).stdout
    command = shlex.split(said.splitlines()[-1])
    assert 'cuda-version = "12.2.*"' in cli(*command[1:], "--dry-run").stdout
