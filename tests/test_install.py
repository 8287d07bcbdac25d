"""cudafix as a user gets it: installed outside the checkout, and by the README's own commands."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import cudafix

from support import container, real
from support.cli import Cli, statuses

# What pip and pixi need to reach this machine's package sources.
NETWORK = re.compile(r"PIP_|SSL_|REQUESTS_CA|CURL_CA|(HTTPS?|NO)_PROXY|CONDA_|PIXI_", re.IGNORECASE)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (real.PROJECT / page).read_text(), re.DOTALL)


@pytest.fixture
def online(cli):
    return cli.with_env(PYTHONPATH=None, **{name: value for name, value in os.environ.items() if NETWORK.match(name)})


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree's files, committed or not."""
    folder = tmp_path / "clone"
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=real.PROJECT, text=True)
    for name in filter(lambda name: (real.PROJECT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(real.PROJECT / name, folder / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "all"],
    ):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_copy(online, clone, tmp_path, source):
    requirement = f"git+file://{clone}"
    if source == "wheel":
        online.execute(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", clone)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    online.execute(sys.executable, "-m", "venv", "tool")
    online.execute("tool/bin/pip", "install", requirement)
    shutil.rmtree(clone)

    user = Cli(tmp_path, online.with_env(CUDA_HOME=real.wheel_root()).env, (tmp_path / "tool/bin/cudafix",))
    assert user("--version").stdout == f"cudafix {cudafix.__version__}\n"
    user("plan", "--check", status=1)
    report = user.sourced("--gpu", "8.0").json("verify", "--current", "--gpu", "8.0")
    assert statuses(report) == {"nvcc": "built"}
    assert os.path.realpath(report["checks"][0]["tools"]["nvcc path"]) == str(real.wheel_root() / "bin/nvcc")


@pytest.mark.full
def test_the_readmes_commands_work_on_a_machine_with_no_compiler_on_its_path(online, clone, tmp_path):
    install, run_tests, daily = blocks("README.md", "sh")
    # The suite that is running now is the one that this block starts.
    assert run_tests == "scripts/test\n" and "scripts/test" in (real.PROJECT / ".ci/run").read_text()
    bare = tmp_path / "bin"
    bare.mkdir()
    for name in ("sh", "bash", "mkdir", "ln", "env", "uname", "dirname", "cat", "rm"):
        (bare / name).symlink_to(real.program(name))
    (bare / "python3").symlink_to(os.path.realpath(sys.executable))

    fresh = Cli(clone, online.with_env(PATH=bare, CUDAFIX_HOME=None).env)
    shown = fresh.execute(bare / "bash", "-ec", f"{install}{daily}echo $CUDACXX").stdout
    assert shown.count("Built and loaded, but not run") == 2
    assert os.path.realpath(shown.splitlines()[-1]).startswith(f"{tmp_path}/.local/share/cudafix/")


def test_the_api_pages_example_runs(cli):
    (example,) = blocks("docs/api.md", "python")
    shown = cli.with_env(CUDA_HOME=real.wheel_root()).execute(sys.executable, "-c", example).stdout
    assert "V13.0.88" in shown and shown.endswith("[('nvcc', 'built')] False\n")


def test_every_exported_name_exists_and_is_in_the_manual():
    page = (real.PROJECT / "docs/api.md").read_text()
    assert [name for name in cudafix.__all__ if getattr(cudafix, name).__name__ != name or f"`{name}" not in page] == []


def test_every_link_in_the_manual_leads_somewhere():
    for page in (real.PROJECT / "README.md", *(real.PROJECT / "docs").glob("*.md")):
        targets = re.findall(r"\]\(([\w/.-]+\.md)[#)]", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], page


@pytest.mark.full
def test_the_manuals_way_into_an_apptainer_image(online, clone, tmp_path):
    online.execute(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--wheel-dir", "wheels", clone)
    start, image = container.exec_in_image(tmp_path)

    def inside(*command, flags=()):
        return online.execute(*start, *flags, image, *command).stdout

    inside("python3", "-m", "venv", "tool")
    inside("tool/bin/pip", "install", "--no-index", "--find-links", "wheels", "cudafix")
    target = ("--driver", "580", "--gpu", "A100,H100")
    applied = json.loads(inside("tool/bin/cudafix", "apply", "--light", "--json", *target))
    assert statuses(applied) == {"nvcc": "built"}
    assert (applied["plan"]["toolkit"]["root"], applied["plan"]["python"]) == (
        "/usr/local/cuda",
        "/opt/python/bin/python3",
    )
    inside("tool/bin/cudafix", "emit", "--format", "env", "--shell", "sh", "-o", "cuda.env", *target)
    printed = inside("sh", "-c", 'echo "$CUDAARCHS"; nvcc --version', flags=["--env-file", "cuda.env"])
    assert printed.startswith("80-real;90") and "release 13.0" in printed
