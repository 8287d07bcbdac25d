"""Pythons and toolkits as sites provide them: from modules, behind gateways, and as container wrappers."""

import json
import sys
from pathlib import Path

import pytest

from support import modules, real, site_python
from support.cli import finding_ids
from support.modules import module

pytestmark = pytest.mark.full
TARGET = ("--driver", "580", "--gpu", "H100", "--search")


@pytest.mark.parametrize("system", modules.SYSTEMS)
def test_a_modules_python_and_packages_work_under_the_script_alone(cli, tmp_path, system):
    user = module(modules.user_of(cli, system, site_python.install(tmp_path)), "load", "python/site", "extras/1")
    flags = (*TARGET, real.fixture("conda-13.0"))
    assert cli.execute(tmp_path / "apps/python/bin/python3", "-V", status=None).returncode == 127
    script = user.emit(*flags)
    job = cli.after(script)
    program = "import extra, sys; print(extra.answer, sys.prefix)"
    assert job.execute("python3", "-c", program).stdout == f"42 {tmp_path}/apps/python\n"
    on_path = [path.name for folder in job.env["LD_LIBRARY_PATH"].split(":") for path in Path(folder).iterdir()]
    assert "libunrelated.so" not in on_path
    assert job.after(job.emit(*flags)).execute("python3", "-c", program).stdout.startswith("42")
    assert "PYTHONPATH" not in user.json("plan", "--for", "nvcc", *flags)["env"]

    kernel = Path(user("emit", "--format", "jupyter", *flags).stdout.strip())
    argv = [
        word.replace("{resource_dir}", str(kernel)) for word in json.loads((kernel / "kernel.json").read_text())["argv"]
    ]
    assert cli.execute(*argv[: argv.index("-m")], "-c", program).stdout.startswith("42")


def test_a_sites_pytorch_module_is_offered_before_pip_where_it_runs(cli, tmp_path):
    site = real.fixture("torch") / site_python.TORCH_SITE
    modules.write(tmp_path / "modules", "PyTorch/2.14", f"prepend-path PYTHONPATH {site}")
    user = modules.user_of(cli, "lmod", tmp_path / "modules")

    def fix(gpu):
        return user.json("plan", "--for", "torch", "--driver", "580", "--gpu", gpu, status=3)["blocks"][0]["fix"]

    assert fix("H100").startswith("module load PyTorch/2.14    (torch 2.14") and "module load" not in fix("V100")
    script = module(user, "load", "PyTorch/2.14").emit("--for", "torch", "--driver", "580", "--gpu", "H100")
    found = cli.after(script).execute("python3", "-c", "import importlib.util as u; print(u.find_spec('torch').origin)")
    assert found.stdout.startswith(str(site))


@pytest.mark.parametrize("system", modules.SYSTEMS)
def test_cuda_is_found_behind_gateway_modules(cli, tmp_path, system):
    core = tmp_path / "core"
    modules.write(core, "Stages/2025", f"prepend-path MODULEPATH {tmp_path}/2025")
    modules.write(core, "vim/9", "# prepend-path MODULEPATH /nowhere", f"exec touch {tmp_path}/loaded")
    modules.write(tmp_path / "2025", "arch/h100", f"module use {tmp_path}/h100")
    modules.write(tmp_path / "h100", "cuda/13.0", modules.gives(real.fixture("conda-13.0")))
    plan = modules.user_of(cli, system, core).json("plan", "--toolkit", real.fixture("conda-13.0"))
    assert plan["toolkit"]["modules"] == ["Stages/2025", "arch/h100", "cuda/13.0"]
    assert not (tmp_path / "loaded").exists()


def test_a_python_that_starts_a_container_is_named(cli, tmp_path):
    (tmp_path / "inside").mkdir()
    site = real.fixture("torch") / site_python.TORCH_SITE
    start = f'mount --bind {site} {tmp_path}/inside && PYTHONPATH={tmp_path}/inside exec {sys.executable} "$@"'
    wrapper = real.write_program(tmp_path / "bin/python3", f"exec unshare -Urm sh -c '{start}' sh \"$@\"")
    user = cli.with_path_first(tmp_path / "bin")
    plan = user.json("plan", *TARGET, real.fixture("conda-13.0"))
    assert (plan["python"], plan["consumers"]) == (str(wrapper), {"nvcc": "ready"})
    [warning] = [finding for finding in plan["findings"] if finding["id"] == "python-in-container"]
    assert warning["severity"] == "warning" and "torch" in warning["message"]
    assert finding_ids(user.json("plan", "--for", "torch", status=3)) == {"python-in-container"}


def test_a_replayed_snapshot_tells_its_job_and_modules(cli, tmp_path):
    job = cli.with_env(
        LOADEDMODULES="gcc/12:cuda/12.4", SLURM_JOB_PARTITION="gpu", SLURM_JOB_ID=7, SLURMD_NODENAME="g1"
    )
    (tmp_path / "ticket.json").write_text(job("probe").stdout)
    lines = cli("plan", "--replay", "ticket.json", status=None).stdout.splitlines()
    assert lines[2].startswith("Replay  g1, job 7 in partition gpu") and lines[3] == "Loaded  gcc/12 cuda/12.4"
