"""Variables that break real programs: plan names them, verify --current fails on them, and the script cures them."""

import sys

import pytest

from support import real, small_hosts as small
from support.cli import finding_ids, statuses

pytestmark = pytest.mark.full
TARGET = ("--driver", "580", "--gpu", "H100")
CU_INIT = (sys.executable, "-c", "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))")


@pytest.fixture
def user(cli):
    (cli.folder / "k.cu").write_text("__global__ void k(float *x) { *x = 1; }\n")
    return cli.with_path_first(real.fixture("standard-13.0") / "bin")


@pytest.mark.parametrize("value", ["{other}:{stub}", "{stub} {other}", "libm.so.6:{stub} {other}"])
def test_a_stub_in_ld_preload(user, tmp_path, make_driver, value):
    stub = small.stub(tmp_path / "any").rename(tmp_path / "innocent.so")
    other = small.library(tmp_path, "libprofiler", "1.0")
    broken = user.with_env(LD_LIBRARY_PATH=make_driver(), LD_PRELOAD=value.format(stub=stub, other=other))
    assert broken.execute(*CU_INIT).stdout == "34\n"
    assert finding_ids(broken.json("plan", "--check", status=1)) == {"stub-libcuda-loaded"}
    cured = broken.sourced()
    assert cured.execute(*CU_INIT).stdout == "0\n"
    assert (str(other) in cured.env.get("LD_PRELOAD", "")) == ("other" in value)
    cured("plan", "--check")


def test_a_preloaded_library_older_than_the_wheels_gives_way_to_it(cli, tmp_path):
    small.torch_venv(tmp_path / "venv", "RPATH")
    user = cli.with_env(LD_PRELOAD=small.library(tmp_path, "libnvJitLink", "12.1.105"))
    flags = ("--for", "torch", "--python", tmp_path / "venv", *TARGET)
    assert finding_ids(user.json("plan", *flags)) == {"nvjitlink-shadowed"}
    assert user.sourced(*flags).env["LD_PRELOAD"].endswith("/nvidia/nvjitlink/lib/libnvJitLink.so.12")


@pytest.mark.parametrize("name", ["gone", "k.cu"])
def test_a_tmpdir_that_cannot_be_used(user, tmp_path, name):
    broken = user.with_env(TMPDIR=tmp_path / name)
    assert broken.execute("nvcc", "-c", "k.cu", status=None).returncode
    assert finding_ids(broken.json("plan", "--check", *TARGET, status=1)) == {"folder-unusable"}
    assert statuses(broken.json("verify", "--current", *TARGET, status=1)) == {"nvcc": "failed"}
    script = broken.emit(*TARGET)
    broken.after(script).execute("nvcc", "-c", "k.cu")
    assert user.with_env(TMPDIR=tmp_path).after(script).env["TMPDIR"] == str(tmp_path)


def test_an_extensions_folder_that_cannot_be_made(user, tmp_path):
    flags = ("--for", "torch-ext", "--python", real.fixture("torch"), *TARGET)
    broken = user.sourced(*flags).with_env(TORCH_EXTENSIONS_DIR=tmp_path / "k.cu/cache")
    assert "folder-unusable" in finding_ids(broken.json("plan", *flags))
    assert statuses(broken.json("verify", "--current", *flags, status=1)) == {"torch-ext": "failed"}


def test_cudaarchs_does_not_hide_a_bare_nvcc(user):
    flags = ("--driver", "535", "--gpu", "A100")
    broken = user.with_path_first(real.fixture("conda-12.8") / "bin").with_env(CUDAARCHS="80-real")
    broken.execute("nvcc", "-c", "k.cu")
    assert "fails with" in broken("inspect", "k.o", *flags, status=1).stdout
    assert "ptx-too-new-for-driver" in finding_ids(broken.json("plan", "--check", *flags, status=1))


def test_verify_current_builds_with_a_bare_nvcc_too(user):
    broken = user.with_env(CUDAARCHS="90-real", NVCC_APPEND_FLAGS="-Xcompiler -DUSER")
    real.write_program(
        user.folder / "bin/nvcc", f'echo "$*" >> {user.folder}/calls; exec {user.env["PATH"].split(":")[0]}/nvcc "$@"'
    )
    broken.with_path_first(user.folder / "bin").json("verify", "--current", *TARGET)
    builds = [line for line in (user.folder / "calls").read_text().splitlines() if "nbody.cu" in line]
    assert ["-gencode" in line for line in builds] == [True, False]


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("NVCC_APPEND_FLAGS", "-arch=sm_120", "arch-list-misses-gpu"),
        ("NVCC_PREPEND_FLAGS", "-gencode arch=compute_80,code=sm_80", "arch-list-misses-gpu"),
        ("CUDAFLAGS", "--gpu-architecture compute_70 -code sm_70", "arch-dropped-by-toolkit"),
        ("NVCCFLAGS", "-arch=9.0", "arch-list-malformed"),
    ],
)
def test_architectures_among_nvccs_flags(user, name, flags, cause):
    def runs(cli):
        built = cli.execute("sh", "-c", "nvcc $CUDAFLAGS $NVCCFLAGS -c k.cu", status=None)
        return built.returncode == 0 and cli("inspect", "k.o", *TARGET, status=None).returncode == 0

    broken = user.with_env(**{name: f"-DMINE {flags} -lineinfo"})
    assert not runs(broken) and finding_ids(broken.json("plan", *TARGET)) == {cause}
    cured = broken.sourced(*TARGET)
    assert runs(cured) and {"-DMINE", "-lineinfo"} < set(cured.env[name].split())
    cured("plan", "--check", *TARGET)


def test_a_script_that_a_purge_has_half_undone(user):
    active = user.sourced(*TARGET)
    purged = active.with_env(CUDA_HOME=None)
    assert finding_ids(purged.json("plan", "--check", *TARGET, status=1)) == {"script-half-undone"}
    purged.sourced(*TARGET)("plan", "--check", *TARGET)
    assert finding_ids(active.with_env(CUDAARCHS="80;90").json("plan", *TARGET), "error", "warning") == set()
