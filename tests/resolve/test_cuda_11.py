"""What is advised and installed for CUDA 11, which conda-forge has no nvcc for."""

import pytest

from cudafix.model.libraries import Need
from cudafix.model.request import Request
from cudafix.resolve.installable.recipes import recipes

from support import hosts

TORCH_11 = hosts.python(hosts.torch("2.0.1", "11.7", "50 60 70 75 80 86"))
A100 = hosts.driver("580.65.06", "8.0")


def channels(block):
    argv = block.action.argv
    return [argv[at + 1] for at, word in enumerate(argv) if word == "--channel"]


@pytest.mark.parametrize(
    ("host", "pins", "label"),
    [
        (hosts.host([hosts.toolkit("12.4")], python=TORCH_11, driver=A100), {}, "11.7.1"),
        (hosts.host(driver=hosts.driver("520.61.05", "8.0")), {}, "11.8.0"),
        (hosts.host(driver=hosts.driver("470.82", "3.7")), {}, "11.6.2"),
        (hosts.host([hosts.toolkit("12.4")], driver=A100), {"toolkit": "11.8"}, "11.8.0"),
    ],
)
def test_the_plan_names_nvidias_channel_and_nothing_else_does(host, pins, label):
    blocks = hosts.plan(host, **pins).blocks
    assert blocks and all(channels(block) == [f"nvidia/label/cuda-{label}", "conda-forge"] for block in blocks)
    request = Request(hosts.HOME, **pins)
    assert recipes(host, request) == []
    assert recipes(host, request, names_channels=True)[0].cuda == label[:4]


def test_every_package_is_held_to_cuda_11():
    request = Request(hosts.HOME, toolkit="11.8", libraries=(Need("cufft"), Need("nccl")))
    best = recipes(hosts.host(driver=A100), request, names_channels=True)[0]
    specs = {wanted.name: wanted.version for wanted in best.requirements}
    assert {specs[name] for name in specs if name.startswith("cuda-")} == {"11.8.*"}
    assert {"cuda-nvcc", "cuda-cudart-dev", "cuda-cccl", "cuda-driver-dev", "cuda-version"} <= set(specs)
    assert specs["libcufft"] == specs["libcufft-dev"] == "<=10.9.0.58" and specs["gxx_linux-64"] == "11.*"


def test_when_only_the_compiler_is_missing_the_plan_says_so():
    host = hosts.host([hosts.toolkit("11.8")], python=TORCH_11, driver=A100)
    block = hosts.plan(host, consumers=("torch-ext",)).blocks[0]
    assert block.fix == "cudafix apply --pixi    (only the compiler is missing; it installs gcc 11)"
    for names_channels in (False, True):
        best = recipes(host, Request(hosts.HOME), names_channels=names_channels)[0]
        assert (best.cuda, best.gcc) == (None, "11")


def test_a_machine_with_no_toolkit_is_told_the_same_command():
    (note,) = hosts.plan(hosts.host(python=TORCH_11, driver=A100)).findings
    assert channels(note) == ["nvidia/label/cuda-11.7.1", "conda-forge"]
