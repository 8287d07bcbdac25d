"""The libraries that CuPy, Numba and JAX really load, on made-up hosts and against the real frameworks."""

from dataclasses import replace

import pytest

from cudafix.model.libraries import Library
from cudafix.model.python import OwnParts

from support import hosts, real
from support.cli import check_named, finding_ids
from support.hosts import driver, host, ids, libraries, plan, serving, toolkit, wheel

VOLTA = driver("535.183.01", "7.0")
CU12 = (wheel("cuda_nvrtc", 12, libnvrtc="12.6.85"), wheel("cuda_runtime", 12, ("cuda_fp16.h",)))
CU13 = (wheel("cu13", 13, ("cuda_fp16.h",), libnvrtc="13.0.88", libnvJitLink="13.0.88"),)
NUMBA_CUDA = {"numba": "0.68.0", "numba-cuda": "0.30.4", "cuda-bindings": "12.9.4"}


def picked(made, part):
    return next(pick.value for pick in made.picks if pick.part == part)


def with_cupy(release, wheels, **changes):
    nvrtc = tuple(tree.lib.library(name) for tree in wheels for name in tree.lib.names if "nvrtc" in name)
    return host(python=serving(packages={"cupy-cuda12x": release}, wheels=wheels), nvrtc=nvrtc, **changes)


def test_cupy_14_is_judged_by_torch_s_nvrtc_of_another_major():
    (block,) = plan(with_cupy("14.3.0", CU12 + CU13, driver=VOLTA), consumers=("cupy",)).blocks
    assert "/cu13/lib/libnvrtc.so.13" in block.proof[0] and "install 'cupy-cuda12x<14'" in block.fix
    fitting = plan(with_cupy("14.3.0", CU12 + CU13), consumers=("cupy",))
    assert picked(fitting, "nvrtc").startswith("13.0") and ids(fitting, "warning") == {"mixed-cuda-major-wheels"}
    older = plan(with_cupy("13.6.0", CU12 + CU13, driver=VOLTA), consumers=("cupy",))
    assert older.ready == ["cupy"] and picked(older, "nvrtc").startswith("12.6")


@pytest.mark.parametrize(("release", "status"), [("14.2.0", "ready"), ("14.3.0", "blocked")])
def test_cupy_14_3_needs_the_cuda_bindings_of_its_major(release, status):
    machine = with_cupy(release, CU12)
    served = replace(machine.python, packages=machine.python.packages | {"cuda-bindings": "13.5.1"})
    assert plan(replace(machine, python=served), consumers=("cupy",)).consumers == {"cupy": status}


@pytest.mark.parametrize(("wheels", "status"), [((), "blocked"), (CU12, "ready")])
def test_only_a_wheel_outranks_a_higher_major_that_the_loader_finds(wheels, status):
    cached = [Library("/usr/local/cuda/lib64/libnvrtc.so.13", "13.0.88")]
    machine = with_cupy("14.3.0", wheels, toolkits=[toolkit("12.2")], system_libraries=cached, driver=VOLTA)
    made = plan(machine, consumers=("cupy",))
    assert made.consumers == {"cupy": status}
    assert all("nvidia-cuda-nvrtc-cu12" in block.fix for block in made.blocks)


def test_numba_cuda_is_judged_by_torch_s_wheels_too():
    served = serving(packages=NUMBA_CUDA, wheels=CU12 + CU13)
    (block,) = plan(host([toolkit("12.2")], python=served, driver=VOLTA)).blocks
    assert block.consumer == "numba" and "/cu13/lib/" in block.proof[0]


def test_an_active_conda_environment_that_does_not_fit_blocks_a_venv_s_numba():
    own = OwnParts(active_conda_nvvm=Library("/conda/nvvm/lib64/libnvvm.so.4", "12.9.86"))
    (block,) = plan(host([toolkit("12.2")], python=serving(packages=NUMBA_CUDA, own_parts=own), driver=VOLTA)).blocks
    assert block.cause == "ptx-too-new-for-driver" and "conda deactivate" in block.fix


@pytest.mark.full
def test_the_plan_names_the_nvvm_that_the_real_numba_cuda_takes_from_the_active_conda_environment(cli):
    conda = real.fixture("conda-12.9")
    flags = ("--python", real.fixture("frameworks"), "--for", "numba", "--toolkit", real.fixture("conda-13.2"))
    flags += ("--driver", "595", "--gpu", "8.0")
    user = cli.with_env(CONDA_PREFIX=conda)
    made = user.json("plan", *flags)
    assert next(pick["value"] for pick in made["picks"] if pick["part"] == "nvvm").startswith(f"12.9  {conda}/")
    assert "conda-outranks-toolkit" in finding_ids(made, "warning")
    assert check_named(user.json("verify", *flags), "numba")["loaded"]["libnvvm"].startswith(str(conda))


@pytest.mark.parametrize(
    ("packages", "version", "status", "variable"),
    [
        ({"numba": "0.62.1"}, "580.65.06", "blocked", None),
        ({"numba": "0.62.1"}, "575.51.03", "ready", None),
        ({"numba": "0.63.0"}, "580.65.06", "ready", None),
        ({"numba": "0.61.2", "numba-cuda": "0.19.1"}, "580.65.06", "ready", None),
        ({"numba": "0.61.2", "cuda-bindings": "12.9.4"}, "580.65.06", "ready", "1"),
        ({"numba": "0.61.2", "cuda-bindings": "13.0.3"}, "580.65.06", "blocked", None),
        ({"numba-cuda-mlir": "0.6.1"}, "580.65.06", "ready", None),
    ],
)
def test_numba_before_0_63_crashes_on_driver_580(packages, version, status, variable):
    made = plan(host([toolkit("12.4")], python=serving(packages=packages), driver=driver(version)))
    assert (made.consumers["numba"], made.env.get("NUMBA_CUDA_USE_NVIDIA_BINDING")) == (status, variable)
    assert ("numba-too-old-for-driver" in ids(made)) is (status == "blocked" or variable is not None)


MATH = {"libcudart": "12.4.1", "libcublas": "12.4.5", "libcufft": "11.2.1", "libcusparse": "12.3.1"}
MATH |= {"libcupti": "12.4.1", "libcudnn": "9.8.0"}


def with_jax(in_wheels, in_toolkit=None):
    own = toolkit("12.4")
    own = replace(own, libraries=(libraries(f"{own.root}/lib64", **(in_toolkit or {})),))
    packages = {"jax": "0.6.2", "jax-cuda12-plugin": "0.6.2"}
    served = serving(packages=packages, wheels=(wheel("all", 12, **in_wheels),), own_parts=OwnParts(jax_cudnn="9.8"))
    return plan(host([own], env=hosts.using(own), python=served), consumers=("jax",))


@pytest.mark.parametrize("absent", MATH)
def test_jax_needs_each_of_its_libraries(absent):
    others = {name: version for name, version in MATH.items() if name != absent}
    (block,) = with_jax(others).blocks
    assert [absent in line for line in block.proof] == [True] and "'jax[cuda12]==0.6.2'" in block.fix
    lent = with_jax(others, {absent: MATH[absent]})
    assert lent.ready == ["jax"] and ids(lent) == {"cuda-library-not-found"}
    assert any(name.startswith(absent) for folder in lent.folders for name in folder.links)


def test_jax_refuses_a_cudnn_older_than_its_own():
    assert ids(with_jax(MATH)) == set()
    (block,) = with_jax(MATH | {"libcudnn": "9.1.0"}, {"libcudnn": "9.8.0"}).blocks
    assert "is 9.1.0, and this JAX needs 9.8 or newer" in block.proof[0]
