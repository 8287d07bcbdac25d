"""The real frameworks and CMake under the script, with no GPU."""

import os
import re
import sys
import venv

import pytest

from support import real
from support.cli import check_named, finding_ids, statuses

TARGET = ("--driver", "580.65.06", "--gpu", "8.0")
SETUP = """
import os
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
os.environ["TORCH_CUDA_ARCH_LIST"] = "3.7+PTX;5.0;7.5"
setup(name="k", ext_modules=[CUDAExtension("k", ["k.cu"])], cmdclass={"build_ext": BuildExtension})
"""


def python_with(folder, *fixtures):
    """A venv that sees these fixtures' packages, the first one's first."""
    venv.create(folder, symlinks=True)
    sites = (next(real.fixture(name).glob("lib/python3*/site-packages")) for name in fixtures)
    (next(folder.glob("lib/python3*/site-packages")) / "fixtures.pth").write_text("\n".join(map(str, sites)))
    return folder


def code_in(cli, path):
    listing = cli.execute(real.fixture("cuobjdump") / "bin/cuobjdump", "-lelf", "-lptx", path).stdout
    return set(re.findall(r"sm_\d+a?\.(?:cubin|ptx)", listing))


@pytest.mark.full
@pytest.mark.parametrize(("release", "ptx"), [("2.1", "8.1"), ("2.3", "8.2"), ("3.2", "8.4"), ("newest", "8.8")])
def test_triton_compiles_beside_a_cuda_13_toolkit_and_a_ptxas_from_it(cli, tmp_path, release, ptx):
    # Triton 2 imports torch.
    python = python_with(tmp_path / "env", f"triton-{release}", *["torch"] * release.startswith("2"))
    user = cli.with_env(CUDA_HOME=real.fixture("standard-13.0"))
    flags = ("--python", python, "--for", "triton", *TARGET)
    (check,) = user.json("verify", *flags)["checks"]
    assert check["status"] == "built" and (release == "newest" or check["tools"]["ptx"] == ptx)

    ptxas_13 = user.with_env(TRITON_PTXAS_PATH=real.fixture("standard-13.0") / "bin/ptxas")
    refused = release != "newest"
    assert finding_ids(ptxas_13.json("plan", *flags)) == ({"triton-ptxas-unusable"} if refused else set())
    assert ptxas_13("verify", "--current", *flags, status=int(refused))
    assert statuses(ptxas_13.json("verify", *flags)) == {"triton": "built"}


@pytest.mark.full
def test_the_real_triton_2_1_finds_and_links_a_driver_outside_the_ld_cache(cli, tmp_path, make_driver):
    python = python_with(tmp_path / "env", "triton-2.1", "torch") / "bin/python"
    (tmp_path / "m.c").write_text("int cuInit(unsigned); int start(void) { return cuInit(0); }")
    link = "from triton.common.build import _build; print(_build('m', 'm.c', '.'))"
    kaggle = cli.with_env(LD_LIBRARY_PATH=make_driver(), PATH=f"{cli.env['PATH']}:/sbin")
    flags = ("--python", python, "--for", "triton")
    assert finding_ids(kaggle.json("plan", *flags)) == {"triton-libcuda-not-found"}
    assert "libcuda.so cannot found!" in kaggle.execute(python, "-c", link, status=1).stderr

    sourced = kaggle.sourced(*flags)
    built = sourced.execute(python, "-c", link).stdout.strip()
    assert sourced.execute(python, "-c", f"import ctypes; print(ctypes.CDLL('{built}').start())").stdout == "0\n"
    assert finding_ids(sourced.json("plan", *flags)) == set()
    assert "libc.so.6" in sourced.execute("ldconfig", "-p").stdout


@pytest.mark.full
def test_built_in_numba_writes_ptx_that_the_driver_reads(cli, tmp_path):
    search = real.gather(tmp_path / "toolkits", "conda-12.2", "conda-12.8")
    user = cli.with_env(CUDA_HOME=real.fixture("conda-12.8"))
    flags = ("--python", real.fixture("numba"), "--for", "numba", "--search", search, "--driver", "535", "--gpu", "8.0")
    assert "ptx-too-new-for-driver" in finding_ids(user.json("plan", *flags))
    assert user.json("verify", "--current", *flags)["checks"][0]["tools"]["ptx"] == "8.7"
    assert user.json("verify", *flags)["checks"][0]["tools"]["ptx"] == "8.2"


@pytest.mark.full
def test_one_script_serves_every_framework(cli):
    user = cli.with_env(CUDA_HOME=real.fixture("conda-13.2"))
    flags = ("--python", real.fixture("frameworks"), "--for", "triton,numba,cupy,jax", *TARGET)
    report = user.json("verify", *flags)
    assert statuses(report) == dict.fromkeys(["triton", "numba", "cupy", "jax"], "built")
    assert check_named(report, "numba")["loaded"]["libnvvm"].startswith(str(real.fixture("conda-13.2")))
    after = user.sourced(*flags).json("plan", "--check", *flags)
    assert finding_ids(after, "error", "warning") == set() and after["changed"] == []


def test_an_import_fault_is_not_put_down_to_cuda(cli, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next((tmp_path / "env").glob("lib/python3*/site-packages"))
    (site / "numba").mkdir()
    (site / "numba/__init__.py").write_text("raise AttributeError(\"module 'numpy' has no attribute 'row_stack'\")")
    flags = ("--python", tmp_path / "env", "--for", "numba", "--toolkit", real.wheel_root())
    (check,) = cli.json("verify", *flags, status=1)["checks"]
    assert check["cause"] == "not-env-framework-import" and "row_stack" in check["error"]


@pytest.mark.full
@pytest.mark.parametrize("toolkit", ["conda-12.4", "wheels", "standard-13.0"])
def test_a_cmake_project_builds_and_starts(cli, toolkit):
    real.program("cmake")
    report = cli.json("verify", "--deep", "--for", "nvcc", "--toolkit", real.fixture(toolkit), "--gpu", "8.0")
    assert statuses(report) == {"nvcc": "built", "cmake": "built"}
    assert check_named(report, "cmake")["loaded"]["libcudart"].startswith(str(real.fixture(toolkit)))


@pytest.mark.full
def test_force_arch_rescues_a_setup_py_that_sets_its_own_list(cli):
    (cli.folder / "setup.py").write_text(SETUP)
    (cli.folder / "k.cu").write_text("__global__ void k(int* p) { *p = 1; }")
    flags = (
        "--python",
        real.fixture("torch"),
        "--for",
        "torch-ext",
        "--toolkit",
        real.fixture("conda-13.0"),
        "--gpu",
        "9.0",
    )
    build = ("--", real.fixture("torch") / "bin/python", "setup.py", "build_ext", "--inplace")
    assert "compute_37" in cli("run", *flags, *build, status=1).stdout
    cli("run", "--force-arch", *flags, *build)
    assert code_in(cli, next(cli.folder.glob("k.*.so"))) == {"sm_90.cubin"}


@pytest.mark.parametrize(
    ("asked", "warns"),
    [
        (["-arch", "sm_50", "-Xcompiler", "-O2"], False),
        (["-gencode", "arch=compute_37,code=sm_37", "--generate-code=arch=compute_75,code=[sm_75,compute_75]"], False),
        (["-gencode=arch=compute_90a,code=sm_90a"], True),
        (["-gencode", "arch=compute_90,code=sm_90a"], True),
    ],
)
def test_the_forcing_nvcc_replaces_each_spelling_and_warns_of_special_targets(cli, asked, warns):
    (cli.folder / "a b.cu").write_text("__global__ void k() {}")
    sourced = cli.sourced("--force-arch", "--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.6,9.0")
    done = sourced.execute("nvcc", "--dryrun", "-c", "a b.cu", *asked)
    assert set(re.findall(r"ptxas -arch=(\w+)", done.stderr)) == {"sm_86", "sm_90"}
    assert ("--force-arch dropped" in done.stderr) is warns
    assert "-arch=sm_86" in sourced.execute("nvcc", "--dryrun", "-cubin", "a b.cu", *asked).stderr


def test_the_forcing_nvcc_does_not_warn_of_a_special_target_that_it_keeps(cli):
    (cli.folder / "k.cu").write_text("__global__ void k() {}")
    flags = ("--force-arch", "--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "9.0")
    sourced = cli.with_env(TORCH_CUDA_ARCH_LIST="9.0a").sourced(*flags)
    said = sourced.execute("nvcc", "--dryrun", "-c", "k.cu", "-gencode", "arch=compute_90a,code=sm_90a").stderr
    assert "ptxas -arch=sm_90a" in said and "cudafix: warning" not in said


@pytest.mark.parametrize(
    ("steps", "cubins", "lto"),
    [
        (["-dc -gencode arch=compute_50,code=lto_50 k.cu", "-dlto -arch=sm_50 k.o"], ["sm_86", "sm_90"], True),
        (["-dc -dlto -arch=sm_50 k.cu", "-dlto -arch=sm_50 k.o"], ["sm_86", "sm_90"], True),
        (["-c -dlto -arch=sm_50 k.cu", "-dlto -arch=sm_50 k.o"], ["sm_86", "sm_90"], True),
        (["-dlto -arch=sm_50 k.cu"], ["sm_86"], False),
    ],
)
def test_the_forcing_nvcc_keeps_link_time_optimisation_for_every_gpu(cli, steps, cubins, lto):
    (cli.folder / "k.cu").write_text("__global__ void k(int* p) { *p = 1; }\nint main() { k<<<1, 1>>>(0); }")
    sourced = cli.sourced("--force-arch", "--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.6,9.0")
    said = "".join(sourced.execute("nvcc", *step.split()).stderr for step in steps)
    assert cli.json("inspect", "a.out")["files"][0]["cubins"] == cubins
    if lto:
        assert (said, cli.json("inspect", "k.o")["files"][0]["lto"]) == ("", ["lto_86", "lto_90"])
    else:
        assert "builds only -arch=sm_86" in said


ACTIVATE = """
import ctypes, os, cudafix
{before}
late = cudafix.activate(cudafix.Options(consumers=["nvcc"])).too_late
print(ctypes.CDLL("libcuda.so.1").cuInit(0), os.path.realpath(os.environ["CUDACXX"]), late)
"""


@pytest.mark.parametrize(
    ("before", "status", "late"),
    [
        ("", "0", None),
        ("ctypes.CDLL('libcuda.so.1')", "34", "was loaded before activate()"),
        ("import sys; sys.modules['numba'] = sys", "0", "numba was imported before activate()"),
    ],
)
def test_activate_repairs_the_running_process_or_says_why_not(cli, make_driver, before, status, late):
    notebook = cli.with_env(
        LD_LIBRARY_PATH=f"{make_driver('stub', init=34)}:{make_driver()}", CUDA_HOME=real.wheel_root()
    )
    done = notebook.execute(sys.executable, "-c", ACTIVATE.format(before=before))
    assert done.stdout.split()[:2] == [status, os.path.join(real.wheel_root(), "bin/nvcc")]
    assert late in done.stdout and late in done.stderr if late else done.stdout.endswith(" ()\n")


def test_what_activate_shows_in_a_notebook_is_one_line(cli):
    cell = "import cudafix; print(repr(cudafix.activate(cudafix.Options(consumers=['nvcc']))))"
    shown = cli.with_env(CUDA_HOME=real.wheel_root()).execute(sys.executable, "-c", cell).stdout
    assert shown == "<cudafix: nvcc ready>\n"


@pytest.mark.full
def test_triton_without_torch_is_only_compiled_even_beside_a_gpu(cli, make_driver):
    flags = ("--python", real.fixture("triton-3.2"), "--for", "triton")
    report = cli.with_env(LD_LIBRARY_PATH=make_driver()).json("verify", *flags)
    assert statuses(report) == {"triton": "built"} and "torch" in report["not_run"]


@pytest.mark.full
def test_with_no_gpu_tritons_compiler_is_still_tried(cli):
    flags = ("--python", real.fixture("triton-3.2"), "--for", "triton", "--gpu", "8.0")
    (check,) = cli.with_env(CC="gcc-99").json("verify", "--current", *flags, status=1)["checks"]
    assert check["cause"] == "host-compiler-missing"


@pytest.mark.full
def test_the_ptxas_that_a_script_gave_another_triton_is_judged(cli):
    sourced = cli.sourced("--python", real.fixture("triton-newest"), "--for", "triton", *TARGET)
    plan = sourced.json("plan", "--check", "--python", real.fixture("triton-3.2"), "--for", "triton", *TARGET, status=1)
    assert finding_ids(plan) == {"triton-ptxas-unusable"}


def test_a_cmake_check_that_cannot_be_made_is_said_so(cli):
    real.write_program(cli.folder / "bin/cmake", "echo cmake version 3.16.3")
    old = cli.with_path_first(cli.folder / "bin").with_env(CUDA_HOME=real.wheel_root())
    assert "not checked: it needs CMake 3.20" in old("verify", "--deep", "--gpu", "8.0").stdout
