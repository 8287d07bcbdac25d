"""`cudafix install` builds real projects with a real nvcc, and gets past what stops them."""

import os
import zipfile

import pytest

from support import real
from support.projects import TARGET, Builder, write_files, write_project
from support.wheelhouse import snapshot

pytestmark = pytest.mark.full
NEEDS_20 = "#if __cplusplus < 202002L\n#error C++20 or later compatible compiler is required\n#endif"


@pytest.fixture
def user(cli):
    return Builder(cli)


def adjusted(package):
    return [adjustment["what"] for adjustment in package["adjustments"]]


def test_what_the_files_show_is_cured_before_the_first_try(user, tmp_path):
    project = write_project(
        tmp_path / "p",
        with_cuda='os.getenv("FORCE_CUDA", "0") == "1"',
        nvcc_flags=["-gencode", "arch=compute_37,code=sm_37"],
        kernel="static_assert(__CUDACC_VER_MAJOR__ == 13);",
        before=f"assert {str(real.wheel_root())!r} in os.path.realpath(os.environ['CUDA_HOME'] + '/bin/ptxas')",
    )
    # What an earlier build for another GPU left.
    write_files(project, {f"build/temp.linux-x86_64-cpython-3{minor}/kernel.o": "stale" for minor in range(10, 16)})
    before = snapshot(project)
    package = user.package(project)
    assert (package["status"], package["attempts"], package["cached"]) == ("built", 1, False)
    assert [adjustment["by_hand"].split("  #")[0] for adjustment in package["adjustments"]] == [
        "export TORCH_CUDA_ARCH_LIST=9.0+PTX",
        "export FORCE_CUDA=1",
    ]
    assert user.cubins() == ["sm_90"] and snapshot(project) == before
    assert user.evaluate(
        "importlib.metadata.distribution('tiny').read_text('direct_url.json')", "importlib.metadata"
    ).count(project.as_uri())


def test_failures_are_cured_in_turn_and_finished_objects_are_kept(user, tmp_path):
    project = write_project(
        tmp_path / "p",
        before=f"import atexit; atexit.register(os.system, 'stat -c %y build/temp*/kernel.o >> {tmp_path}/times')",
        kernel="#include <thrust/version.h>\nvoid count(int *p) { using namespace thrust; thrust:: sequence(p, p); }",
        host=NEEDS_20,
        host_flags=["-std=c++17"],
    )
    package = user.package(project)
    assert (package["attempts"], adjusted(package)) == (3, ["C++20", "<thrust/sequence.h> in every file"])
    assert user.evaluate("tiny._C.standard") == "202002"
    assert len(set((tmp_path / "times").read_text().splitlines())) == 1


def test_an_error_in_the_projects_own_code_stops_at_once(user, tmp_path):
    before = snapshot(user.venv.prefix, bytecode=False)
    package = user.package(write_project(tmp_path / "p", kernel="int broken() { return no_such_name; }"), status=1)
    assert (package["status"], package["attempts"], package["cause"]) == ("failed", 1, "not-env-code-bug")
    assert "no_such_name" in package["error"] and os.path.getsize(package["log"])
    assert snapshot(user.venv.prefix, bytecode=False) == before


@pytest.mark.parametrize(
    ("parts", "error"), [({"with_cuda": False}, "no GPU code"), ({"init": "raise ImportError('no luck')"}, "no luck")]
)
def test_a_wheel_that_fails_its_proof_is_not_installed(user, tmp_path, parts, error):
    package = user.package(write_project(tmp_path / "p", **parts), status=1)
    assert package["status"] == "failed" and error in package["error"]
    assert not (user.venv.site / "tiny").exists()


def test_a_wheel_is_kept_by_all_that_it_depends_on(cli, user, tmp_path):
    project, shared = write_project(tmp_path / "p", before='os.getenv("TINY_FAST")'), tmp_path / "shared"
    assert not user.package(project, "--wheel-dir", shared)["cached"]
    assert Builder(cli, name="second").package(project)["cached"]
    labmate = Builder(cli.with_env(CUDAFIX_HOME=tmp_path / "theirs"), "uv", "third")
    assert labmate.package(
        write_project(tmp_path / "theirs p", before='os.getenv("TINY_FAST")'), "--wheel-dir", shared
    )["cached"]
    assert labmate.cubins() == ["sm_90"]

    assert not user.package(project, "--gpu", "8.0")["cached"]
    assert user.cubins() == ["sm_80", "sm_90"]
    user.cli = user.cli.with_env(TINY_FAST="1")
    assert not user.package(project)["cached"]
    (project / "tiny/__init__.py").write_text("from . import _C; new = 1")
    assert not user.package(project)["cached"] and user.evaluate("tiny.new") == "1"


def test_a_ready_made_wheel_is_taken_only_if_it_fits(user, tmp_path):
    project = write_project(tmp_path / "tiny-1.0", before='print(os.getenv("TINY_FORCE_BUILD") == "TRUE")')
    with zipfile.ZipFile(user.package(project)["wheel"]) as wheel:
        user.house.add("tiny", "1.0", {name: wheel.read(name) for name in wheel.namelist() if name.startswith("tiny/")})
    user.cli.execute("tar", "czf", user.house.folder / "tiny-1.0.tar.gz", project.name)
    user.venv.uv("uninstall", "tiny")
    assert (user.package("tiny")["wheel"], user.cubins()) == (None, ["sm_90"])

    user.flags = (*user.flags[:-1], "A100")
    assert (user.package("tiny")["attempts"], user.cubins()) == (1, ["sm_80"])


def test_an_editable_install_builds_in_the_project(user, tmp_path):
    project = write_project(tmp_path / "p")
    package = user.package("-e", project)
    assert (package["status"], package["wheel"]) == ("built", None)
    assert user.evaluate("tiny._C.__file__").startswith(f"{project}/tiny/_C.")

    broken = write_project(tmp_path / "q", "other", init="raise ImportError('no luck')")
    before = snapshot(user.venv.prefix, bytecode=False)
    assert "no luck" in user.package("-e", broken, status=1)["error"]
    assert snapshot(user.venv.prefix, bytecode=False) == before


def test_repair_rebuilds_from_the_recorded_source_and_can_be_undone(user, tmp_path):
    project = write_project(tmp_path / "p")
    user.cli("install", "--toolkit", real.wheel_root(), "--driver", "580", "--gpu", "12.0", project)
    before = snapshot(user.venv.prefix, bytecode=False)
    finding = next(found for found in user.cli.json("plan", *user.flags)["findings"] if "tiny" in found["message"])
    assert finding["action"]["kind"] == "install" and project.as_uri() in finding["action"]["argv"]

    assert user.cli.json("apply", "--repair", "--yes", "--for", "packages", *user.flags)["repair"]["applied"]
    assert user.cubins() == ["sm_90"]
    user.cli("apply", "--undo-repair")
    assert snapshot(user.venv.prefix, bytecode=False) == before


def test_the_users_own_pip_works_under_the_projects_script(user, tmp_path):
    project = write_project(tmp_path / "p", nvcc_flags=["-arch=sm_37"], host=NEEDS_20, host_flags=["-std=c++14"])
    sourced = user.cli.sourced(*user.flags, "--project", project, "--std", "20")
    sourced.execute(
        user.cli.command[0], "-m", "pip", "--python", user.venv.python, "install", "--no-build-isolation", project
    )
    assert (user.cubins(), user.evaluate("tiny._C.standard")) == (["sm_90"], "202002")


def test_a_setup_py_that_asks_torch_for_a_gpu_is_told_the_targets(user, tmp_path):
    files = {"torch/__init__.py": "from . import cuda", "torch/cuda.py": "is_available = lambda: False"}
    user.house.add("torch", "2.14.1", files | {"torch/version.py": "__version__ = '2.14.1+cu130'\ncuda = '13.0'"})
    user.venv.install("torch")
    user.flags = ("--toolkit", real.fixture("standard-13.0"), *TARGET)
    asks = "__import__('torch').cuda.is_available()"
    project = write_project(
        tmp_path / "p", with_cuda=asks, before="import torch; assert torch.cuda.get_device_capability() == (9, 0)"
    )
    assert adjusted(user.package(project)) == ["the target's GPU as torch's answer to setup.py"]
    assert user.cubins() == ["sm_90"]


def test_a_blocked_build_is_to_be_run_again_with_pixi(user, tmp_path):
    project = write_project(tmp_path / "tiny-1.0")
    user.cli.execute("tar", "czf", user.house.folder / "tiny-1.0.tar.gz", project.name)
    user.flags = ("--toolkit", real.wheel_root(), "--driver", "535", "--gpu", "A100")
    argv = user.package("tiny", status=3)["action"]["argv"]
    assert argv[:5] == ["cudafix", "install", "--pixi", "--no-binary", "tiny"] and "--project" not in argv
