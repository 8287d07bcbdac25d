"""Programs written for release 0.1.0 keep working, and what it stored still opens.

The release is taken from the project's history and really run.
"""

import json
import sys
from pathlib import Path

import pytest

from support import real, slurm
from support.cli import statuses
from support.release import release_user

CASES = sorted((real.PROJECT / "tests/cases").glob("*.json"))
# Their keys are data, such as the names of variables, and not fields.
MAPPINGS = {"env", "left_unset", "consumers", "skipped", "not_probed", "programs", "libraries", "packages"}
TARGET = ("--driver", "580.65.06", "--gpu", "8.0")


@pytest.fixture
def released(cli):
    return release_user(cli)


def keys(value, path=""):
    """Each field of a JSON value as a path, and again with its type where it has one."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in MAPPINGS:
                yield from keys(item, f"{path}.{key}")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def assert_answers_alike(released, cli, *commands):
    """Each command ends with the same status, and between them they print every field that they did."""
    before, after = set(), set()
    for name, *arguments in commands:
        old = released(name, "--json", *arguments, status=None)
        before.update(keys(json.loads(old.stdout), name))
        after.update(keys(cli.json(name, *arguments, status=old.returncode), name))
    assert before - after == set()


def test_exported_names_arguments_and_flags_are_kept(released, cli):
    script = Path(real.__file__).with_name("describe_release.py")
    old, new = (set(json.loads(user.execute(sys.executable, script, *CASES).stdout)) for user in (released, cli))
    assert {"make_plan takes host", "the command emit takes -o with a value", "Plan.findings[].fix"} <= old
    assert {fact for fact in old - new if not fact.startswith("needs: ")} == set()
    newly_needed = [fact.removeprefix("needs: ") for fact in new - old if fact.startswith("needs: ")]
    assert [need for need in newly_needed if f"exports {need.rpartition(' ')[0]}" in old] == []


@pytest.mark.full
def test_exit_statuses_and_json_fields_are_kept(released, cli, tmp_path):
    (tmp_path / "log").write_text("CUDA error: no kernel image is available for execution on the device\n")
    # Something that every release's clean lists.
    (tmp_path / "state/logs/cudafix-logs-20260101-120000-x").mkdir(parents=True)
    pinned = ("--for", "nvcc", "--toolkit", real.fixture("conda-13.0"), *TARGET)
    assert_answers_alike(
        released,
        cli,
        *(("plan", "--replay", case) for case in CASES),
        ("plan", "--check", "--replay", CASES[0]),
        ("plan", "--for", "nvcc", "--toolkit", "9.0"),
        ("plan", "--gpu", "no such"),
        ("plan", "--no-such-flag"),
        ("probe", "--toolkit", real.fixture("conda-13.0")),
        ("emit", *pinned),
        ("emit", "--format", "no such"),
        ("verify", *pinned, "--require-gpu"),
        ("apply", "--pixi", "--dry-run", *TARGET),
        ("explain", "log"),
        ("inspect", next(real.fixture("conda-13.0").glob("targets/*/lib/libcudadevrt.a")), *TARGET),
        ("clean", "--dry-run"),
    )
    assert keys_of_example(released, "old") <= keys_of_example(cli, "new")
    for command, status in ((["sh", "-c", "exit 7"], 7), (["no-such-program"], 127), (["./log"], 126)):
        released("run", *pinned, "--", *command, status=status)
        cli("run", *pinned, "--", *command, status=status)


def keys_of_example(user, folder):
    return set(keys(user.json("example", folder)))


@pytest.mark.full
def test_a_released_script_and_its_view_work_after_today_s_emit_and_clean(released, cli, tmp_path):
    flags = ("--for", "nvcc", "--toolkit", real.fixture("conda-12.4"), "--force-arch", *TARGET)
    script = Path(released.emit(*flags))
    text = script.read_text()
    cli.emit(*flags)
    shell = cli.after(script)
    shell("clean")
    view = Path(shell.env["CUDA_HOME"])
    assert script.read_text() == text and view.parent == tmp_path / "state/folders"
    (tmp_path / "k.cu").write_text("__global__ void kernel() {}\nint main() {}\n")
    shell.execute("nvcc", "-arch=sm_60", "k.cu", "-o", "k")
    assert "sm_80" in shell.json("inspect", "k", *TARGET)["files"][0]["cubins"]
    # Today's code sees through the old view, and today's script takes the old one back.
    assert shell.json("plan", *flags)["toolkit"]["root"] == str(real.fixture("conda-12.4"))
    undone = shell.execute("/bin/sh", "-c", '. "$0" && cudafix_deactivate && env', shell.emit(*flags)).stdout
    assert f"PATH={cli.env['PATH']}" in undone.splitlines() and "CUDA_HOME=" not in undone


@pytest.mark.full
def test_a_set_that_the_release_proved_is_still_picked(released, cli, tmp_path):
    flags = ("--for", "nvcc", "--search", real.gather(tmp_path / "toolkits", "conda-12.4", "conda-13.0"))
    assert cli.json("plan", *flags, *TARGET)["toolkit"]["version"].startswith("13.0")
    proving = ("--light", *flags, "--toolkit", "12.4", *TARGET)
    old = released.json("apply", *proving)
    assert statuses(old)["nvcc"] == "built"
    # With no target named, that too comes from what was stored.
    plan = cli.json("plan", *flags)
    assert (plan["toolkit"]["version"][:4], plan["target"]["driver"]) == ("12.4", "580.65.06")
    assert set(keys(old)) - set(keys(cli.json("apply", *proving))) == set()


@pytest.mark.full
def test_snapshots_that_the_release_took_still_open(released, cli, tmp_path, fake_driver_library):
    flags = ("--partition", "v100", "--search", real.fixture("conda-12.4"))
    (tmp_path / "host.json").write_text(released("probe", *flags[2:]).stdout)
    assert cli.json("plan", "--replay", "host.json", *TARGET, "--toolkit", "12.4")["consumers"] == {"nvcc": "ready"}
    with slurm.running(fake_driver_library) as cluster:
        old = released.with_env(SLURM_CONF=cluster.conf).json("plan", *flags)
        # Inside a job, only the snapshots that are kept are read.
        new = cli.with_env(SLURM_CONF=cluster.conf, SLURMD_NODENAME="c1")("plan", "--json", *flags)
    plan = json.loads(new.stdout)
    assert "Probing" not in new.stderr and set(keys(old)) - set(keys(plan)) == set()
    assert (plan["target"]["nodes"][0]["driver"], plan["archs"]) == ("535.183.01", ["7.0"])
