"""Which jobs are sent, and to which cluster. None of this needs a scheduler."""

import pytest

from cudafix.data.tables import shipped_tables
from cudafix.inputs.settings_file import read_settings
from cudafix.model.cluster import Slurm, SubmitRule
from cudafix.model.errors import InputError
from cudafix.probe import probe
from cudafix.scheduler.slurm.commands import Task, job_flags, slurm_environment
from cudafix.scheduler.slurm.kinds import distinct_kinds
from cudafix.scheduler.slurm.sinfo import cluster_name, parse_kinds

from support import hosts
from support.fake_driver import BY_MPS, EXCLUSIVE, gpu

TASK = Task("probe", (), "", 3)


def layout(partitions, gres=lambda node: f"gpu:{node[0]}100:4", asleep=()):
    rows = (
        f"{node}|{name}|{gres(node)}|{'idle~' if node in asleep else 'idle'}|up|infinite|1000|(null)"
        for name, nodes in partitions.items()
        for node in nodes.split()
    )
    return parse_kinds("\n".join(rows), shipped_tables())


def names(kinds, **slurm):
    return [kind.name for kind in distinct_kinds(kinds, Slurm(**slurm))]


def test_overlapping_partitions_give_one_kind_for_each_gpu_type():
    kinds = layout({"b1": "a1 a2 h1 h2 v1", "b2": "a1 h1 h2 v1", "b3": "a2 h2", "interactive": "h1"})
    assert len(kinds) == 9 and sorted(kind.gpu for kind in distinct_kinds(kinds, Slurm())) == ["a100", "h100", "v100"]
    assert "b3/a100" in names(kinds, rules=(SubmitRule(("-Ax",), partition="b3"),))


def test_nodes_that_share_no_partition_may_differ_in_their_driver():
    assert names(layout({"old": "a1", "new": "a2"})) == ["new", "old"]


def test_with_no_type_a_partition_that_holds_two_others_does_not_make_them_one():
    kinds = layout({"all": "a1 v1", "ampere": "a1", "volta": "v1"}, gres=lambda node: "gpu:4")
    assert names(kinds) == ["ampere", "volta"]
    slurm = Slurm(rules=(SubmitRule(omit=("partition",)),))
    flags = job_flags(distinct_kinds(kinds, slurm)[0], TASK, slurm, {})
    assert "--exclude=v1" in flags and not any(flag.startswith("--partition") for flag in flags)


def test_a_job_keeps_off_powered_down_nodes_while_one_is_up():
    [kind] = distinct_kinds(layout({"gpu": "a1 a2"}, asleep=["a2"]), Slurm())
    assert kind.unavailable is None and "--exclude=a2" in job_flags(kind, TASK, Slurm(), {})


@pytest.mark.parametrize(
    ("env", "args"), [({"SLURM_CLUSTERS": "Far"}, ()), ({"SBATCH_CLUSTERS": "far"}, ()), ({}, ("-M", "far"))]
)
def test_another_cluster_is_kept_apart_however_it_is_named(tmp_path, env, args):
    (tmp_path / "slurm.conf").write_text("ClusterName=near\n")
    here = {"SLURM_CONF": str(tmp_path / "slurm.conf"), "SLURM_JOB_ID": "1"}
    assert cluster_name(slurm_environment(here, Slurm())) == "near"
    assert cluster_name(slurm_environment(here | env, Slurm(rules=(SubmitRule(args),)))) == "far"


def test_several_clusters_at_once_are_refused():
    with pytest.raises(InputError, match="one cluster"):
        slurm_environment({"SLURM_CLUSTERS": "a,b"}, Slurm())


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('slurm.omit = ["qos"]', "passes no --qos"),
        ('slurm.partitions = ["gpu"]', "a table for each name"),
        ('[slurm.gpus.h100]\naccount = "x"', "no setting slurm.gpus.h100.account"),
        ("[slurm.gpus.h100]\nsrun_args = [1]", "slurm.gpus.h100.srun_args"),
        ('[slurm.partitions.gpu]\nsrun_args = "-p other"', "cudafix chooses the partition"),
    ],
)
def test_a_wrong_rule_is_named(tmp_path, text, told):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=told):
        read_settings({"CUDAFIX_SITE_SETTINGS": str(tmp_path / "site.toml"), "CUDAFIX_SETTINGS": ""})


@pytest.mark.parametrize(("holder", "ids"), [(True, {"exclusive-compute-mode"}), (BY_MPS, set())])
def test_an_mps_server_is_not_a_gpus_holder(make_driver, holder, ids):
    host = probe({"LD_LIBRARY_PATH": str(make_driver(gpus=[gpu(mode=EXCLUSIVE, held=holder)]))})
    assert hosts.ids(hosts.plan(host), "error", "note") & {"exclusive-compute-mode"} == ids
