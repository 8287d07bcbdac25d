"""Inside a job: many ranks at once, a home that cannot be written, and a driver that is too old."""

import subprocess
from dataclasses import replace

import pytest

from cudafix.emit.shells import SHELLS

from support import hosts, modules, real, shells

RANKS = 256
AT_ONCE = """
import os, sys
import cudafix
plan = cudafix.make_plan(cudafix.Options(search=[sys.argv[1]], toolkit=sys.argv[1]))
gate, opener = os.pipe()
for _ in range(int(sys.argv[2])):
    if os.fork() == 0:
        os.close(opener)
        os.read(gate, 1)
        script = cudafix.write_script(plan)
        os.execv("/bin/sh", ["sh", "-c", '. "$0" && test -x "$CUDACXX" -a -d "$CUDA_HOME/nvvm" && echo "$0"', script])
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(int(sys.argv[2]))]))
"""
BANNERS = {
    "535.183.01": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.183.01  Sun May 12 19:39:15 UTC 2024",
    "570.86": "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  570.86  Release Build  (dvs-builder@U16)",
    "580.65.06": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06  Release Build",
    "unknown": "NVRM version: *",
}


def files_of(folder):
    return {path: path.lstat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.full
def test_every_rank_gets_the_whole_script_when_all_write_at_once(cli, tmp_path):
    """They plan first and are then let go together, which separate commands on few cores would not be."""
    scripts = cli.execute(cli.command[0], "-c", AT_ONCE, real.wheel_root(), RANKS).stdout.split()
    assert len(scripts) == RANKS and len(set(scripts)) == 1
    assert not list((tmp_path / "state").rglob("*.tmp"))


@pytest.mark.full
def test_commands_that_race_on_the_module_cache_agree(cli, tmp_path):
    modules.write(tmp_path / "modules", "cuda/12.4", modules.gives(real.fixture("conda-12.4")))
    user = modules.user_of(cli, "lmod", tmp_path / "modules")
    command = [*user.command, "run", "--driver", "535", "--", "nvcc", "--version"]
    ranks = [subprocess.Popen(command, env=user.env, stdout=subprocess.PIPE, text=True) for _ in range(12)]
    outputs = [rank.communicate()[0] for rank in ranks]
    assert all("release 12.4" in output for output in outputs)
    assert len(list((tmp_path / "state/modules").iterdir())) == 1


@pytest.mark.full
def test_a_second_run_writes_nothing(cli, tmp_path):
    modules.write(tmp_path / "modules", "cuda/12.4", modules.gives(real.fixture("conda-12.4")))
    user = modules.user_of(cli, "lmod", tmp_path / "modules")
    script = user.emit("--driver", "535")
    user("run", "--driver", "535", "--", "true")
    before = files_of(tmp_path)
    assert user.emit("--driver", "535") == script
    assert "release 12.4" in user("run", "--driver", "535", "--", "nvcc", "--version").stdout
    assert files_of(tmp_path) == before


def test_run_needs_no_room_for_its_record(cli):
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root())
    (cli.folder / "state").mkdir(mode=0o755)
    (cli.folder / "state/scripts").touch()
    assert "release 13.0" in cli("run", *flags, "--", "nvcc", "--version").stdout


def warning(shell, plan, banner, folder):
    """What the script says on a machine whose kernel reports this."""
    text, kernel = SHELLS["sh"].script(plan), folder / "version"
    if banner:
        kernel.write_text(f"{banner}\nGCC version:  gcc version 12.2.0\n")
    script = folder / "script"
    # The made-up toolkit is not on this machine, which the script would say too.
    text = text.replace("_cudafix_needs /", ": /")
    script.write_text(text.replace("/proc/driver/nvidia/version", str(kernel)))
    done = shells.run_lines(shell, ["set -eu", shells.source(shell, script), "echo ${CUDA_HOME-}"], {}, folder)
    assert (done.returncode, done.stdout.strip()) == (0, plan.env.get("CUDA_HOME", ""))
    return done.stderr


@pytest.mark.parametrize("shell", [one for one in shells.EVERY_SHELL if shells.DIALECTS[one.values[0]] == "sh"])
@pytest.mark.parametrize("driver", [*BANNERS, None])
def test_a_driver_that_is_too_old_is_told_in_one_line(shell, driver, tmp_path):
    said = warning(shell, hosts.plan(hosts.host([hosts.toolkit("13.0")])), BANNERS.get(driver), tmp_path)
    if driver in ("535.183.01", "570.86"):
        assert said.count("\n") == 1 and f"needs driver 580 or newer, and this machine has {driver}" in said
    else:
        assert said == ""


def test_what_the_driver_must_be_follows_the_plan(tmp_path):
    def said(host):
        return warning("dash", hosts.plan(host), BANNERS["535.183.01"], tmp_path)

    assert said(hosts.host([hosts.toolkit("12.8")])) == ""
    assert "needs driver 580" in said(hosts.host(python=hosts.python(hosts.torch("2.9.0", "13.0"))))
    only_ptx = replace(hosts.host([hosts.toolkit("12.4")]), driver=hosts.driver("580.65.06", "12.0"))
    assert "needs driver 550" in said(only_ptx)
