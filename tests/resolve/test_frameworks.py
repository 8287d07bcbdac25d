"""Each framework's rules, on made-up hosts."""

from dataclasses import replace

import pytest

from cudafix.data.spelling import meant_variable
from cudafix.model.driver import DriverLibrary
from cudafix.model.libraries import Library, Listing
from cudafix.model.python import OwnParts
from cudafix.model.request import Node

from support import hosts
from support.hosts import (
    MATH_HEADERS,
    SITE,
    driver,
    host,
    ids,
    plan,
    ptxas,
    serving,
    toolkit,
    tritons_ptxas,
    using,
    wheel,
)

BUNDLED = f"{SITE}/triton/backends/nvidia/bin/ptxas"
OTHER_PTXAS = tuple(ptxas(version) for version in ("11.8", "12.4", "12.6", "12.9", "13.0"))


def with_triton(version, bundled, machine, env=None, others=OTHER_PTXAS):
    own = (tritons_ptxas(one, name) for one, name in zip(bundled, ("ptxas", "ptxas-blackwell"), strict=False))
    return host(env=env, python=serving(packages={"triton": version}), driver=machine, ptxas=(*own, *others))


@pytest.mark.parametrize(
    ("version", "bundled", "machine", "variable", "expected"),
    [
        ("3.2.0", ["12.4"], driver(), "TRITON_PTXAS_PATH", BUNDLED),
        ("3.2.0", ["12.4"], driver("515.65.01", "8.0"), "TRITON_PTXAS_PATH", "/opt/cuda-11.8/bin/ptxas"),
        ("3.4.0", ["12.8"], driver("580.65.06", "12.1"), "TRITON_PTXAS_PATH", "/opt/cuda-12.9/bin/ptxas"),
        ("3.5.0", ["12.8"], driver("580.65.06", "12.1"), "TRITON_PTXAS_PATH", "/opt/cuda-13.0/bin/ptxas"),
        ("3.9.0", ["12.9", "13.4"], driver("535.183.01"), "TRITON_PTXAS_BLACKWELL_PATH", BUNDLED),
    ],
)
def test_triton_gets_a_ptxas_that_it_the_driver_and_the_gpu_accept(version, bundled, machine, variable, expected):
    assert plan(with_triton(version, bundled, machine)).env[variable] == expected


@pytest.mark.parametrize(
    ("version", "named", "errors", "kept"),
    [
        ("3.6.0", "/opt/cuda-11.8/bin/ptxas", {"triton-ptxas-unusable"}, False),
        ("3.1.0", "/opt/cuda-12.6/bin/ptxas", {"triton-ptxas-unusable"}, False),
        ("3.2.0", "/opt/cuda-13.0/bin/ptxas", {"triton-ptxas-unusable"}, False),
        ("3.6.0", "/opt/cuda-13.0/bin/ptxas", set(), True),
        ("3.6.0", "/gone/ptxas", set(), False),
    ],
)
def test_the_users_own_ptxas_is_kept_only_if_it_works(version, named, errors, kept):
    made = plan(with_triton(version, ["12.4"], driver(), {"TRITON_PTXAS_PATH": named}))
    assert ids(made, "error", "warning") == errors and (made.env["TRITON_PTXAS_PATH"] == named) is kept


def test_with_no_fitting_ptxas_the_fix_is_a_wheel():
    (block, _) = plan(with_triton("2.2.0", ["12.3"], driver("470.82.01", "8.0"), others=())).blocks
    assert block.fix == "/venv/bin/python -m pip install 'nvidia-cuda-nvcc-cu11==11.8.*'"


@pytest.mark.parametrize(("version", "errors"), [("3.5.1", {"libcuda-not-linkable"}), ("3.6.0", set())])
def test_triton_needs_the_unversioned_libcuda_up_to_3_5(version, errors):
    machine = driver()
    versioned_only = replace(machine, libraries=(replace(machine.libraries[0], aliases=()),))
    made = plan(with_triton(version, ["12.8"], versioned_only))
    folder = next(one for one in made.folders if one.path == made.env["TRITON_LIBCUDA_PATH"])
    assert ids(made) == errors and set(folder.links) == {"libcuda.so", "libcuda.so.1"}


@pytest.mark.parametrize(("also_ours", "status"), [({}, "ready"), ({"CUDAFIX_HOME": hosts.HOME}, "blocked")])
def test_a_noexec_cache_is_moved(also_ours, status):
    machine = with_triton("3.6.0", ["12.8"], driver())
    served = replace(machine.python, noexec_folders={"TRITON_CACHE_DIR": "/home/u/.triton", **also_ours})
    made = plan(replace(machine, python=served))
    assert "noexec-cache" in ids(made) and made.consumers["triton"] == status
    assert made.env.get("TRITON_CACHE_DIR", "").startswith(hosts.HOME) is (status == "ready")


@pytest.mark.parametrize(("probed", "believed"), [(None, False), ("2026-01-01", True)])
def test_a_library_that_only_a_snapshot_file_names_is_never_loaded(probed, believed):
    here = replace(with_triton("3.6.0", ["12.8"], driver()), toolkits=(toolkit("12.4"),))
    here = replace(here, python=serving(packages={"triton": "3.6.0", "numba": "0.63.0"}))
    there = replace(here, driver=driver(libraries=(DriverLibrary("/elsewhere/libcuda.so.1", status=0),)))
    made = plan(here, nodes=(Node("node", there, probed=probed),))
    assert made.ready == ["triton", "numba", "nvcc"] and ("/elsewhere" in repr((made.env, made.folders))) is believed


NUMBA_CUDA = {"numba": "0.68.0", "numba-cuda": "0.30.4"}


@pytest.mark.parametrize(
    ("packages", "linker", "status"),
    [
        (NUMBA_CUDA, "12.9.86", "ready"),
        (NUMBA_CUDA, "12.4.127", "blocked"),
        ({"numba": "0.61.2"}, "12.9.86", "blocked"),
    ],
)
def test_only_a_new_enough_nvjitlink_lets_numba_past_the_driver(packages, linker, status):
    served = serving(packages=packages, wheels=(wheel("nvjitlink", 12, libnvJitLink=linker),))
    made = plan(host([toolkit("12.8")], python=served, driver=driver("535.183.01", "8.0")))
    assert made.consumers == {"numba": status, "nvcc": "ready"}


@pytest.mark.parametrize(
    ("name", "packages", "fix"),
    [
        ("numba", NUMBA_CUDA | {"cuda-bindings": "13.0.3"}, "install 'numba-cuda[cu12]'"),
        ("jax", {"jax": "0.8.0", "jax-cuda13-plugin": "0.8.0"}, "uninstall -y jax-cuda13-plugin jax-cuda13-pjrt && "),
    ],
)
def test_a_framework_for_cuda_13_is_blocked_on_volta_whatever_the_toolkit(name, packages, fix):
    machine = host([toolkit("12.9")], python=serving(packages=packages), driver=driver("580.65.06", "7.0"))
    (block,) = plan(machine).blocks
    assert (block.consumer, block.cause) == (name, "arch-dropped-by-toolkit") and fix in block.fix


def test_numba_gets_the_nvrtc_that_its_bindings_load():
    served, new = serving(packages=NUMBA_CUDA | {"cuda-bindings": "12.9.4"}), toolkit("13.0")
    assert plan(host([toolkit("12.9"), new], env=using(new), python=served)).toolkit.version == "12.9"
    assert [block.cause for block in plan(host([new], python=served)).blocks] == ["nvrtc-not-found"]


def test_numba_gets_a_view_where_libnvvm_lies_among_the_other_libraries():
    own = toolkit("12.4")
    own = replace(own, libnvvm=Listing(f"{own.root}/lib64", ("libnvvm.so",)))
    machine = host([own], env=using(own), python=serving(packages={"numba": "0.63.0"}))
    assert ids(plan(machine)) == {"libdevice-not-found"}
    assert plan(machine).folders[0].links["nvvm/lib64/libnvvm.so"] == f"{own.root}/lib64/libnvvm.so"
    cached = replace(machine.loader, system=(*machine.loader.system, own.libnvvm.library("libnvvm.so")))
    assert ids(plan(replace(machine, loader=cached))) == set()


def test_a_wheels_nvvm_outranks_the_toolkit_and_the_fix_replaces_it():
    own = OwnParts(wheel_nvvm=Library(f"{SITE}/nvidia/cu13/lib/libnvvm.so.4", "13.0.88"), wheel_libdevice="/x.bc")
    served = serving(packages=NUMBA_CUDA, own_parts=own)
    (block,) = plan(host([toolkit("12.2")], python=served, driver=driver("535.183.01", "8.0"))).blocks
    assert "uninstall -y nvidia-nvvm" in block.fix and "'nvidia-cuda-nvcc-cu12==12.2.*'" in block.fix


@pytest.mark.parametrize(
    ("packages", "env", "errors"),
    [
        (NUMBA_CUDA, {"LD_LIBRARY_PATH": "/cuda/stubs"}, {"stub-libcuda-loaded"}),
        (NUMBA_CUDA, {"NUMBA_CUDA_DRIVER": "/gone"}, set()),
        ({"numba": "0.63.0"}, {"NUMBA_CUDA_DRIVER": "/gone"}, {"libcuda-not-on-path"}),
        (NUMBA_CUDA, {"CUDA_HOME": "/gone"}, {"cuda-home-stale"}),
    ],
)
def test_numbas_faults(packages, env, errors):
    own, machine = toolkit("12.4"), driver()
    machine = replace(
        machine, libraries=(*machine.libraries, DriverLibrary("/cuda/stubs/libcuda.so", "stub", status=34))
    )
    stubs = [Listing("/cuda/stubs", ("libcuda.so",))]
    assert (
        ids(plan(host([own], None, using(own) | env, stubs, python=serving(packages=packages), driver=machine)))
        == errors
    )


@pytest.mark.parametrize("name", ["numba", "jax"])
def test_a_cpu_only_framework_is_a_note_unless_asked_for(name):
    machine = host(python=serving(hosts.torch(), {name: "0.61.0"}))
    assert (plan(machine).consumers, plan(machine).exit_status) == ({"torch": "ready"}, 0)
    assert "cpu-only-framework" in ids(plan(machine), "note") and plan(machine, consumers=(name,)).exit_status == 3


def with_cupy(packages, toolkits, **changes):
    nvrtc = tuple(one.libraries[0].library(f"libnvrtc.so.{one.version[:2]}") for one in toolkits)
    return host(toolkits, python=serving(packages=packages), nvrtc=nvrtc, **changes)


def test_cupy_gets_the_toolkit_and_nvrtc_of_its_major():
    made = plan(with_cupy({"cupy-cuda12x": "13.6.0"}, [toolkit("12.4"), toolkit("13.0")], env=using(toolkit("13.0"))))
    assert "nvrtc-not-found" in ids(made) and made.env["CUDA_PATH"] == "/opt/cuda-12.4"
    assert made.folders[-1].links["libnvrtc.so.12"] == "/opt/cuda-12.4/lib64/libnvrtc.so.12"


@pytest.mark.parametrize(
    ("packages", "machine", "cause", "fix"),
    [
        ({"cupy-cuda12x": "13.6.0", "cupy-cuda13x": "14.2.0"}, driver(), "mixed-cuda-major-wheels", "uninstall"),
        ({"cupy-cuda13x": "14.2.0"}, driver("535.183.01"), "driver-too-old", "install cupy-cuda12x"),
        ({"cupy-cuda12x": "13.6.0"}, driver("580.65.06", "12.0"), "nvrtc-not-found", "nvidia-cuda-nvrtc-cu12==12.9.*"),
        (
            {"jax": "0.6", "jax-cuda12-plugin": "0.6", "jax-cuda13-plugin": "0.6"},
            driver(),
            "mixed-cuda-major-wheels",
            "jax[cuda13]",
        ),
        ({"jax": "0.8", "jax-cuda13-plugin": "0.8"}, driver("535.183.01"), "driver-too-old", "jax[cuda12]"),
        (
            {"jax": "0.8", "jax-cuda13-plugin": "0.8"},
            driver("580.65.06", "7.0"),
            "arch-dropped-by-toolkit",
            "jax[cuda12]",
        ),
    ],
)
def test_wheels_that_cannot_work_get_the_install_command(packages, machine, cause, fix):
    block = plan(with_cupy(packages, [toolkit("12.4")], driver=machine)).blocks[0]
    assert block.cause == cause and fix in block.fix


def test_jax_keeps_its_own_ptxas_and_cudnn():
    wheels = (wheel("cuda_nvcc", 12), wheel("cublas", 12, libcublas="12.4.5"), wheel("cudnn", 12, libcudnn="9.5.1"))
    wheels += (wheel("others", 12, libcudart="12.4.1", libcufft="11.2.1", libcusparse="12.3.1", libcupti="12.4.1"),)
    old_cudnn = hosts.libraries("/site/cudnn", libcudnn="9.1.0")
    machine = host(
        [toolkit("13.0")],
        env={"CUDA_ROOT": "/opt/cuda-13.0", "LD_LIBRARY_PATH": old_cudnn.path},
        folders=[old_cudnn],
        python=serving(packages={"jax": "0.6", "jax-cuda12-plugin": "0.6"}, wheels=wheels),
        ptxas=(ptxas("12.9", f"{SITE}/nvidia/cuda_nvcc/bin/ptxas", "wheels"),),
        driver=driver("535.183.01"),
    )
    made = plan(machine, consumers=("jax",))
    assert ids(made) == {"cudnn-version-conflict", "driver-too-old"}
    assert made.env == {"CUDA_ROOT": None, "LD_LIBRARY_PATH": f"{made.folders[0].path}:/site/cudnn"}
    assert made.folders[0].links == {"libcudnn.so.9": f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9"}


def test_one_set_serves_them_all_and_a_conflict_goes_to_the_earlier():
    packages = {"numba": "0.61.2", "cupy-cuda11x": "13.6.0"}
    served = serving(hosts.torch(), packages, wheels=(wheel("cublas", 12, MATH_HEADERS),))
    toolkits = [toolkit("11.8"), toolkit("12.2"), toolkit("12.4")]
    made = plan(replace(with_cupy(packages, toolkits, driver=driver("535.183.01")), python=served))
    assert made.toolkit.version == "12.2"
    assert [(block.consumer, block.cause) for block in made.blocks] == [("cupy", "consumers-conflict")]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("TRITION_PTXAS_PATH", "TRITON_PTXAS_PATH"),
        ("CUDA_VISIBLE_DEVICE", "CUDA_VISIBLE_DEVICES"),
        ("CUDA_VISBILE_DEVICES", "CUDA_VISIBLE_DEVICES"),
        ("LD_LIBARY_PATH", "LD_LIBRARY_PATH"),
        ("cuda_home", "CUDA_HOME"),
        *((name, None) for name in ("CONDA_HOME", "CUDNN_PATH", "DYLD_LIBRARY_PATH", "_CUDA_HOME", "LIBRARY_PATH")),
        *((name, None) for name in ("HIP_VISIBLE_DEVICES", "TORCH_XPU_ARCH_LIST", "NVIDIA_VISIBLE_DEVICES")),
    ],
)
def test_misspelled_variables(name, meant):
    assert meant_variable(name) == meant


def test_a_triton_packaged_without_a_ptxas_is_left_to_find_its_own():
    made = plan(with_triton("3.1.0", [], driver(), {"TRITON_PTXAS_PATH": "/opt/cuda-12.9/bin/ptxas"}))
    assert made.ready == ["triton"] and ids(made) == set() and "TRITON_PTXAS_PATH" not in made.env


@pytest.mark.parametrize(("value", "is_off"), [("1", True), ("0", False), ("", False), ("false", False)])
def test_numba_is_switched_off_by_a_number_other_than_zero_and_is_then_never_ready(value, is_off):
    own = toolkit("12.4")
    machine = host([own], env={**using(own), "NUMBA_DISABLE_CUDA": value}, python=serving(packages={"numba": "0.63"}))
    assert ("numba" not in plan(machine).consumers) == is_off
    assert [block.fix for block in plan(machine, consumers=("numba",)).blocks] == ["unset NUMBA_DISABLE_CUDA"] * is_off
