"""What is chosen for installing, and which wheel is named when torch cannot run."""

from dataclasses import replace

import pytest

from cudafix.model.errors import BlockedError, InputError
from cudafix.model.host import System
from cudafix.model.packages import Distribution
from cudafix.model.request import Node, Request
from cudafix.resolve.installable.frameworks import parse_frameworks
from cudafix.resolve.installable.recipes import recipes

from support import hosts, real
from support.hosts import MATH_HEADERS


def choices(host, *frameworks, **request):
    return recipes(host, Request(hosts.HOME, **request), parse_frameworks(frameworks))


def specs(recipe):
    return {one.name: " ".join(filter(None, (one.version, one.build))) for one in recipe.requirements}


@pytest.mark.parametrize(
    ("driver", "gpu", "cuda"),
    [
        ("535.183.01", "8.0", "12.2"),
        ("580.65.06", "7.0", "12.9"),
        ("580.65.06", "9.0", "13.0"),
        ("570.26", "12.0", "12.8"),
    ],
)
def test_the_toolkit_suits_the_driver_and_gpu(driver, gpu, cuda):
    best = choices(hosts.host(driver=hosts.driver(driver, gpu)))[0]
    assert (specs(best)["cuda-version"], best.gcc, best.variables["CXX"]) == (f"{cuda}.*", None, "/usr/bin/g++-12")


@pytest.mark.parametrize("compilers", [[], [hosts.gcc(15, default=True)], [hosts.gcc(12, default=True, glibc="2.41")]])
def test_gcc_comes_too_unless_the_systems_fits(compilers):
    best = choices(hosts.host(compilers=compilers, driver=hosts.driver("550.54.14")))[0]
    assert (specs(best)["gxx_linux-64"], specs(best)["sysroot_linux-64"]) == ("12.*", "2.28.*")


def test_a_node_with_no_compiler_and_an_old_glibc():
    node = Node("n", hosts.host(compilers=[], system=System(glibc="2.17")))
    assert specs(choices(hosts.host(), nodes=(node,))[0])["sysroot_linux-64"] == "2.17.*"
    with pytest.raises(InputError, match="aarch64 and x86_64"):
        choices(hosts.host(), nodes=(Node("n", hosts.host(system=System("aarch64"))),))


def test_torchs_release_is_matched_and_its_wheels_lend_the_math_headers():
    python = hosts.python(hosts.torch(), ninja=None)
    best = choices(hosts.host(python=python, present=()))[0]
    assert best.cuda == "12.4" and {"libcusparse-dev", "ninja"} <= set(specs(best))
    lending = replace(python, wheels=(hosts.wheel("cublas", 12, MATH_HEADERS),))
    assert "libcusparse-dev" not in specs(choices(hosts.host(python=lending))[0])


def test_curand_is_installed_only_if_no_wheel_lends_it():
    math, random = hosts.wheel("cublas", 12, MATH_HEADERS), hosts.wheel("curand", 12, ("curand_kernel.h",))
    for wheels, wanted in (((math,), {"libcurand-dev"}), ((math, random), set())):
        best = choices(hosts.host(python=hosts.python(hosts.torch(), wheels=wheels)))[0]
        assert {name for name in specs(best) if name.startswith("lib")} == wanted


def test_a_gcc_that_would_fail_on_torchs_pybind11_is_installed_last():
    python = hosts.python(hosts.torch("2.1.2", "12.1", old_pybind=True))
    gccs = [one.gcc for one in choices(hosts.host(python=python)) if one.cuda == "12.1"]
    assert gccs == ["11", "10", "9", "12"]


def test_a_torch_that_cannot_run_puts_no_constraint_on_nvcc():
    host = hosts.host(python=hosts.python(hosts.torch("2.14.1", "13.0")), driver=hosts.driver("530.30.02"))
    assert choices(host)[0].cuda == "12.1" and choices(host, consumers=("torch-ext",)) == []


def test_pins_keep_their_patch_level():
    best = specs(choices(hosts.host(), toolkit="12.8.93", gcc="14.2")[0])
    assert (best["cuda-version"], best["cuda-nvcc-impl"], best["gxx_linux-64"]) == ("12.8.*", "12.8.93.*", "14.2.*")


def test_a_cuda_11_toolkit_gets_just_the_compiler_that_it_lacks():
    best = choices(hosts.host([hosts.toolkit("11.8")], python=hosts.python(hosts.torch("2.4.0", "11.8"))))[0]
    assert (best.cuda, best.gcc) == (None, "11") and "cuda-version" not in specs(best)


def test_nothing_is_downloaded_for_a_broken_driver():
    assert choices(hosts.host(driver=hosts.driver(state="module-not-loaded"))) == []


def test_frameworks_get_cuda_builds_of_the_drivers_major():
    host = hosts.host(driver=hosts.driver("535.183.01", "8.0"))
    found = choices(host, "PyTorch == 2.10", "jax")
    best = specs(found[0])
    assert (best["pytorch"], best["jaxlib"], best["cuda-version"]) == ("2.10.* cuda12*", "* cuda12*", "12.9.*")
    assert found[0].variables["TORCH_CUDA_ARCH_LIST"] == "8.0" and all(one.cuda < "13" for one in found)
    assert choices(host, "numba")[0].cuda == "12.2" and choices(hosts.host(), "numba")[0].cuda == "12.9"
    with pytest.raises(BlockedError, match="driver 470"):
        choices(hosts.host(driver=hosts.driver("470.82", "7.0")), "torch")


def test_the_script_activates_a_python_that_pixi_installed():
    toolkit = hosts.toolkit("12.4")
    host = hosts.host([toolkit], python=hosts.python(hosts.torch(finds_conda_targets=True)))
    env = hosts.plan(host, installed_prefixes=("/venv",)).env
    assert (env["PATH"], env["CPATH"]) == (f"{toolkit.root}/bin:/venv/bin:/usr/bin", f"{toolkit.root}/include")
    assert "/venv" not in hosts.plan(host).env["PATH"]


@pytest.mark.full
def test_a_dry_run_names_what_no_toolchain_would_cure(cli):
    flags = ("--python", real.fixture("torch"), "--driver", "535.183.01", "--gpu", "7.0")
    done = cli("apply", "--pixi", "--dry-run", *flags, status=3)
    assert "cuda-version" in done.stdout and "the driver is too old for this torch" in done.stderr


def test_a_whole_environment_has_its_own_pip():
    assert "pip" in specs(choices(hosts.host(), "cupy")[0]) and "pip" not in specs(choices(hosts.host())[0])


def test_a_bare_nvcc_gets_cubins_only_where_the_driver_cannot_read_its_ptx():
    def flags(toolkit, *capabilities):
        host = hosts.host(driver=hosts.driver("580.65.06", *capabilities))
        return choices(host, toolkit=toolkit)[0].variables["NVCC_PREPEND_FLAGS"].split()[1:]

    assert (flags("13.0", "9.0"), flags("13.2", "9.0")) == ([], ["-arch=sm_90"])
    assert flags("13.2", "8.0", "9.0") == [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 90)]


def test_a_toolchain_suits_a_torch_that_cannot_be_imported_and_does_not_claim_to_cure_it():
    damaged = Distribution("torch", "2.5.1", hosts.SITE, gone=(f"{hosts.SITE}/torch/lib/libc10.so",), gone_count=1)
    best = choices(hosts.host(python=hosts.python(hosts.torch(), distributions=(damaged,))))[0]
    assert (best.cuda, set(best.serves)) == ("12.4", {"nvcc"})
