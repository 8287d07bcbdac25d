"""Which set is picked."""

from dataclasses import replace

import pytest

from cudafix.model.libraries import Library
from cudafix.model.request import Node, Outcome

from support.hosts import archs, driver, gcc, host, ids, plan, python, toolkit, torch, using

ALL = [toolkit(version) for version in ("11.8", "12.2", "12.4", "12.8", "12.9", "13.0", "13.2")]
BY_VERSION = {one.version: one for one in ALL}
COMPILERS = [gcc(11), gcc(12, default=True)]


@pytest.mark.parametrize(
    ("driver_version", "gpus", "version", "expected"),
    [
        ("580.65.06", ["V100"], "12.9", ["7.0+PTX"]),
        ("580.65.06", ["H100"], "13.0", ["9.0+PTX"]),
        ("570.26", ["RTX 5090"], "12.8", ["12.0+PTX"]),
        ("535.183.01", ["A100", "T4"], "12.2", ["7.5", "8.0+PTX"]),
        ("535.183.01", ["A100", "B200"], "12.8", ["8.0", "10.0"]),
        ("460.80", ["8.6"], "11.8", ["8.6"]),
        ("620.70.06", ["14.0"], "13.2", ["12.1+PTX"]),
    ],
)
def test_the_toolkit_follows_the_driver_and_gpus(driver_version, gpus, version, expected):
    made = plan(host(ALL, COMPILERS), gpus, driver=driver_version)
    assert (made.toolkit.version, archs(made)) == (version, expected)


def test_what_is_in_use_comes_first_then_torchs_own_version():
    with_torch = {"python": python(torch(cuda="12.4"))}
    assert plan(host(ALL, env=using(BY_VERSION["12.2"]), **with_torch)).toolkit.version == "12.2"
    assert plan(host(ALL, env=using(BY_VERSION["13.0"]), **with_torch)).toolkit.version == "12.4"


def test_ptx_for_an_unknown_gpu_is_the_last_resort_and_is_warned_of():
    old = BY_VERSION["12.4"]
    assert plan(host(ALL, env=using(old)), ["12.0"]).toolkit.version == "13.0"
    alone = plan(host([old], env=using(old)), ["12.0"])
    assert archs(alone) == ["9.0+PTX"] and "toolkit-too-old-for-arch" in ids(alone, "warning")


def test_a_release_newer_than_the_data_is_judged_by_itself():
    future = replace(toolkit("13.5"), version="14.1.7", gpu_codes=("90", "140"), max_gcc=17)
    made = plan(host([future], [gcc(17)], driver=driver("700.10", "14.0", cuda="14.1", libraries=())))
    assert archs(made) == ["14.0+PTX"] and "toolkit-newer-than-data" in ids(made, "note")


def test_with_no_gpu_the_main_architectures_of_toolkit_and_torch_are_covered():
    login = host([toolkit("12.9")], driver=replace(driver(), state="no-device", gpus=(), libraries=()))
    made = plan(replace(login, python=python(torch("2.8.0", "12.8", "70 75 80 86 90 100 120"))))
    assert archs(made) == ["7.0", "7.5", "8.0", "8.6", "9.0", "10.0", "12.0"]
    assert "target-unknown" in ids(made, "note")


def test_an_architecture_that_torch_refuses_is_replaced_by_one_that_runs():
    old_torch = python(torch("2.0.1", "11.8", accepted_archs=("8.0", "8.6")))
    assert archs(plan(host([toolkit("11.8")], [gcc(11)], python=old_torch), ["8.9"])) == ["8.6+PTX"]


@pytest.mark.parametrize("value", ["9.0a", "7.5+PTX", "8.0 9.0", "Ampere"])
def test_a_list_that_works_is_kept_to_the_letter(value):
    own = toolkit("12.4")
    made = plan(host([own], env={**using(own), "TORCH_CUDA_ARCH_LIST": value}, python=python(torch())))
    assert made.env["TORCH_CUDA_ARCH_LIST"] == value and ids(made, "error", "warning") == set()


def test_ptx_that_the_driver_cannot_read_is_taken_out_of_a_kept_list():
    env = {"TORCH_CUDA_ARCH_LIST": "7.0;8.0+PTX", "CUDAARCHS": "80"}
    made = plan(host([toolkit("12.8")], env=env, driver=driver("535.183.01", "8.0")))
    assert (made.env["TORCH_CUDA_ARCH_LIST"], made.env["CUDAARCHS"]) == ("7.0;8.0", "80-real")


@pytest.mark.parametrize(
    ("compilers", "env", "expected"),
    [
        ([gcc(11, default=True), gcc(12)], {}, "/usr/bin/g++-11"),
        ([gcc(11), gcc(12), gcc(14, default=True)], {}, "/usr/bin/g++-12"),
        ([gcc(11), gcc(13, conda=True), gcc(14, default=True)], {}, "/usr/bin/g++-11"),
        ([gcc(12, conda=True), gcc(13, conda=True), gcc(14, default=True)], {}, "/conda/gcc-12/bin/g++-12"),
        ([gcc(11), gcc(12, default=True)], {"CC": "gcc-11"}, "/usr/bin/g++-11"),
        ([gcc(12), gcc(15)], {"CC": "/usr/bin/gcc-15"}, "/usr/bin/g++-12"),
        ([gcc(11), gcc(12, default=True, cxx=None)], {}, "/usr/bin/g++-11"),
    ],
)
def test_the_compiler_in_use_then_the_systems_newest_then_any(compilers, env, expected):
    assert plan(host([toolkit("12.4")], compilers, env)).env["CXX"] == expected


def test_new_glibc_headers_rule_out_the_systems_compiler_for_an_old_toolkit():
    compilers = [gcc(14, default=True, glibc="2.41"), gcc(13, conda=True)]
    assert plan(host([toolkit("12.9")], compilers)).compiler.major == 13
    assert plan(host([toolkit("13.0")], compilers)).compiler.major == 14


@pytest.mark.parametrize(
    ("toolkits", "compilers", "served", "cause"),
    [
        (["11.8", "13.0"], COMPILERS, python(torch()), "torch-nvcc-major-mismatch"),
        (["11.8"], COMPILERS, python(torch(cuda="11.8", cxx_standard=20)), "toolkit-lacks-cxx-standard"),
        (["12.4"], [gcc(10)], python(torch(cxx_standard=20)), "gcc-too-old"),
        (["12.8"], [gcc(14)], python(torch(gcc_limits={"12.8": 13})), "gcc-too-new"),
        (
            ["12.4"],
            [gcc(13)],
            python(torch(), own_libstdcxx=Library("/c/libstdc++.so.6", "6.0.29")),
            "libstdcxx-too-old",
        ),
        (["12.4"], COMPILERS, python(torch(), include=None), "python-headers-missing"),
    ],
)
def test_a_blocked_extension_build_leaves_the_rest_ready(toolkits, compilers, served, cause):
    made = plan(host([toolkit(version) for version in toolkits], compilers, python=served))
    assert made.consumers == {"torch": "ready", "torch-ext": "blocked", "nvcc": "ready"}
    assert (made.blocks[0].cause, made.exit_status) == (cause, 3)


@pytest.mark.parametrize(
    ("installed", "machine", "cause"),
    [
        (torch(cuda=None), driver(), "cpu-only-torch"),
        (torch(cuda="13.0"), driver("535.183.01"), "driver-too-old"),
        (torch(), driver("580.65.06", "12.0"), "torch-build-lacks-gpu-arch"),
        (torch(cuda="12.8", archs="75 compute_75"), driver("535.183.01", "8.0"), "torch-build-lacks-gpu-arch"),
    ],
)
def test_a_torch_that_cannot_run_here(installed, machine, cause):
    made = plan(host(ALL, python=python(installed), driver=machine))
    assert [(block.consumer, block.cause) for block in made.blocks] == [("torch", cause), ("torch-ext", cause)]


def test_the_proof_names_each_toolkit_and_the_smallest_fix():
    toolkits = [toolkit("11.8"), toolkit("13.0")]
    (block,) = plan(host(toolkits, COMPILERS, python=python(torch()), driver=driver("535.183.01"))).blocks
    assert block.proof == (
        "torch 2.5.1 was built with CUDA 12.4, so nvcc must be 12.x.",
        "/opt/cuda-11.8   11.8: has the wrong major for torch's CUDA 12.4",
        "/opt/cuda-13.0   13.0: has the wrong major for torch's CUDA 12.4",
    )
    assert block.fix == "cudafix apply --pixi    (CUDA 12.4 and gcc 12)"


def test_no_toolkit_beside_a_working_torch_is_only_a_note_unless_asked_for():
    machine = host(python=python(torch()))
    made = plan(machine)
    assert (made.consumers, made.exit_status, ids(made, "error", "warning")) == ({"torch": "ready"}, 0, set())
    assert "nvcc-not-installed" in ids(made, "note")
    assert plan(machine, consumers=("torch-ext",)).exit_status == plan(host()).exit_status == 3


@pytest.mark.parametrize(
    ("pins", "cause"),
    [
        ({"toolkit": "13"}, "driver-too-old"),
        ({"toolkit": "12.1"}, "pin-not-found"),
        ({"toolkit": "/opt/cuda-11.8", "gcc": "12"}, "gcc-too-new"),
        ({"gcc": "9"}, "pin-not-found"),
    ],
)
def test_a_pin_that_breaks_a_rule_blocks_with_the_reason(pins, cause):
    (block,) = plan(host(ALL, COMPILERS, driver=driver("535.183.01")), **pins).blocks
    assert block.cause == cause and block.fix.rpartition("or: ")[2].startswith("drop the pin")


def test_nodes_get_the_oldest_driver_every_gpu_and_only_the_parts_on_all():
    volta = Node("v", host(ALL[2:], driver=driver("535.183.01", "7.0")))
    made = plan(host(ALL), nodes=(volta, Node("h", host(ALL))))
    assert (made.toolkit.version, archs(made), made.target.driver) == ("12.4", ["7.0", "9.0"], "535.183.01")


def test_a_failed_pair_is_passed_over_and_a_proven_one_comes_first():
    machine = host(ALL, COMPILERS)
    assert plan(machine, outcomes=(Outcome("/opt/cuda-13.0", "/usr/bin/g++-12", False),)).compiler.major == 11
    assert plan(machine, outcomes=(Outcome("/opt/cuda-12.4", "/usr/bin/g++-11", True),)).toolkit.version == "12.4"


def test_torchs_default_toolkit_is_in_use_and_its_major_counts_while_extensions_are_blocked():
    no_ninja = python(torch(cuda="12.1"), ninja=None)
    machine = host([toolkit("12.4", "/usr/local/cuda"), *ALL], python=no_ninja)
    machine = replace(machine, present=tuple(set(machine.present) - {"/usr/bin/ninja"}))
    assert plan(machine).env["CUDA_HOME"] == "/usr/local/cuda"
    assert plan(replace(machine, toolkits=tuple(ALL))).toolkit.version == "12.9"


def test_only_nvcc_needs_the_static_runtime():
    made = plan(host([toolkit("12.4", missing=("libcudart_static.a",))], python=python(torch())))
    assert made.consumers == {"torch": "ready", "torch-ext": "ready", "nvcc": "blocked"}


def test_an_old_display_card_can_be_left_out():
    machine = host(python=python(torch("2.8.0", "12.8", "75 86 90 120")), driver=driver("580.65.06", "6.1", "8.9"))
    assert plan(machine).blocks[0].fix.startswith("leave that GPU out, with --gpu 8.9")
    assert plan(machine, ["8.9"]).blocks == ()
