"""The five founding cases of docs/reference/cases.md. Each snapshot was written from a public report, not probed."""

from dataclasses import replace
from pathlib import Path

from cudafix import read_snapshot
from cudafix.model.libraries import Library
from cudafix.model.python import OwnParts

from support.hosts import archs, ids, plan


def case(name):
    return read_snapshot(str(Path(__file__).with_name(f"{name}.json")))


def generated(made):
    return {file.name: file for folder in made.folders for file in folder.files}


def test_kaggle():
    made = plan(case("kaggle"))
    assert ids(made) == {"triton-libcuda-not-found"} and made.exit_status == 0
    (link,) = generated(made)["ldconfig"].values["LIBCUDA"]
    folder = next(folder for folder in made.folders if link.startswith(folder.path))
    assert folder.links["libcuda.so"] == "/usr/local/nvidia/lib64/libcuda.so.1"
    assert "TRITON_LIBCUDA_PATH" in made.left_unset


def test_numba_ptx():
    made = plan(case("numba-ptx"))
    assert ids(made, "error", "warning") == {"ptx-too-new-for-driver", "nvrtc-not-found", "exclusive-compute-mode"}
    assert any("writes PTX 8.7, and driver 535.183.01 reads up to PTX 8.2" in one.message for one in made.findings)
    assert {pick.part: pick.value[:4] for pick in made.picks if pick.part[:2] == "nv"} == {
        "nvvm": "12.2",
        "nvrtc": "12.2",
    }
    assert made.env["CUDA_HOME"] == "/usr/local/cuda-12.2"
    assert made.env["NUMBA_CUDA_DRIVER"] == "/usr/lib/x86_64-linux-gnu/libcuda.so.1"


def test_numba_ptx_with_the_nvvm_inside_the_conda_environment():
    host = case("numba-ptx")
    own = OwnParts(conda_nvvm=Library("/venv/nvvm/lib64/libnvvm.so.4", "12.8.93"), conda_libdevice="/venv/nvvm/x.bc")
    (block,) = plan(replace(host, python=replace(host.python, kind="conda", own_parts=own))).blocks
    assert (block.consumer, block.cause) == ("numba", "ptx-too-new-for-driver") and "outranks" in block.headline
    assert block.fix.endswith("or: conda install -p /venv -c conda-forge cuda-version=12.2 cuda-nvcc-impl cuda-nvrtc")


def test_no_kernel_image():
    made = plan(case("no-kernel-image"))
    assert made.findings == () and "TORCH_CUDA_ARCH_LIST" not in made.changes


def test_unsupported_toolchain_a():
    host = case("unsupported-toolchain-a")
    assert ids(plan(host)) == {"ptx-too-new-for-driver"}
    assert any("--force-arch" in finding.fix for finding in plan(host).findings)
    wrapper = generated(plan(host, force_arch=True))["bin/nvcc"].values
    assert (wrapper["FORCE"], wrapper["FLAGS"]) == (("yes",), ("-gencode=arch=compute_86,code=sm_86",))


def test_unsupported_toolchain_b():
    made = plan(case("unsupported-toolchain-b"))
    assert ids(made) == {"ptx-too-new-for-driver"} and (archs(made), made.env["CUDAARCHS"]) == (["8.6"], "86-real")


def test_unsupported_toolchain_c():
    made = plan(case("unsupported-toolchain-c"))
    assert ids(made) == {"bundled-ptxas-too-new-for-driver", "ptx-too-new-for-driver"}
    assert ids(made, "warning") == {"misspelled-variable"}
    assert made.env["TRITON_PTXAS_PATH"] == "/opt/cuda-11.8/bin/ptxas"


def test_n_body():
    made = plan(case("n-body"))
    assert made.findings == ()
    assert (made.env["CC"], made.env["CXX"]) == ("/usr/bin/gcc-11", "/usr/bin/g++-11")
    assert not any(compiler in str(made.env) for compiler in ("gcc-12", "g++-12"))
