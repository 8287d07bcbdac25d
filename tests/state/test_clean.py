"""clean removes only what nothing can depend on; with --all, what is superseded too."""

import os
import subprocess
from pathlib import Path

import pytest

import cudafix
from cudafix.state.memory import installed_prefixes, note_kept_file
from cudafix.state.prefixes import Installed, register
from cudafix.state.usage import note_proven
from cudafix.system.locks import take_lock

from support import real

FLAGS = ("--for", "nvcc", "--gpu", "8.0", "--force-arch")


@pytest.fixture
def home(tmp_path):
    return tmp_path / "state"


def put(path, text="x", *, old=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    for one in (path, path.parent) if old else ():
        os.utime(one, (0, 0))
    return path


def unused(home, *, everything=True, **how):
    cleaned = cudafix.clean_home(everything=everything, dry_run=True, env={"CUDAFIX_HOME": str(home)}, **how)
    return {os.path.relpath(item.path, home) for item in cleaned.unused}


def test_a_replaced_script_and_its_own_view_go_only_with_all(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0")

    def emitted(archs, *more):
        script = Path(cli.with_env(TORCH_CUDA_ARCH_LIST=archs).emit(*flags, "--force-arch", *more))
        return script, Path(cli.after(script).env["CUDA_HOME"])

    old, saved, newest = emitted("8.0;8.6"), emitted("8.0;8.9", "-o", "job.sh"), emitted("8.0;9.0")
    assert "clean --all would free 2 items" in cli("clean").stdout
    assert {item["path"] for item in cli.json("clean")["superseded"]} == set(map(str, old))
    listed = cli.json("clean", "--all", "--dry-run")
    assert {item["path"] for item in listed["unused"]} == set(map(str, old)) and all(path.exists() for path in old)
    assert cli.after(old[0]).json("clean", "--all", "--dry-run")["unused"][0]["path"] == str(old[0])
    said = cli("clean", "--all", input="").stdout
    assert f"{old[1]}  " in said and "may no longer start" in said and "sources it will fail" in said
    assert [path.exists() for path in (*old, *saved, *newest)] == [False, False, True, True, True, True]
    assert "release 13.0" in cli.after(saved[0]).execute("nvcc", "--version").stdout
    saved[0].unlink()
    cli("clean")
    assert unused(home) == {f"folders/{saved[1].name}"}


def test_a_script_that_is_emitted_again_is_the_newest_again(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")
    first, second, again = (
        cli.with_env(TORCH_CUDA_ARCH_LIST=archs).emit(*flags) for archs in ("8.0", "8.0;8.6", "8.0")
    )
    view = cli.after(second).env["CUDA_HOME"]
    cli("clean")
    assert again == first and unused(home) == {os.path.relpath(path, home) for path in (second, view)}


def test_the_view_of_the_last_run_stays_and_replaces_no_emitted_script(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")

    def view_of_run(archs):
        return cli.with_env(TORCH_CUDA_ARCH_LIST=archs)("run", *flags, "--", "printenv", "CUDA_HOME").stdout.strip()

    script = cli.emit(*flags)
    older, last = view_of_run("8.0;8.6"), view_of_run("8.0;8.9")
    cli("clean", "--all", "--yes")
    kept = [script, cli.after(script).env["CUDA_HOME"], last]
    assert all(map(os.path.exists, kept)) and not os.path.exists(older)


def test_an_environment_lives_as_long_as_a_script_leads_to_it(home):
    prefixes = {name: home / f"pixi/{name}-0123456789ab/.pixi/envs/default" for name in ("used", "unused")}
    for prefix in prefixes.values():
        put(prefix / "bin/nvcc")
        register(str(home), Installed(str(prefix.parents[2]), str(prefix)))
    put(home / "pixi/locked-0123456789ab/pixi.lock")
    view = put(home / "folders/cuda-aaaaaaaaaaaa/marker").parent
    (view / "nvcc").symlink_to(prefixes["used"] / "bin/nvcc")
    note_kept_file(str(home), str(put(home / "scripts/11111111-22222222.sh", f"CUDA_HOME={view}", old=True)))
    put(home / "scripts/11111111-33333333.sh")
    with put(home / "locks/one").open("ab") as held:
        assert take_lock(held, wait=False) and unused(home) == set()
    assert unused(home) == unused(home, everything=False) == {"pixi/unused-0123456789ab"}
    assert not cudafix.clean_home(confirm=lambda listed: False, env={"CUDAFIX_HOME": str(home)}).removed
    assert cudafix.clean_home(confirm=lambda listed: True, env={"CUDAFIX_HOME": str(home)}).removed
    assert installed_prefixes(str(home)) == [str(prefixes["used"])] and (view / "nvcc").exists()


def test_an_environment_that_the_user_installed_or_added_to_stays(home):
    put(home / "pixi/theirs-0123456789ab/.pixi/envs/default/f")
    added = put(home / "pixi/added-0123456789ab/kernel.cu").parent
    register(str(home), Installed(str(added), f"{added}/.pixi/envs/default"))
    assert unused(home) == set()


def test_leftovers_and_caches_go_but_not_a_running_check_or_a_strangers_file(home):
    record = "0123456789abcdef.json"
    runs = [f"{kind}/cudafix-{kind}-20260101-120000-" for kind in ("work", "logs")]
    going = [f"{runs[0]}old", f"{runs[1]}old", "modules", "downloads/pkgs", "scripts/.a.sh.0123456789ab.tmp"]
    strangers = ["scripts/train.sh", "folders/mine/f", "logs/cudafix-4711.out", "work/cudafix-src/f", "pixi/x/f"]
    strangers += ["downloads/dataset.tar", "targets/a100.json"]
    for name in (f"{going[0]}/f", f"{going[1]}/f", f"modules/{record}", "downloads/pkgs/f", going[4], *strangers):
        put(home / name, old=True)
    for name in (f"outcomes/{record}", f"nodes/{record}"):
        put(home / name)
    assert unused(home) == set(going) and unused(home, forget=True) == {*going, "outcomes", "nodes"}
    put(home / f"{runs[0]}now/f")
    assert unused(home, forget=True) == {going[0], going[4]}


def test_the_views_of_a_kernel_that_jupyter_copied_outlive_the_next_emit(cli, home):
    flags = ("--format", "jupyter", "--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")
    folder = cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;8.6")("emit", *flags).stdout.strip()
    view = cli.after(f"{folder}/activate.sh").env["CUDA_HOME"]
    assert cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;9.0")("emit", *flags).stdout.strip() == folder
    assert os.path.relpath(view, home) not in unused(home)


def test_nothing_to_remove_makes_no_folder(cli, home):
    assert "Nothing to remove" in cli("clean").stdout and not home.exists()


def test_an_environment_that_only_an_old_script_leads_to_goes_only_with_all(home):
    workspace = home / "pixi/old-0123456789ab"
    put(workspace / ".pixi/envs/default/bin/nvcc")
    register(str(home), Installed(str(workspace), f"{workspace}/.pixi/envs/default"))
    note_proven(str(home), str(put(home / "scripts/11111111-22222222.sh", f"CUDA_HOME={workspace}", old=True)))
    later = put(home / "scripts/11111111-33333333.sh")
    assert unused(home) == set()
    note_proven(str(home), str(later))
    assert unused(home, everything=False) == set()
    assert unused(home) == {"pixi/old-0123456789ab", "scripts/11111111-22222222.sh"}


@pytest.mark.full
def test_a_program_that_cmake_built_under_a_replaced_script_still_starts(cli, tmp_path):
    flags = (*FLAGS, "--toolkit", real.wheel_root())
    shell = cli.sourced(*flags, "-o", "job.sh")
    (tmp_path / "a.c").write_text("int cudaRuntimeGetVersion(); int main() { int v; cudaRuntimeGetVersion(&v); }")
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(x C)", "find_package(CUDAToolkit REQUIRED)"]
    lines += ["add_executable(a a.c)", "target_link_libraries(a CUDA::cudart)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    shell.execute("sh", "-c", "cmake -B build && cmake --build build")
    (tmp_path / "job.sh").unlink()
    cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;9.0").emit(*flags)
    cli("clean", "--yes")
    assert f"libcudart.so.13 => {shell.env['CUDA_HOME']}/" in cli.execute("ldd", "build/a").stdout


def test_nothing_goes_from_under_a_running_apply(cli, home):
    options = cudafix.Options(consumers="nvcc", gpus="8.0", toolkit=real.wheel_root(), force_arch=True)
    flags, seen = (*FLAGS, "--toolkit", real.wheel_root()), []

    def meddle(name, check):
        if check is None and not seen:
            cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;9.0").emit(*flags)
            # An old work folder no longer tells of a run, so only the lock does.
            os.utime(next((home / "work").iterdir()), (0, 0))
            seen.append(cli.json("clean", "--all", "--yes"))

    applied = cudafix.apply_fix(options, cudafix.VerifyOptions(progress=meddle), env=cli.env)
    assert (seen[0]["busy"], seen[0]["unused"], applied.exit_status, applied.ruled_out) == (True, [], 0, ())


def test_cleans_run_side_by_side(cli, home):
    for number in range(300):
        put(home / f"folders/cuda-{number:012}/bin/nvcc")
        put(home / f"scripts/11111111-{number:08}.sh")
    runs = [subprocess.Popen([*cli.command, "clean", "--all"], env=cli.env, stdout=subprocess.DEVNULL) for _ in "abc"]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert (len(os.listdir(home / "folders")), len(os.listdir(home / "scripts"))) == (0, 1)
