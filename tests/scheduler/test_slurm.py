"""A real Slurm on loopback, with real toolkits and fake drivers."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support import modules, real, slurm
from support.cli import finding_ids
from support.slurm import batch

pytestmark = pytest.mark.full
KERNEL = "__global__ void kernel() {}\nint main() {}\n"


def table(report):
    return {node["name"]: {one["name"]: one["status"] for one in node["checks"]} for node in report["nodes"]}


@pytest.mark.parametrize("system", modules.SYSTEMS)
def test_a_job_under_sh_compiles_with_a_toolkit_from_below_a_gcc_module(user, tmp_path, system):
    core = modules.hierarchy(tmp_path, real.fixture("conda-12.4"))
    login = modules.user_of(user.with_env(CUDAFIX_SEARCH_PATH=None), system, core)
    script = login.emit("--partition", "v100", "--gcc", tmp_path / "apps/gcc")
    (tmp_path / "k.cu").write_text(KERNEL)
    lines = ("! command -v module", f". {script}", "nvcc --version", "nvcc k.cu -o k")
    assert "release 12.4" in batch(login, "v100", *lines, flags=["--export=PATH"])
    assert (tmp_path / "k").exists() and (tmp_path / "apps/assembled").exists()


def test_one_script_covers_the_oldest_driver_and_every_gpu(user):
    first = user("plan", "--slurm")
    assert "v100: Tesla V100, driver 535.183.01" in first.stderr and "h100: NVIDIA H100, driver 580" in first.stderr
    assert "Tesla V100 (sm_70) on driver 535.183.01  probed 20" in first.stdout
    job = user.sourced("--slurm")
    assert job.env["TORCH_CUDA_ARCH_LIST"] == "7.0;9.0"
    assert "release 12.4" in job.execute("nvcc", "--version").stdout
    assert len({user.emit("--slurm"), user.emit("--partition", "v100"), user.emit("--partition", "h100")}) == 3
    assert user.json("plan", "--partition", "h100")["toolkit"]["version"].startswith("13.0")


def test_snapshots_are_kept_until_they_are_old_or_a_toolkit_is_new(user, tmp_path):
    def probes(*flags):
        return "Probing v100" in user("plan", "--partition", "v100", *flags).stderr

    assert [probes(), probes(), probes("--refresh")] == [True, False, True]
    assert [probes("--search", real.fixture("conda-12.8")), probes()] == [True, False]
    for path in (tmp_path / "state/nodes").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"taken": 1e9}))
    assert probes()


def test_each_kind_in_a_partition_is_probed_even_from_inside_an_allocation(user, cluster):
    with cluster.partition("mixed", "v1,h1,c1"):
        command = ("salloc", "-p", "cpu2", *user.command, "plan", "--json", "--partition", "mixed")
        nodes = json.loads(user.execute(*command).stdout)["target"]["nodes"]
    assert {node["name"]: node["driver"] for node in nodes} == {"mixed/v100": "535.183.01", "mixed/h100": "580.65.06"}


def test_nodes_that_no_one_set_serves_get_their_own_commands(user, cluster):
    with cluster.partition("b300", "b1"):
        text = user("plan", "--slurm", status=3).stdout
        assert "no longer builds for sm_70" in text or "needs driver 580" in text
        commands = [line.split()[2:] for line in text.splitlines() if line.startswith("    cudafix apply")]
        assert commands == [["--partition", "b300", "--partition", "h100"], ["--partition", "v100"]]
        assert [user.json("plan", *flags)["consumers"] for flags in commands] == [{"nvcc": "ready"}] * 2


def test_a_bad_partition_or_srun_argument_is_named(user):
    assert "--partition nope: Slurm has no such partition" in user("plan", "--partition", "nope", status=2).stderr
    refused = user("plan", "--partition", "v100", "--srun-arg", "-C nope", status=1)
    assert "v100 was not probed: Invalid feature specification" in refused.stderr


@pytest.mark.parametrize(
    ("node", "settings", "reason"),
    [
        ("b1", ["State=DOWN"], "the partition is down"),
        ("b1", ["MinNodes=2"], "Slurm would never start the job"),
        ("e1", [], "the job saw no GPU"),
    ],
)
def test_a_partition_that_cannot_be_probed_is_never_fine(user, cluster, node, settings, reason):
    with cluster.partition("odd", node, *settings):
        plan = user.json("plan", "--slurm")
        assert reason in plan["target"]["not_probed"]["odd"]
        assert "node-not-probed" in finding_ids(plan, "warning") and plan["archs"] == ["7.0", "9.0"]
        assert "warning: odd was not probed" in user("emit", "--slurm").stderr


def test_a_hidden_partition_is_probed_only_by_name(user, cluster, tmp_path):
    if os.getuid() == 0:
        # Nothing is hidden from root.
        real.write_program(tmp_path / "bin/sinfo", f'exec setpriv --reuid=65534 {real.program("sinfo")} "$@"')
        user = user.with_path_first(tmp_path / "bin")
    with cluster.partition("private", "b1", "Hidden=YES"):
        assert [node["name"] for node in user.json("plan", "--slurm")["target"]["nodes"]] == ["h100", "v100"]
        assert user.json("plan", "--partition", "private")["target"]["gpus"][0]["capability"] == "10.3"


def test_partitions_complete(user):
    typing = user.with_env(_CUDAFIX_COMPLETE="complete_bash", COMP_WORDS="cudafix plan --partition c", COMP_CWORD=3)
    assert typing().stdout.split() == ["cpu", "cpu2"]


def test_a_full_queue_is_given_up_and_left_as_it_was(user, cluster):
    with cluster.full("h100"):
        plan = user.json("plan", "--slurm", "--queue-wait", "10")
        assert plan["target"]["not_probed"] == {"h100": "no node came free in 10 s"} and plan["archs"] == ["7.0"]
        slurm.wait_for(lambda: cluster.queue() == ["wrap"], "only the blocking job", 5)


def test_an_old_snapshot_stands_in_for_a_kind_that_is_busy(user, cluster):
    script = user.emit("--slurm")
    cluster.settle()
    with cluster.full("v100"):
        done = user("emit", "--shell", "sh", "--slurm", "--refresh", "--queue-wait", "10")
        new = user.json("plan", "--slurm", "--queue-wait", "10", "--toolkit", real.fixture("conda-12.8"))
    assert (new["toolkit"]["version"][:4], new["archs"]) == ("12.8", ["7.0", "9.0"])
    assert done.stdout == f"{script}\n" and "v100 was not probed again, so its snapshot of 20" in done.stderr


@pytest.mark.parametrize("planned", [False, True])
def test_a_job_is_served_on_its_own_node_though_that_kind_has_no_snapshot(user, planned):
    if planned:
        user("plan", "--partition", "h100")
    emit = f'. "$({sys.executable} -m cudafix emit --slurm)"'
    printed = batch(user, "v100", emit, 'echo "$TORCH_CUDA_ARCH_LIST"', "nvcc --version", flags=["--gres=gpu:1"])
    assert "7.0;9.0\n" in printed and "release 12.4" in printed and "not probed" not in printed


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_job_queued(user, cluster, number):
    command = [*user.command, "plan", "--partition", "h100"]
    with cluster.full("h100"), subprocess.Popen(command, env=user.env, stderr=subprocess.DEVNULL) as waiting:
        slurm.wait_for(lambda: len(cluster.queue()) == 2, "the probe to queue")
        waiting.send_signal(number)
        assert waiting.wait(30) == 128 + number
        assert cluster.queue() == ["wrap"]


def test_an_interrupt_ends_checks_that_are_running(user, cluster):
    command = [*user.command, "verify", "--partition", "cpu"]
    with subprocess.Popen(command, env=user.env, stderr=subprocess.PIPE, text=True) as running:
        assert "cpu: started\n" in iter(running.stderr.readline, "")
        running.send_signal(signal.SIGINT)
        assert running.wait(30) == 128 + signal.SIGINT
    assert cluster("squeue", "--noheader", "--states=PENDING,RUNNING") == ""


def test_a_snapshot_is_dropped_when_the_nodes_driver_has_broken(user, cluster):
    flags = ("plan", "--partition", "v100")
    user(*flags)
    answers = cluster.folder / "driver-v1/fake.conf"
    working = answers.read_text()
    answers.write_text(working.replace(" 0 0\n", " 803 18\n", 1))
    try:
        for refresh in (["--refresh"], []):
            assert "kernel module differ in version" in user(*flags, *refresh, status=1).stderr
    finally:
        answers.write_text(working)


def test_a_dead_controller_is_named_and_a_job_does_not_need_it(user, cluster):
    script = user.emit("--slurm")
    with cluster.controller_stopped():
        stranger = user.with_env(CUDAFIX_HOME=user.folder / "other")
        assert (
            "Slurm does not answer: Unable to contact slurm controller" in stranger("plan", "--slurm", status=1).stderr
        )
        stale = user("emit", "--slurm", "--shell", "sh")
        assert "The snapshots that are kept stand in" in stale.stderr and stale.stdout == f"{script}\n"
        in_job = user.with_env(SLURMD_NODENAME="v1")("emit", "--slurm", "--shell", "sh")
        assert (in_job.stdout, in_job.stderr) == (f"{script}\n", "")


def test_emit_in_a_job_gives_the_login_nodes_toolkit(user):
    home = user.sourced("--slurm").env["CUDA_HOME"]
    source = f'. "$({sys.executable} -m cudafix emit --slurm)"'
    assert batch(user, "h100", source, 'echo "$CUDA_HOME"', flags=["--gres=gpu:1"]) == f"{home}\n"


def test_the_checks_run_on_the_nodes(user):
    # A fake driver cannot run a kernel, so only a check that reached the node can fail.
    flags = ("--partition", "cpu,v100")
    report = user.json("verify", *flags, status=1)
    assert table(report) == {"cpu": {"nvcc": "built"}, "v100": {"nvcc": "failed"}}
    assert not report["verified"] and report["checks"][0]["status"] == "failed"
    assert report["nodes"][0]["not_run"] == "the node has no NVIDIA GPU"


def test_a_node_that_was_not_checked_fails_the_proof(user, cluster):
    flags = ("--partition", "cpu", "--partition", "cpu2", "--queue-wait", "10")
    user("plan", *flags)
    with cluster.full("cpu2"):
        lines = user("verify", *flags, status=1).stdout.splitlines()
    assert [line.split() for line in lines[:3]] == [["Node", "nvcc"], ["cpu", "built"], ["cpu2", "not", "checked"]]
    assert "cpu2 was not checked: no node came free in 10 s." in lines
    assert lines[-1] == "Not proven (not checked: cpu2)."


def test_apply_checks_on_the_nodes_and_prints_a_script_that_jobs_can_source(user):
    flags = ("--partition", "cpu,cpu2", "--toolkit", "12.4")
    lines = user("apply", "--light", "--shell", "sh", *flags).stdout.splitlines()
    assert [line.split()[:2] for line in lines if line.startswith("cpu")] == [["cpu", "built"], ["cpu2", "built"]]
    assert not any(line.startswith("Verified") for line in lines)
    assert "release 12.4" in batch(user, "cpu", lines[-1].replace("source", ".", 1), "nvcc --version")


def test_apply_gives_no_script_where_the_kernel_does_not_run(user):
    applied = user.json("apply", "--slurm", "--light", "--gcc", real.program("g++"), status=1)
    assert {name: checks["nvcc"] for name, checks in table(applied).items()} == {"h100": "failed", "v100": "failed"}
    assert (applied["verified"], applied["script"]) == (False, None)
