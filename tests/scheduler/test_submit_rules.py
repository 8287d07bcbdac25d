"""Real Slurm under the rules of well-known centres, and the snapshots that an admin hands out."""

import stat
import subprocess

import pytest

from support import modules, real, slurm

pytestmark = pytest.mark.full

# The rule, the settings that answer it, and how its refusal names them.
RULES = {
    "no partition": (
        """if job.partition then return "Do not name a partition." end
        job.partition = string.match(job.tres_per_node or "", "gpu:(%w+):")""",
        '[slurm]\nomit = ["partition"]',
        ("Do not name a partition", 'omit = ["partition"] under [slurm]'),
    ),
    "no gres": (
        'if job.tres_per_node then return "-----\\nNodes are given whole.\\nSee the guide.\\n-----" end',
        '[slurm]\nomit = "--gres"',
        ("Nodes are given whole; See the guide", 'omit = ["gres"] under [slurm]'),
    ),
    "an account for each GPU type": (
        'if job.account ~= "abc@" .. (job.partition or "") then return "That account has no hours here." end',
        '[slurm.gpus.H100]\nsrun_args = "-A abc@h100"\n[slurm.partitions."v1*"]\nsrun-args = ["--account=abc@v100"]',
        ("That account has no hours here", "under [slurm.partitions.h100]"),
    ),
}


def with_settings(user, text):
    (user.folder / "site.toml").write_text(text)
    return user.with_env(CUDAFIX_SITE_SETTINGS=user.folder / "site.toml")


@pytest.mark.parametrize("rule", RULES)
def test_a_refusal_names_the_setting_with_which_apply_passes(user, cluster, rule):
    lua, settings, told = RULES[rule]
    with cluster.rule(lua):
        for command in (["plan"], ["apply", "--submit"]):
            refusal = user(*command, "--slurm", status=1).stderr
            assert all(words in refusal for words in told), refusal
        applied = with_settings(slurm.with_cpu_runtime(user), settings).json("apply", "--slurm", "--light")
    assert applied["verified"] and applied["proven_on"] == ["h100", "v100"]


def test_partitions_that_share_nodes_cost_one_probe_for_each_gpu_type(user, cluster):
    with cluster.partition("b1", "v1,h1"), cluster.partition("b2", "v1,h1,c1"), cluster.partition("b3", "h1"):
        plan = user.json("plan", "--slurm")
        assert user.json("plan", "--partition", "b2")["archs"] == plan["archs"] == ["7.0", "9.0"]
    assert len(cluster.submitted()) == len(plan["target"]["gpus"]) == 2


def test_a_partition_that_refuses_gives_way_to_another_with_the_same_nodes(user, cluster):
    with cluster.partition("a-lab", "h1"), cluster.rule('if job.partition == "a-lab" then return "Not yours." end'):
        assert user.json("plan", "--slurm")["target"]["not_probed"] == {}
    assert cluster.submitted() == [("h100", "-"), ("v100", "-")]


def test_a_job_that_the_site_sends_elsewhere_shows_nothing(user, cluster):
    with cluster.rule('job.partition = "h100"'):
        said = with_settings(user, 'slurm.omit = ["gres"]')("plan", "--partition", "v100", status=1).stderr
    assert "the job was sent to h1, which is not one of its nodes" in said


@pytest.mark.parametrize("variable", ["SBATCH_ACCOUNT", "SALLOC_ACCOUNT", "SLURM_ACCOUNT"])
def test_the_account_of_the_users_own_jobs_is_used(user, cluster, variable):
    user.with_env(**{variable: "lab"}, SBATCH_PARTITION="cpu")("plan", "--partition", "v100")
    assert cluster.submitted() == [("v100", "lab")]


def test_a_powered_down_node_is_booted_only_with_wake(user, cluster):
    with cluster.partition("cloud", "z1"):
        assert "powered down, and --wake" in user.json("plan", "--slurm")["target"]["not_probed"]["cloud"]
        assert [partition for partition, _ in cluster.submitted()] == ["h100", "v100"]
        command = [*user.command, "plan", "--partition", "cloud", "--wake"]
        with subprocess.Popen(command, env=user.env, stderr=subprocess.DEVNULL) as waking:
            slurm.wait_for((cluster.folder / "woken").exists, "the ResumeProgram")
            waking.terminate()
        cluster("scontrol", "update", "NodeName=z1", "State=POWER_DOWN_FORCE")


def test_a_second_user_plans_from_the_admins_snapshots_with_the_controller_stopped(user, cluster, tmp_path):
    for name in ("12.4", "13.0"):
        modules.write(tmp_path / "modules", f"cuda/{name}", modules.gives(real.fixture(f"conda-{name}")))
    admin, site = (
        modules.user_of(user.with_env(CUDAFIX_SEARCH_PATH=None), "lmod", tmp_path / "modules"),
        tmp_path / "site",
    )
    written = admin("probe", "--slurm", "-o", site, umask=0o077)
    assert f'snapshots = "{site}"' in written.stderr
    assert {stat.S_IMODE(path.stat().st_mode) for path in (site, *site.iterdir())} == {0o755, 0o644}
    second = with_settings(admin, 'slurm.snapshots = "site"').with_env(CUDAFIX_HOME=tmp_path / "second")
    with cluster.controller_stopped():
        plan = second.json("plan", "--slurm", "--matrix")
    assert (plan["archs"], plan["toolkit"]["modules"]) == (["7.0", "9.0"], ["cuda/12.4"])
    cells = [
        cell for cell in plan["matrix"] if cell["compiler"] == plan["compiler"]["cxx"] and "cuda/" in cell["toolkit"]
    ]
    [failed] = [cell for cell in cells if not cell["passes"]]
    assert (len(cells), failed["toolkit"], failed["node"]) == (4, "cuda/13.0", "v100") and "580" in failed["reason"]
    # Nor does it take a job when Slurm is up, or when this user has a toolkit that the admin had not.
    assert "cuda/13.0" in second("plan", "--slurm", "--matrix", "--search", real.fixture("conda-12.8")).stdout
    assert len(cluster.submitted()) == 2
    assert second.json("plan", "--host", site / "test-v100.json")["archs"] == ["7.0"]
