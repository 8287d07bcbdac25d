"""What needs no scheduler: sinfo's words, plans for several nodes, and the table of checks."""

from dataclasses import replace

import pytest

from cudafix.api.cluster.checks import node_report
from cudafix.api.cluster.jobs import ProbeJob
from cudafix.api.cluster.node_main import probe_node
from cudafix.cli.report_text import report_lines
from cudafix.data.tables import shipped_tables
from cudafix.inputs.values import parse_partitions, parse_srun_args
from cudafix.model.cluster import NodeKind
from cudafix.model.errors import InputError
from cudafix.model.plan import Plan, Target
from cudafix.model.report import Check, NodeReport, Report
from cudafix.model.request import Node, Request
from cudafix.scheduler.slurm.sinfo import parse_kinds
from cudafix.state.nodes import NodeSnapshot, NodeStore

from support import hosts, real

TOOLKITS = (hosts.toolkit("12.4"), hosts.toolkit("13.0"))


def node(name, driver, capability, partition=None, toolkits=TOOLKITS, **changes):
    return Node(name, hosts.host(toolkits, driver=hosts.driver(driver, capability), **changes), partition)


@pytest.mark.parametrize(
    ("nodes", "kinds"),
    [
        ([("(null)", "(null)")], {"p": None}),
        ([("gpu:4", "ib"), ("(null)", "ib")], {"p": "gpu:1"}),
        ([("gpu:a100:4(S:0,1)", "rack1"), ("gpu:a100:8(S:0-1),shard:a100:32", "rack2")], {"p": "gpu:a100:1"}),
        ([("gpu:a100:2,gpu:v100:2", "")], {"p/a100": "gpu:a100:1", "p/v100": "gpu:v100:1"}),
        ([("gpu:a100_3g.20gb:1,mps:100", "")], {"p": "gpu:a100_3g.20gb:1"}),
        ([("gpu:no_consume:1", "")], {"p": "gpu:1"}),
        ([("gpu:4", "v100,r1"), ("gpu:4", "v100,r2"), ("gpu:4", "h100,r1")], {"p/v100": "gpu:1", "p/h100": "gpu:1"}),
        ([("gpu:4", "old"), ("gpu:4", "(null)")], {"p/old": "gpu:1", "p/other": "gpu:1"}),
    ],
)
def test_nodes_are_grouped_by_gpu(nodes, kinds):
    rows = (f"n{at}|p|{gres}|idle|up|1-02:30:00|64000+|{features}" for at, (gres, features) in enumerate(nodes))
    found = parse_kinds("\n".join(rows), shipped_tables())
    assert {kind.name: kind.gres for kind in found} == kinds
    assert {(kind.minutes, kind.megabytes, kind.unavailable) for kind in found} == {(26 * 60 + 30, 64000, None)}


@pytest.mark.parametrize(
    ("states", "usable"), [(["down*", "drain"], False), (["idle*"], False), (["down", "idle~"], True)]
)
def test_a_kind_with_no_live_node_is_not_waited_for(states, usable):
    [kind] = parse_kinds(
        "\n".join(f"n{at}|p|gpu:1|{state}|up|infinite|1|" for at, state in enumerate(states)), shipped_tables()
    )
    assert (kind.unavailable is None) == usable


def test_flags_as_people_type_them():
    assert parse_partitions(["gpu*, a100", "gpu v100"]) == ("gpu", "a100", "v100")
    assert parse_srun_args(["-A my", "-q", "gpu", "\u2014comment='a b'"]) == ("-A", "my", "-q", "gpu", "--comment=a b")
    for wrong in (["project"], ["--qos=a b"], ["-p gpu"], ["--comment='a"], ["--"]):
        with pytest.raises(InputError):
            parse_srun_args(wrong)


@pytest.mark.parametrize(
    ("flags", "told"), [(["--srun-arg=-Ax"], "need --slurm"), (["--slurm", "--gpu", "A100"], "from the nodes")]
)
def test_flags_that_do_not_go_together(cli, flags, told):
    assert told in cli("plan", *flags, status=2).stderr


def test_with_no_slurm_the_other_way_is_named(cli, tmp_path):
    assert "--host FILE" in cli.with_env(PATH=tmp_path)("plan", "--slurm", status=2).stderr


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"toolkits": TOOLKITS[1:]}, "was not found on n"),
        ({"toolkits": [replace(TOOLKITS[0], version="12.2")]}, "is 12.2 on n"),
        ({"toolkits": [replace(TOOLKITS[0], missing=("crt",))]}, "lacks crt on n"),
        ({"compilers": [hosts.gcc(12, problem="it has no cc1plus")]}, "does not work on n: it has no cc1plus"),
    ],
)
def test_a_part_must_be_whole_on_every_node(changes, reason):
    [block] = hosts.plan(hosts.host(TOOLKITS), nodes=(node("n", "535.183.01", "7.0", **changes),)).blocks
    assert any(reason in line for line in block.proof)


def test_a_compilers_binutils_must_be_on_every_node():
    login = hosts.host(TOOLKITS, [hosts.gcc(12, needed_programs=("/apps/bin/as",))])
    assert hosts.plan(login, nodes=(node("n", "535.183.01", "7.0"),)).blocks
    assert not hosts.plan(login, nodes=(node("n", "535.183.01", "7.0", present=("/apps/bin/as",)),)).blocks


@pytest.mark.parametrize(
    ("partitions", "commands"),
    [
        (("old", "new"), ["--partition old", "--partition new"]),
        ((None, None), ["--host 'v 100'", "--host b300"]),
        (("all", "all"), ["--driver 535.183.01 --gpu 7.0", "--driver 580.65.06 --gpu 10.3"]),
    ],
)
def test_nodes_that_no_one_set_serves_get_their_own_commands(partitions, commands):
    nodes = (node("v 100", "535.183.01", "7.0", partitions[0]), node("b300", "580.65.06", "10.3", partitions[1]))
    plan = hosts.plan(hosts.host(TOOLKITS), nodes=nodes)
    assert plan.exit_status == 3
    assert plan.blocks[0].proof[-2:] == tuple(f"  cudafix apply {flags}" for flags in commands)


@pytest.mark.parametrize(
    ("second", "status", "verdict"),
    [
        (NodeReport("b", (Check("nvcc", "ran"),)), 0, "Verified"),
        (NodeReport("b", (Check("nvcc", "built"),), "it has no GPU"), 0, "Built and loaded, but not run everywhere"),
        (NodeReport("b", (Check("nvcc", "failed"),)), 1, "Not proven (failed on: b)"),
        (NodeReport("b", not_checked="it is down"), 1, "Not proven (not checked: b)"),
    ],
)
def test_only_a_run_on_every_kind_is_verified(second, status, verdict):
    report = Report.of_nodes((NodeReport("a", (Check("nvcc", "ran"),)), second), None)
    assert (report.exit_status, report.verified) == (status, verdict == "Verified")
    assert list(report_lines(report, Plan({}, Target())))[-1].startswith(verdict)


@pytest.mark.parametrize(("met", "checked"), [((80,), True), ((), False), ((90,), False)])
def test_a_job_that_lands_on_another_gpu_or_none_checks_nothing(met, checked):
    request = Request("/h", nodes=(node("gpu", "580.65.06", "8.0"),))
    answer = Report((Check("nvcc", "ran" if met else "built"),), gpus_met=met)
    found = node_report(NodeKind("gpu", "gpu", "gpu:1"), answer, hosts.plan(hosts.host(), nodes=request.nodes), request)
    assert (found.not_checked is None) is checked


def test_a_check_that_a_node_left_out_is_named():
    answer = Report((Check("nvcc", "built"),), skipped={"cmake": "there is no cmake"})
    found = node_report(NodeKind("gpu", "gpu", "gpu:1"), answer, Plan({}, Target()), Request("/h"))
    report = Report.of_nodes((found,), None)
    assert report.skipped == {"cmake": "on gpu, there is no cmake"}
    assert "cmake was not checked on gpu: there is no cmake." in report_lines(report, Plan({}, Target()))


@pytest.mark.parametrize("name", ["g++-99", "mpicxx", "CC", "gcc-99"])
def test_a_node_is_asked_about_a_compiler_of_any_name_and_runs_nothing_else(tmp_path, name):
    compiler = real.write_program(tmp_path / name, f'exec {real.program("g++")} "$@"')
    needs = [real.write_program(tmp_path / need, f"touch {tmp_path}/ran") for need in ("libstdc++.so.6", "as")]
    found = probe_node(ProbeJob(tuple(f"12 {path}" for path in (compiler, *needs))))
    assert str(compiler) in [one.path for one in found.compilers]
    assert all(found.has(str(need)) for need in needs) and not (tmp_path / "ran").exists()


def test_a_snapshot_does_not_outlive_a_change_of_gpu_type(tmp_path):
    store = NodeStore(str(tmp_path), "cluster")
    old, new = (NodeKind("gpu", "gpu", gres) for gres in ("gpu:v100:1", "gpu:h100:1"))
    store.keep_snapshot(old, NodeSnapshot(0.0, (), hosts.host()))
    assert store.snapshot([old]) and store.snapshot([new]) is None
