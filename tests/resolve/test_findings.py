"""What is said of the environment as it stands."""

from dataclasses import replace

import pytest

from cudafix.model.driver import Gpu
from cudafix.model.project import Adjustments

from support.emitted import sourced_host
from support.hosts import driver, gcc, host, ids, plan, python, toolkit, torch, using

OWN, OTHER = toolkit("12.4"), toolkit("13.0")
HEALTHY = host([OWN, OTHER], [gcc(12, default=True), gcc(14), gcc(8)], using(OWN), python=python(torch()))
FAULTS = [
    ({"TORCH_CUDA_ARCH_LIST": "7.5"}, "arch-list-misses-gpu"),
    ({"TORCH_CUDA_ARCH_LIST": "8,6"}, "arch-list-unknown-to-torch"),
    ({"TORCH_CUDA_ARCH_LIST": "9.0;"}, "arch-list-unknown-to-torch"),
    ({"TORCH_CUDA_ARCH_LIST": "sm_90"}, "arch-list-unknown-to-torch"),
    ({"CUDAARCHS": "35"}, "arch-dropped-by-toolkit"),
    ({"CUDAARCHS": "120"}, "toolkit-too-old-for-arch"),
    ({"CUDAARCHS": "9.0"}, "arch-list-malformed"),
    ({"CUDA_HOME": "/gone"}, "cuda-home-stale"),
    ({"CUDA_HOME": f":{OWN.root}"}, "cuda-home-malformed"),
    ({"CUDA_HOME": OTHER.root}, "torch-nvcc-major-mismatch"),
    ({"PATH": "/usr/bin"}, "nvcc-not-on-path"),
    ({"PYTORCH_NVCC": "/gone/nvcc"}, "cuda-home-stale"),
    ({"PYTORCH_NVCC": ""}, "cuda-home-stale"),
    ({"PYTORCH_NVCC": OTHER.nvcc}, "torch-nvcc-major-mismatch"),
    ({"CC": ""}, "host-compiler-missing"),
    ({"CXX": ""}, "host-compiler-missing"),
    ({"CC": "gcc-11"}, "host-compiler-missing"),
    ({"CC": "ccache gcc"}, "host-compiler-missing"),
    ({"CC": "gcc-14"}, "gcc-too-new"),
    ({"CXX": "g++-8"}, "gcc-too-old"),
    ({"CXX": "g++-14"}, "libstdcxx-too-old"),
    ({"NVCC_APPEND_FLAGS": "-ccbin g++-14"}, "gcc-too-new"),
]


def changed(**env):
    return replace(HEALTHY, env={**HEALTHY.env, **env})


def test_a_healthy_host_gets_no_finding():
    assert plan(HEALTHY).findings == ()


@pytest.mark.parametrize(("env", "cause"), FAULTS, ids=str)
def test_each_fault_is_named_and_the_plan_stays_ready(env, cause):
    made = plan(changed(**env))
    assert ids(made) == {cause} and made.exit_status == 0 and made.toolkit == OWN


def test_one_fault_does_not_hide_another():
    made = plan(changed(CUDA_HOME="/gone", TORCH_CUDA_ARCH_LIST="7.5", CC="gcc-14"))
    assert ids(made) == {"cuda-home-stale", "arch-list-misses-gpu", "gcc-too-new"}


def test_nvcc_12_4_does_not_read_nvcc_ccbin():
    assert ids(plan(changed(NVCC_CCBIN="g++-14"))) == set()


def test_a_toolkit_newer_than_the_driver_fails_only_where_ptx_is_needed():
    old_driver = replace(HEALTHY, driver=driver("535.183.01", "8.0"))
    assert ids(plan(old_driver)) == {"ptx-too-new-for-driver"}
    assert ids(plan(replace(old_driver, env={**HEALTHY.env, "CUDAARCHS": "80"}))) == {"ptx-too-new-for-driver"}
    assert ids(plan(replace(old_driver, env={**HEALTHY.env, "NVCC_APPEND_FLAGS": "-arch=sm_80"}))) == set()


def test_a_held_gpu_points_to_the_free_ones_that_the_job_was_given():
    gpus = (
        Gpu("A100", "8.0", 0, "GPU-a", "exclusive", held=True),
        Gpu("A100", "8.0", 1, "GPU-b", "exclusive", visible=False),
        Gpu("A100", "8.0", 2, "GPU-c", "exclusive"),
    )
    made = plan(replace(HEALTHY, driver=replace(driver(), gpus=gpus)))
    assert [finding.fix for finding in made.findings] == ["Use free GPU 2: export CUDA_VISIBLE_DEVICES=GPU-c"]
    assert "CUDA_VISIBLE_DEVICES" not in made.env


@pytest.mark.parametrize(
    ("cuda", "gccs", "picked", "fix"),
    [
        ("12.1", (12, 11), 11, 'source "$(cudafix emit)"'),
        ("12.1", (12,), 12, "Another compiler: cudafix apply --pixi"),
        ("12.2", (12, 11), 12, None),
    ],
)
def test_a_pair_that_fails_on_an_old_pybind11_is_avoided_and_never_blocks(cuda, gccs, picked, fix):
    own, served = toolkit(cuda), python(torch("2.1.2", "12.1", old_pybind=True))
    compilers = [gcc(number, default=number == 12) for number in gccs]
    made = plan(host([own], compilers, using(own), python=served))
    fixes = [one.fix for one in made.findings if (one.id, one.severity) == ("nvcc-gcc-header-bug", "warning")]
    assert (made.compiler.major, made.blocks, fixes) == (picked, (), [fix] * bool(fix))


@pytest.mark.parametrize(
    ("env", "severity", "expected"),
    [
        ({"NVCC_APPEND_FLAGS": "-O3 -arch=sm_35"}, "error", {"arch-dropped-by-toolkit"}),
        ({"NVCC_PREPEND_FLAGS": "-gencode arch=compute_120,code=sm_120"}, "error", {"toolkit-too-old-for-arch"}),
        ({"NVCC_APPEND_FLAGS": "-arch=sm_90 -DMY_sm_35"}, "error", set()),
        ({"NVCC_APPEND_FLAGS": "-gencode=arch=compute_80,code=[sm_80,compute_80]"}, "error", set()),
        ({"NVCC_APPEND_FLAGS": "-arch compute_80 -code sm_80"}, "error", {"arch-list-misses-gpu"}),
        (
            {"NVCC_APPEND_FLAGS": "-arch=sm_90", "NVCC_PREPEND_FLAGS": "-gencode=arch=compute_70,code=sm_70"},
            "error",
            set(),
        ),
        ({"NVCC_FLAGS": "-arch=all-major", "NVCCFLAGS": "-arch=native"}, "error", set()),
        ({"CUDAFLAGS": "-gencode=arch=compute_70,code=sm_70", "CUDAARCHS": "90"}, "error", set()),
        ({"CUDAFLAGS": "-ccbin g++-14"}, "error", {"gcc-too-new"}),
        ({"CUDA_FORCE_PTX_JIT": "1"}, "error", {"jit-switch-set"}),
        ({"CUDA_DISABLE_PTX_JIT": "1"}, "error", {"jit-switch-set"}),
        ({"CUDA_FORCE_PTX_JIT": "0"}, "error", set()),
    ],
)
def test_the_users_flags_and_switches_are_judged(env, severity, expected):
    assert ids(plan(replace(HEALTHY, env=HEALTHY.env | env)), severity) == expected


@pytest.mark.parametrize(
    ("value", "errors"),
    [(" ", {"cuda-home-stale"}), ("{} -lineinfo", set()), (f"{OTHER.nvcc} -lineinfo", {"driver-too-old"})],
)
def test_cudacxx_is_judged_by_its_program_whatever_flags_follow(value, errors):
    spaced = toolkit("12.4", "/my tools/cuda")
    env = {**using(OWN), "CUDACXX": value.format(spaced.nvcc)}
    assert ids(plan(host([OWN, OTHER, spaced], env=env, driver=driver("550.54.14")))) == errors


def test_the_script_brings_ninja_to_a_path_that_lacks_the_systems_folders():
    made = plan(changed(PATH=f"{OWN.root}/bin"))
    assert "ninja-missing" in ids(made)
    assert {"ninja": "/usr/bin/ninja"} in [folder.links for folder in made.folders]


def test_a_compiler_whose_path_has_a_space_stays_one_word_in_its_wrapper():
    spaced, own = gcc(13, cc="/my tools/gcc", cxx="/my tools/g++"), toolkit("12.8")
    # As when only --search leads to it.
    machine = replace(host([own], [spaced], using(own)), present=(own.nvcc,))
    made = plan(machine, adjustments=Adjustments(std=17))
    wrapped = {file.values.get("COMPILER") for folder in made.folders for file in folder.files}
    assert wrapped - {None} == {(spaced.cc,), (spaced.cxx,)}


@pytest.mark.parametrize(("value", "stays"), [("ccache nvcc", True), ("/gone/nvcc", False), ("", False)])
def test_pytorch_nvcc_stays_only_if_it_leads_to_the_picked_toolkit(value, stays):
    assert ("PYTORCH_NVCC" not in plan(changed(PYTORCH_NVCC=value)).changes) == stays


@pytest.mark.parametrize("env", [{"NVCC_CCBIN": ""}, {"NVCC_APPEND_FLAGS": "-O3 -ccbin="}, {"CUDAFLAGS": "-ccbin="}])
def test_an_empty_host_compiler_is_an_error_that_the_script_cures(env):
    machine = host([OTHER], env=using(OTHER) | env)
    assert ids(plan(machine)) == {"host-compiler-missing"}
    assert ids(plan(sourced_host(machine, plan(machine)))) == set()
