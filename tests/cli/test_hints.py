"""A command that cudafix suggests serves the same Python and target as the run that printed it."""

import shlex
from dataclasses import fields

import pytest

from cudafix.cli.hints import with_flags
from cudafix.inputs.options import Options

from support import real

ASKED = Options(python="/my env", consumers=["nvcc"], gcc="12", gpus=["rtx 4090"], srun_args=["-Ax"])
TARGET = "--gpu 'rtx 4090' --srun-arg=-Ax"


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("Then:  cudafix verify", f"Then:  cudafix verify --python '/my env' --for nvcc --gcc 12 {TARGET}"),
        ("cudafix apply --pixi  (CUDA 12)", f"cudafix apply --pixi --python '/my env' --for nvcc {TARGET}  (CUDA 12)"),
        ("cudafix apply --pixi --with torch", f"cudafix apply --pixi --with torch {TARGET}"),
        ("cudafix emit --for torch-ext", f"cudafix emit --for torch-ext --python '/my env' --gcc 12 {TARGET}"),
        ("cudafix apply --host a", "cudafix apply --python '/my env' --for nvcc --gcc 12 --gpu 'rtx 4090' --host a"),
        ("Run cudafix emit inside the job", "Run cudafix emit inside the job"),
    ],
)
def test_a_suggestion_gets_the_flags_that_suit_it(line, completed):
    assert list(with_flags([line], ASKED)) == [completed]


def test_every_option_that_changes_a_plan_is_carried():
    def is_carried(name):
        return list(with_flags(["  cudafix verify"], Options(**{name: "x"}))) != ["  cudafix verify"]

    assert {one.name for one in fields(Options) if not is_carried(one.name)} == {"refresh", "progress"}


def test_the_suggested_install_is_for_the_target_that_was_named(cli):
    said = cli(
        "plan", "--for", "nvcc", "--search", real.wheel_root(), "--driver", "535", "--gpu", "T4", status=3
    ).stdout
    command = shlex.split(said.partition("Fix without root:")[2].partition("(")[0])
    assert 'cuda-version = "12.2.*"' in cli(*command[1:], "--dry-run").stdout
