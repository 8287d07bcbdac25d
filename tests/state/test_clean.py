"""clean removes what is unused, and never what a kept script needs."""

import os
from pathlib import Path

import pytest

from cudafix.state.clean import find_unused, remove_unused
from cudafix.state.memory import installed_prefixes, note_kept_file
from cudafix.state.prefixes import Installed, register
from cudafix.system.locks import take_lock

from support import real


@pytest.fixture
def home(tmp_path):
    return tmp_path / "state"


def put(path, text="x", *, old=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    for one in (path, path.parent) if old else ():
        os.utime(one, (0, 0))
    return path


def unused(home, env=None, **how):
    return {os.path.relpath(item.path, home) for item in find_unused(str(home), env or {}, **how)}


def test_only_a_replaced_script_and_its_own_view_go(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0")

    def emitted(archs, *more):
        script = Path(cli.with_env(TORCH_CUDA_ARCH_LIST=archs).emit(*flags, "--force-arch", *more))
        return script, Path(cli.after(script).env["CUDA_HOME"])

    old, saved, newest = emitted("8.0;8.6"), emitted("8.0;8.9", "-o", "job.sh"), emitted("8.0;9.0")
    listed = cli.json("clean", "--dry-run")
    assert {item["path"] for item in listed["unused"]} == set(map(str, old)) and all(path.exists() for path in old)
    assert cli.after(old[0]).json("clean", "--dry-run")["unused"][0]["path"] == str(old[0])
    assert f"{old[1]}  " in cli("clean", input="").stdout
    assert [path.exists() for path in (*old, *saved, *newest)] == [False, False, True, True, True, True]
    assert "release 13.0" in cli.after(saved[0]).execute("nvcc", "--version").stdout
    saved[0].unlink()
    assert unused(home) == {f"folders/{saved[1].name}"}


def test_a_script_that_is_emitted_again_is_the_newest_again(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")
    first, second, again = (
        cli.with_env(TORCH_CUDA_ARCH_LIST=archs).emit(*flags) for archs in ("8.0", "8.0;8.6", "8.0")
    )
    view = cli.after(second).env["CUDA_HOME"]
    assert again == first and unused(home) == {os.path.relpath(path, home) for path in (second, view)}


def test_the_view_of_the_last_run_stays_and_replaces_no_emitted_script(cli, home):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")

    def view_of_run(archs):
        return cli.with_env(TORCH_CUDA_ARCH_LIST=archs)("run", *flags, "--", "printenv", "CUDA_HOME").stdout.strip()

    script = cli.emit(*flags)
    older, last = view_of_run("8.0;8.6"), view_of_run("8.0;8.9")
    cli("clean", "--yes")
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
    assert unused(home) == {"pixi/unused-0123456789ab"}
    remove_unused(str(home), find_unused(str(home), {}))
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
    for name in (f"{runs[0]}now/f", f"{runs[1]}now/f", f"outcomes/{record}", f"nodes/{record}"):
        put(home / name)
    assert unused(home) == set(going) and unused(home, forget=True) == {*going, "outcomes", "nodes"}


def test_the_views_of_a_kernel_that_jupyter_copied_outlive_the_next_emit(cli, home):
    flags = ("--format", "jupyter", "--for", "nvcc", "--toolkit", real.wheel_root(), "--gpu", "8.0", "--force-arch")
    folder = cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;8.6")("emit", *flags).stdout.strip()
    view = cli.after(f"{folder}/activate.sh").env["CUDA_HOME"]
    assert cli.with_env(TORCH_CUDA_ARCH_LIST="8.0;9.0")("emit", *flags).stdout.strip() == folder
    assert os.path.relpath(view, home) not in unused(home)


def test_nothing_to_remove_makes_no_folder(cli, home):
    assert "Nothing to remove" in cli("clean").stdout and not home.exists()
