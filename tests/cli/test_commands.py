"""The contracts of plan, emit and run, with the real nvcc from wheels."""

import os
import signal

import pytest

from cudafix import __version__

from support import real
from support.cli import finding_ids


@pytest.fixture
def user(cli):
    """Someone whose CUDA_HOME names the wheels, with no nvcc on PATH."""
    return cli.with_env(CUDA_HOME=real.wheel_root())


def test_version(cli):
    assert cli("--version").stdout == f"cudafix {__version__}\n"


def test_plan_tells_faults_picks_and_changes_on_one_screen_and_writes_only_its_cache(user):
    text = user("plan", "--gpu", "8.6").stdout
    assert "[nvcc-not-on-path]" in text and f"13.0.88  {real.wheel_root()}  (in use now, by CUDA_HOME)" in text
    assert 'source "$(cudafix emit --gpu 8.6)"' in text and len(text.splitlines()) <= 40
    assert [path.name for path in (user.folder / "state").iterdir()] == ["probes"]


def test_check_judges_the_environment_as_it_stands(user):
    assert "nvcc-not-on-path" in finding_ids(user.json("plan", "--check", status=1))
    after = user.sourced().json("plan", "--check")
    assert finding_ids(after, "error", "warning") == set() and after["changed"] == []


def test_the_json_is_what_sourcing_gives(user):
    plan, sourced = user.json("plan", "--gpu", "8.6"), user.sourced("--gpu", "8.6")
    assert {name: sourced.env.get(name) for name in plan["env"]} == plan["env"]
    assert (plan["toolkit"]["root"], plan["archs"]) == (str(real.wheel_root()), ["8.6"])


def test_there_is_never_a_view_of_a_view(user):
    sourced = user.sourced()
    assert sourced.emit() == user.emit()
    copied = user.with_env(CUDA_HOME=sourced.env["CUDA_HOME"])
    assert copied.json("plan")["toolkit"]["root"] == str(real.wheel_root())


def test_why_lists_the_rejected(user):
    text = user("plan", "--why", "--gpu", "7.0", status=3).stdout
    assert "13.0.88: no longer builds for sm_70 [gpu-architecture]" in text


def test_a_blocked_consumer_outranks_a_failed_check(user):
    assert user.json("plan", "--check", "--for", "nvcc,torch", status=3)["consumers"] == {
        "torch": "blocked",
        "nvcc": "ready",
    }


def test_emit_fails_with_a_path_when_what_was_asked_for_is_blocked(user):
    done = user("emit", "--for", "nvcc,torch", status=3)
    assert "torch is blocked" in done.stderr
    assert user.execute("/bin/sh", "-c", '. "$0"', done.stdout.strip(), status=1).stderr == ""


def test_emit_writes_where_it_is_told_and_spares_a_folder(user):
    assert user.emit("-o", "env.sh") == str(user.folder / "env.sh")
    assert "is not a regular file" in user("emit", "-o", user.folder, status=2).stderr


def test_each_target_has_its_own_script(user):
    assert user.emit("--gpu", "8.0") != user.emit("--gpu", "9.0")


def test_a_purged_view_is_made_whole(user):
    nvcc = user.sourced().env["CUDACXX"]
    os.unlink(nvcc)
    user.emit()
    assert os.path.exists(nvcc)


def test_run_passes_on_streams_status_and_signals(user):
    done = user("run", "--", "sh", "-c", "cat; nvcc --version >&2; exit 7", input="hello --json", status=7)
    assert done.stdout == "hello --json" and "V13.0.88" in done.stderr
    user("run", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "cannot run no-such-command" in user("run", "--", "no-such-command", status=127).stderr


def test_run_gives_the_scripts_environment(user):
    listing = user("run", "--", "env", "-0").stdout.split("\0")[:-1]
    assert {**dict(entry.split("=", 1) for entry in listing), "PWD": str(user.folder)} == user.sourced().env


def test_what_the_user_sets_after_sourcing_is_kept(user):
    since = user.sourced("--gpu", "8.0").with_env(TORCH_CUDA_ARCH_LIST="8.0;9.0")
    assert since("run", "--gpu", "8.0", "--", "printenv", "TORCH_CUDA_ARCH_LIST").stdout == "8.0;9.0\n"


def test_mpi_wrappers_stay_the_compilers(user):
    wrappers = {
        variable: str(real.write_program(user.folder / "mpi" / name, f'exec {driver} "$@"'))
        for variable, name, driver in (("CC", "mpicc", "gcc"), ("CXX", "mpicxx", "g++"))
    }
    plan = user.with_env(**wrappers).json("plan")
    assert {name: plan["env"][name] for name in wrappers} == wrappers and finding_ids(plan, "warning") == set()


@pytest.mark.parametrize("extras", [["extras/CUPTI/include/cupti.h"], ["conda-meta/x", "lib/libcudnn.so"]], ids=str)
def test_a_view_keeps_what_else_lay_under_the_toolkit(cli, extras):
    root = real.link_copy(real.wheel_root(), cli.folder / "cuda")
    for name in extras:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    view = cli.with_env(CUDA_HOME=root).sourced().env["CUDA_HOME"]
    assert view != str(root) and all(os.path.exists(f"{view}/{name}") for name in (extras[-1], "lib64/cmake"))
