"""Real builds under the emitted script, with no GPU."""

import os
import re
from pathlib import Path

import pytest

from support import real
from support.cli import check_named, finding_ids, statuses

KERNEL = "#include <iostream>\n__global__ void k(int* p) { *p = 1; }\nint main() { std::cout << __GNUC__; }\n"


def test_with_no_gpu_the_word_is_built(cli):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.6")
    report = cli.json("verify", *flags)
    (check,) = report["checks"]
    assert (check["status"], report["verified"], check["tools"]["nvcc"]) == ("built", False, "13.0.88")
    assert os.path.realpath(check["tools"]["nvcc path"]) == str(real.wheel_root() / "bin/nvcc")
    assert "libstdc++" in check["loaded"] and os.listdir(cli.folder / "state/work") == []
    done = cli("verify", *flags, "--require-gpu", status=1)
    assert "no NVIDIA GPU" in done.stdout and "erified" not in done.stdout


def test_a_failure_shows_its_line_and_its_log(cli):
    broken = cli.with_path_first(real.wheel_root() / "bin").with_env(CUDAARCHS="50")
    (check,) = broken.json("verify", "--current", "--for", "nvcc", status=1)["checks"]
    assert (check["status"], check["cause"]) == ("failed", "arch-dropped-by-toolkit")
    assert "Unsupported gpu architecture 'compute_50'" in check["error"] in Path(check["log"]).read_text()


def test_a_device_that_cannot_be_used_is_a_failure_not_a_build(cli, make_driver):
    fake = cli.with_env(LD_LIBRARY_PATH=make_driver())
    assert statuses(fake.json("verify", "--for", "nvcc", "--toolkit", real.wheel_root(), status=1)) == {
        "nvcc": "failed"
    }


def test_a_check_that_hangs_is_ended_with_all_its_children(cli):
    real.write_program(
        cli.folder / "bin/nvcc", f'case "$*" in *main.cu*) sleep 600 & echo $! > {cli.folder}/pid; wait; esac'
    )
    hanging = cli.with_path_first(cli.folder / "bin").with_env(CUDA_HOME=real.wheel_root())
    (check,) = hanging.json("verify", "--current", "--for", "nvcc", "--timeout", "3", status=1)["checks"]
    stat = Path(f"/proc/{(cli.folder / 'pid').read_text().strip()}/stat")
    assert check["cause"] == "check-timed-out" and (not stat.exists() or ") Z " in stat.read_text())


def test_a_bare_nvcc_builds_under_the_script_from_a_folder_with_a_space(cli):
    (cli.folder / "k.cu").write_text(KERNEL)
    odd = cli.with_env(CUDAFIX_HOME=cli.folder / "it's é", NVCC_APPEND_FLAGS="-ccbin /gone/g++")
    sourced = odd.sourced("--for", "nvcc", "--toolkit", real.wheel_root())
    sourced.execute("nvcc", "-cudart", "shared", "k.cu")
    assert sourced.execute("./a.out").stdout.isdigit()


@pytest.mark.full
@pytest.mark.parametrize(
    ("python", "toolkit", "gcc"),
    [("torch", "conda-13.0", None), ("torch-with-nvcc", None, None), ("torch", "standard-13.0", "gcc-14")],
    ids=["conda", "wheels-only", "standard-with-gcc-14"],
)
def test_the_extension_builds_and_loads(cli, python, toolkit, gcc):
    root = real.fixture(toolkit) if toolkit else real.wheel_root(python)
    flags = ["--python", real.fixture(python), "--gpu", "9.0", *(["--gcc", real.fixture(gcc)] if gcc else [])]
    user = cli.with_env(CUDA_HOME=root)
    report = user.json("verify", *flags, "--for", "torch-ext")
    tools = check_named(report, "torch-ext")["tools"]
    assert statuses(report) == {"torch-ext": "built"} and not report["verified"]
    assert os.path.realpath(tools["nvcc path"]) == str(root / "bin/nvcc")
    assert tools["host compiler"].startswith("14.") is bool(gcc)
    after = user.sourced(*flags).json("plan", "--check", *flags)
    assert finding_ids(after, "error", "warning") == set() and after["changed"] == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("toolkit", "cause"), [("conda-13.0", "conda-toolkit-layout"), ("conda-12.4", "torch-nvcc-major-mismatch")]
)
def test_what_plan_calls_an_error_really_fails(cli, toolkit, cause):
    user = cli.with_env(CUDA_HOME=real.fixture(toolkit), TORCH_CUDA_ARCH_LIST="9.0").with_path_first(
        real.fixture("torch") / "bin"
    )
    flags = ("--for", "torch-ext", "--search", real.fixture("standard-13.0"))
    assert finding_ids(user.json("plan", "--check", *flags, status=1)) == {cause}
    assert statuses(user.json("verify", "--current", *flags, status=1)) == {"torch-ext": "failed"}


@pytest.fixture
def toolkits(cli):
    names = [f"conda-{version}" for version in ("12.2", "12.4", "12.8", "12.9", "13.0", "13.2")]
    return cli.with_env(CUDAFIX_SEARCH_PATH=real.gather(cli.folder / "toolkits", *names))


def built_code(cli):
    (cli.folder / "k.cu").write_text(KERNEL)
    cli.execute("nvcc", "-c", "k.cu")
    listing = cli.execute(real.fixture("cuobjdump") / "bin/cuobjdump", "-lelf", "-lptx", "k.o").stdout
    return set(re.findall(r"sm_\d+\.(?:cubin|ptx)", listing))


@pytest.mark.full
@pytest.mark.parametrize(
    ("driver", "gpu", "version", "archs"),
    [
        ("580.65.06", "V100", "12.9", ["7.0+PTX"]),
        ("570.26", "RTX 5090", "12.8", ["12.0+PTX"]),
        ("535.183.01", "A100", "12.2", ["8.0+PTX"]),
    ],
)
def test_the_target_decides_among_real_toolkits(toolkits, driver, gpu, version, archs):
    flags = ("--for", "nvcc", "--driver", driver, "--gpu", gpu)
    assert toolkits.json("plan", *flags)["archs"] == archs
    assert toolkits.json("verify", *flags)["checks"][0]["tools"]["nvcc"].startswith(version)


@pytest.mark.full
def test_driver_535_gets_no_ptx_that_it_cannot_read_even_from_a_bare_nvcc(toolkits):
    flags = ("--for", "nvcc", "--driver", "535.183.01", "--gpu", "8.0", "--toolkit", "12.8")
    sourced = toolkits.sourced(*flags)
    assert (sourced.env["TORCH_CUDA_ARCH_LIST"], built_code(sourced)) == ("8.0", {"sm_80.cubin"})
    assert sourced.json("plan", "--check", *flags)["changed"] == []


@pytest.mark.full
def test_gcc_15_is_replaced_for_cuda_12_4(toolkits):
    too_new = real.conda_compiler(15)
    user = toolkits.with_env(CUDA_HOME=real.fixture("conda-12.4"), CC=too_new, NVCC_PREPEND_FLAGS=f"-ccbin={too_new}")
    tools = user.json("verify", "--for", "nvcc", "--gpu", "8.0")["checks"][0]["tools"]
    assert (tools["nvcc"], tools["host compiler"][:3]) == ("12.4.131", "12.")


@pytest.mark.full
@pytest.mark.parametrize("gcc", ["11", "conda"])
def test_debians_toolkit_builds_through_a_view(cli, gcc):
    pin = real.fixture("gcc-11") if gcc == "conda" else gcc
    report = cli.json("verify", "--for", "nvcc", "--toolkit", real.fixture("debian-11.8"), "--gcc", pin, "--gpu", "7.5")
    assert report["checks"][0]["tools"]["nvcc"] == "11.8.89"


@pytest.mark.full
def test_condas_compiler_reads_the_headers_of_python_3_8(cli):
    python = real.fixture("python-3.8")
    (cli.folder / "k.cu").write_text("#include <Python.h>\n")
    build = ("nvcc", "-c", f"-I{python}/include/python3.8", "k.cu")
    pins = ("--toolkit", real.fixture("conda-12.8"), "--gcc", real.fixture("gcc-13"))
    sourced = cli.sourced("--for", "nvcc", "--python", python, *pins)
    sourced.execute(*build)
    assert "crypt.h" in sourced.with_env(CPATH=None).execute(*build, status=1).stderr


@pytest.mark.full
def test_the_flags_of_a_conda_environment_do_not_mix_its_toolkit_into_ours(cli):
    other = next(real.fixture("conda-12.4").glob("targets/*"))
    user = cli.with_env(CXXFLAGS=f"-O1 -I{other}/include", LDFLAGS=f"-L{other}/lib -L{other}/lib/stubs")
    flags = ("--for", "nvcc", "--gpu", "8.0", "--toolkit", real.fixture("standard-13.0"))
    mixed = user.with_path_first(real.fixture("standard-13.0") / "bin")
    assert finding_ids(mixed.json("plan", "--check", *flags, status=1)) == {"toolkit-parts-mixed"}
    before = mixed.json("verify", "--current", "--deep", *flags, status=1)
    assert check_named(before, "cmake")["cause"] == "toolkit-parts-mixed"
    sourced = user.sourced(*flags)
    kept, ours, theirs = sourced.env["CXXFLAGS"].split()
    assert (kept, theirs) == ("-O1", f"-I{other}/include")
    assert "#define CUDA_VERSION 13000" in Path(ours.removeprefix("-I"), "cuda.h").read_text()
    ours, theirs = sourced.env["LDFLAGS"].split(maxsplit=1)
    assert theirs == user.env["LDFLAGS"] and Path(ours.removeprefix("-L"), "libcudart.so.13").exists()
    assert sourced.json("plan", "--check", *flags)["changed"] == []
    assert statuses(sourced.json("verify", "--current", "--deep", *flags)) == {"nvcc": "built", "cmake": "built"}
