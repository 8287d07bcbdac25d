"""A machine that misbehaves gets a right answer or a clear error, and nothing is left half done."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import real
from support.cli import finding_ids, statuses

# Dies, or fails as a full disk does, at the Nth file operation after the plan is made.
INTERRUPTED_EMIT = """
import errno, os, sys, cudafix
plan = cudafix.make_plan(cudafix.Options(consumers=["nvcc"], force_arch=True))
import cudafix.emit.calling_shell
how, left = sys.argv[1], [int(sys.argv[2])]
def count(event, arguments):
    if event == "os.mkdir" and str(arguments[0]).endswith("/locks"):
        return  # A run goes on without its lock.
    if event in ("os.mkdir", "os.symlink", "os.rename") or (event == "open" and ".tmp" in str(arguments[0])):
        left[0] -= 1
        if left[0] == 0:
            os.kill(os.getpid(), 9) if how == "kill" else None
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(count)
try:
    cudafix.write_script(plan)
except cudafix.CudafixError as error:
    sys.exit(error.message)
print(-left[0])
"""


@pytest.fixture
def user(cli):
    return cli.with_env(CUDA_HOME=real.wheel_root(), CUDAFIX_PROBE_TIMEOUT=2)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def tree(folder):
    entries = (path for path in folder.rglob("*") if not any(part.endswith(".tmp") for part in path.parts))
    return {path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes() for path in entries}


@pytest.mark.parametrize("misbehaviour", ["sleep 600 & echo $! > {pid}; wait", "kill -SEGV $$", "printf '\\377\\0'"])
def test_a_compiler_that_hangs_crashes_or_babbles_is_passed_over(user, misbehaviour):
    pid = user.folder / "pid"
    bad = real.write_program(user.folder / "bad/gcc", misbehaviour.format(pid=pid))
    plan = user.with_env(CC=bad).json("plan")
    assert plan["compiler"]["cc"] != str(bad) and "host-compiler-unknown" in finding_ids(plan, "warning")
    assert not (pid.exists() and is_running(pid.read_text().strip()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(user, number):
    pid = user.folder / "pid"
    slow = real.write_program(user.folder / "bad/gcc", f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait")
    env = user.with_env(CC=slow, CUDAFIX_PROBE_TIMEOUT=600).env
    with subprocess.Popen(
        [*user.command, "emit"], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while not pid.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        printed, said = process.communicate(timeout=60)
    assert (process.returncode, said) == (128 + number, "cudafix: error: interrupted\n")
    assert printed.endswith("/failed\n") and not is_running(pid.read_text().strip())


def test_link_loops_and_odd_files_are_passed_over(user):
    odd = user.folder / "odd"
    (odd / "toolkit/bin").mkdir(parents=True)
    (odd / "loop").symlink_to("loop")
    (odd / "up").symlink_to(".")
    (odd / "libcuda.so.1").symlink_to("libcuda.so.1")
    (odd / os.fsdecode(b"caf\xe9")).mkdir()
    os.mkfifo(odd / "toolkit/bin/nvcc", 0o755)
    os.mkfifo(odd / "libstdc++.so.6")
    paths = f"{odd}/loop:{odd}"
    plan = (
        user.with_env(LD_LIBRARY_PATH=paths, CUDA_PATH=odd / "loop")
        .with_path_first(paths)
        .json("plan", "--search", odd)
    )
    assert plan["toolkit"]["root"] == str(real.wheel_root())


@pytest.fixture
def unprivileged(user):
    """File modes bind this user: root gives up the capabilities that override them."""
    drop = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.getuid() == 0 else ()
    return type(user)(user.folder, user.env, (*drop, *user.command))


def test_an_unreadable_folder_is_passed_over(unprivileged):
    secret = unprivileged.folder / "secret"
    secret.mkdir(mode=0)
    closed = unprivileged.with_env(LD_LIBRARY_PATH=secret, CUDA_PATH=secret).with_path_first(secret)
    assert closed.json("plan", "--search", secret)["toolkit"]["root"] == str(real.wheel_root())


def test_a_read_only_home_serves_what_was_emitted_before_and_refuses_the_rest(unprivileged):
    script = unprivileged.emit("--gpu", "8.0")
    folders = [Path(folder) for folder, _, _ in os.walk(unprivileged.folder / "state")]
    for folder in folders:
        folder.chmod(0o555)
    assert unprivileged.emit("--gpu", "8.0") == script
    assert statuses(unprivileged.with_env(TMPDIR=unprivileged.folder).json("verify", "--gpu", "8.0")) == {
        "nvcc": "built"
    }
    refused = unprivileged("emit", "--gpu", "9.0", status=1)
    assert "Permission denied" in refused.stderr and "CUDAFIX_HOME" in refused.stderr
    for folder in folders:
        folder.chmod(0o755)


def test_with_home_unset_the_accounts_own_is_used(user):
    plan = user.with_env(HOME=None, CUDAFIX_HOME=None).json("plan")
    assert plan["env"]["CUDA_HOME"].startswith(
        f"{os.path.expanduser('~' + Path('/proc/self').owner())}/.local/share/cudafix/"
    )


def test_a_state_folder_that_others_can_write_to_is_refused(user):
    (user.folder / "state").mkdir()
    (user.folder / "state").chmod(0o777)
    assert "others can write" in user("emit", status=2).stderr and os.listdir(user.folder / "state") == []


def test_our_folders_are_private_to_write_whatever_the_umask(user):
    user("emit", umask=0)
    modes = (path.lstat().st_mode for path in (user.folder / "state").rglob("*") if not path.is_symlink())
    assert not any(mode & 0o022 for mode in modes)


@pytest.mark.parametrize("how", ["kill", "full-disk"])
def test_a_write_cut_short_at_any_point_leaves_nothing_half_done(user, how):
    state = user.folder / "state"
    steps = int(user.execute(sys.executable, "-c", INTERRUPTED_EMIT, how, 0).stdout)
    whole = tree(state)
    for step in (2, 4, steps // 2, *range(steps - 2, steps + 1)):
        shutil.rmtree(state)
        done = user.execute(sys.executable, "-c", INTERRUPTED_EMIT, how, step, status=-9 if how == "kill" else 1)
        left = tree(state)
        assert left.items() <= whole.items() and not any(path.suffix == ".sh" for path in left)
        for view in state.glob("folders/[!.]*"):
            assert tree(view) == {path: kind for path, kind in whole.items() if view in path.parents}
        assert how == "kill" or ("No space left" in done.stderr and not list(state.rglob("*.tmp")))
    user.execute(sys.executable, "-c", INTERRUPTED_EMIT, how, 0)
    assert tree(state) == whole


@pytest.mark.full
def test_64_runs_at_once_agree(user):
    env = user.with_env(CUDAFIX_PROBE_TIMEOUT=300).env
    runs = [subprocess.Popen([*user.command, "emit"], env=env, stdout=subprocess.PIPE, text=True) for _ in range(64)]
    (script,) = {run.communicate()[0].strip() for run in runs}
    assert {run.returncode for run in runs} == {0} and not list((user.folder / "state").rglob("*.tmp"))
    assert "V13.0.88" in user.after(script).execute("nvcc", "--version").stdout


def test_a_toolkit_deleted_after_emit_is_named(user):
    copy = real.link_copy(real.wheel_root(), user.folder / "cuda")
    sourced = user.with_env(CUDA_HOME=copy).sourced()
    shutil.rmtree(copy)
    plan = sourced.json("plan", "--check", "--search", real.fixture("wheels"), status=1)
    assert "cuda-home-stale" in finding_ids(plan) and plan["toolkit"]["version"] == "13.0.88"


def test_a_script_outlives_a_driver_upgrade(user, make_driver):
    folder = make_driver(version="580.65.06")
    script = user.with_env(LD_LIBRARY_PATH=folder).emit()
    shutil.rmtree(folder)
    make_driver(version="590.44.01")
    driver = user.after(script).json("probe")["driver"]
    assert (driver["state"], driver["version"]) == ("ok", "590.44.01")


@pytest.mark.parametrize(
    "locale", [{"LC_ALL": "de_DE.UTF-8", "LANGUAGE": "de"}, {"LC_ALL": "POSIX", "PYTHONUTF8": "0"}]
)
def test_the_locale_changes_nothing(user, locale):
    # Like a gcc with its translations installed.
    talk = 'if [ "$LC_ALL" != C ]; then echo "gcc-Version 12.2.0" >&2; exit; fi'
    for name in ("gcc", "g++"):
        real.write_program(user.folder / "é/bin" / name, f'{talk}; exec {real.program(name)} "$@"')
    user = user.with_path_first(user.folder / "é/bin")
    assert user.with_env(**locale).json("plan") == user.json("plan")
    assert "/bin/g++" in user.with_env(**locale)("plan").stdout


def test_a_snapshot_cannot_get_anything_run_or_drive_the_terminal(user):
    trap = real.write_program(user.folder / "trap/bin/nvcc", f": > {user.folder}/ran")
    snapshot = user("probe").stdout.replace(
        '"gpus": []', '"gpus": [{"name": "\\u001b[2J$(: > ran)", "capability": "8.0"}]'
    )
    snapshot = snapshot.replace('"state": "no-device"', '"state": "ok"').replace("/usr/bin/gcc-11", str(trap))
    (user.folder / "node.json").write_text(snapshot)
    assert "\x1b" not in user("plan", "--host", "node.json").stdout
    assert user.sourced("--host", "node.json").env["CUDAARCHS"] == "80-real" and not (user.folder / "ran").exists()


@pytest.mark.full
def test_a_noexec_folder_is_not_built_in(user):
    """In a mount namespace of its own, with both our folder and TMPDIR noexec."""
    mount = user.folder / "noexec"
    mount.mkdir()
    inside = (
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o noexec,mode=755 none "$0" && exec "$@"',
        str(mount),
    )
    confined = type(user)(user.folder, user.with_env(CUDAFIX_HOME=mount, TMPDIR=mount).env, (*inside, *user.command))
    assert statuses(confined.json("verify", "--gpu", "8.0")) == {"nvcc": "built"}

    triton = confined.with_env(CUDAFIX_HOME=user.folder / "state", TRITON_CACHE_DIR=mount / "cache")
    flags = ("--python", real.fixture("triton-newest"), "--for", "triton")
    assert finding_ids(triton.json("plan", *flags)) == {"noexec-cache"}
    assert statuses(triton.json("verify", "--current", *flags, status=1)) == {"triton": "failed"}
    assert statuses(triton.json("verify", *flags)) == {"triton": "built"}
