"""Jobs that wait in a real Slurm's queue, and the script that a later job gets."""

import json
import shutil
import subprocess
import sys

import pytest

from support import modules, real, site_python, slurm
from support.slurm import batch

pytestmark = pytest.mark.full
SUBMIT = ("apply", "--slurm", "--submit", "--light", "--shell", "sh", "--for", "nvcc")
EMIT = f"{sys.executable} -m cudafix emit --shell sh"


def waiting(applied):
    return {job["node"]: job["purpose"] for job in applied["waiting"]}


def until_queued(cluster, count):
    slurm.wait_for(lambda: len(cluster.queue()) == count, f"{count} jobs in the queue", 600)


def test_submit_collects_over_several_runs_and_a_bare_job_gets_the_proven_script(user, cluster, tmp_path):
    for name in ("12.4", "13.0"):
        modules.write(tmp_path / "modules", f"cuda/{name}", modules.gives(real.fixture(f"conda-{name}")))
    user = modules.user_of(
        slurm.with_cpu_runtime(user).with_env(CUDAFIX_SEARCH_PATH=None), "lmod", tmp_path / "modules"
    )
    with cluster.full("v100"):
        first = user.json(*SUBMIT, status=1)
        assert (waiting(first), first["script"]) == ({"h100": "probe", "v100": "probe"}, None)
        until_queued(cluster, 2)
        assert waiting(user.json(*SUBMIT, status=1)) == {"h100": "verify", "v100": "probe"}
        until_queued(cluster, 2)
        lines = user(*SUBMIT, status=1).stdout.splitlines()
        assert lines[-2] == "To use it on h100 only (it is not proven on v100):"
        assert any(line.startswith("Not proven (waiting: v100).") for line in lines)
    until_queued(cluster, 0)
    # The V100 needs another toolkit. Until that is proven, the H100 keeps its script.
    meanwhile = user.json(*SUBMIT, status=1)
    assert waiting(meanwhile) == {"h100": "verify", "v100": "verify"}
    assert (f"source {meanwhile['script']}", meanwhile["proven_on"]) == (lines[-1], ["h100"])
    until_queued(cluster, 0)
    done, again = user.json(*SUBMIT), user.json(*SUBMIT)
    assert done["verified"] and done["script"] == again["script"] != meanwhile["script"]
    assert (len(cluster.submitted("probe")), len(cluster.submitted("verify")), cluster.queue()) == (2, 3, [])

    job = f"CUDAFIX_HOME={user.env['CUDAFIX_HOME']} MODULEPATH=/elsewhere {EMIT} --slurm --for nvcc"
    for partition in ("h100", "v100", "cpu"):
        assert batch(user, partition, job, flags=["--export=NONE"]) == f"{done['script']}\n"


def test_runs_at_once_queue_each_job_once_and_cancel_takes_no_other(user, cluster):
    other = user.with_env(CUDAFIX_HOME=user.folder / "other")
    with cluster.full("v100"), cluster.full("h100"):
        hostile = {**user.env, "SBATCH_PARTITION": "cpu", "SBATCH_WAIT": "1", "SQUEUE_STATES": "RUNNING"}
        runs = [subprocess.Popen([*user.command, *SUBMIT], env=hostile, stdout=subprocess.DEVNULL) for _ in range(3)]
        assert [run.wait() for run in runs] == [1, 1, 1]
        assert cluster.submitted() == [("h100", "-"), ("v100", "-")]
        other(*SUBMIT, status=1)
        assert [job["node"] for job in user.json("apply", "--partition", "v100", "--cancel")["cancelled"]] == ["v100"]
        assert "(probe on h100)" in user("apply", "--slurm", "--cancel").stdout
        assert len(cluster.queue()) == 4
        other("apply", "--slurm", "--cancel")
        assert cluster.queue() == ["wrap", "wrap"]


def test_a_job_that_someone_else_cancelled_is_told_and_then_submitted_again(user, cluster):
    flags = ("apply", "--partition", "v100", "--submit")
    with cluster.full("v100"):
        cluster("scancel", user.json(*flags, status=1)["waiting"][0]["job"])
        assert "its job ended with no answer (it was cancelled" in user(*flags, status=1).stderr
        assert waiting(user.json(*flags, status=1)) == {"v100": "probe"}
        user(*flags, "--cancel")


def test_a_job_that_starts_after_an_upgrade_still_works(user, cluster, tmp_path):
    installed = tmp_path / "installed"
    for name in ("cudafix", "templates"):
        shutil.copytree(real.PROJECT / name, installed / name, ignore=shutil.ignore_patterns("__pycache__"))
    user, flags = user.with_env(PYTHONPATH=installed), ("apply", "--partition", "v100", "--submit")
    with cluster.full("v100"):
        user(*flags, status=1)
        (installed / "cudafix/api/cluster").rename(installed / "cudafix/api/moved")
        for path in installed.rglob("*.py"):
            path.write_text(path.read_text().replace("api.cluster", "api.moved").replace("ProbeJob", "Renamed"))
    until_queued(cluster, 0)
    assert user.json("apply", "--partition", "v100", "--submit", "--toolkit", "99", status=3)["plan"]["target"]["gpus"]
    assert len(cluster.submitted("probe")) == 1


def test_where_no_set_serves_all_a_job_gets_its_own_nodes_and_plan_offers_one_torch_for_all(user):
    user = user.with_env(VIRTUAL_ENV=real.fixture("torch"))
    [block] = user.json("plan", "--slurm", "--for", "torch", status=3)["blocks"]
    assert "  cudafix apply --partition h100" in block["proof"] and "torch==2.10" in block["fix"]
    printed = batch(user, "h100", f"{EMIT} --slurm --json", flags=["--gres=gpu:1"])
    plan = json.loads(printed)["plan"]
    assert set(plan["consumers"].values()) == {"ready"}
    assert (plan["toolkit"]["version"][:4], plan["archs"]) == ("13.0", ["9.0+PTX"])


def test_a_venv_on_a_modules_python_imports_torch_in_a_bare_job(user, tmp_path):
    loaded = modules.module(modules.user_of(user, "lmod", site_python.install(tmp_path)), "load", "python/site")
    script = site_python.venv_with_torch(loaded).emit("--partition", "h100")
    lines = (f"! {tmp_path}/venv/bin/python -V", f". {script}", "python -c 'import torch; print(torch.__version__)'")
    printed = batch(user, "h100", *lines, flags=["--export=NONE"])
    assert "cannot open shared object file" in printed and printed.endswith("+cu130\n")
