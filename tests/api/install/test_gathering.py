"""What `cudafix install` takes, and what it leaves alone, with projects that need no compiler."""

import json
import signal
import subprocess
import time

import pytest

from support.projects import Builder, write_files
from support.wheelhouse import House, snapshot

pytestmark = pytest.mark.full


def plain(folder, name="plain", requires=(), more="", **files):
    arguments = f"name={name!r}, version='1.0', py_modules=[{name!r}], install_requires={list(requires)}"
    setup = f"{more}\nfrom setuptools import setup\nsetup({arguments})"
    return write_files(folder, {"setup.py": setup, f"{name}.py": "", **files})


def changes(done):
    return {step["name"]: (step["before"], step["after"]) for step in done["changes"]}


@pytest.fixture(params=["pip", "uv"])
def either(cli, request):
    return Builder(cli, request.param)


@pytest.fixture
def user(cli):
    return Builder(cli, "uv")


def test_a_file_of_a_repository_an_sdist_and_a_requirement(either, tmp_path):
    either.house.add("dep", "1.0", {"dep.py": ""})
    plain(
        tmp_path / "listed-1.0", "listed", ["dep"], more=f"open({str(tmp_path / 'runs')!r}, 'a').write(__file__ + ' ')"
    )
    either.cli.execute("tar", "czf", either.house.folder / "listed-1.0.tar.gz", "listed-1.0")
    repository = plain(tmp_path / "repo/sub", "cloned", more="open('../top')").parent
    (repository / "top").touch()
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m x"):
        either.cli.execute("git", "-C", repository, *words.split())
    (tmp_path / "r.txt").write_text(f"listed>=1\ngit+{repository.as_uri()}#subdirectory=sub\nno; python_version < '3'")

    assert changes(either.install("-r", "r.txt")) == dict.fromkeys(("cloned", "dep", "listed"), (None, "1.0"))
    assert all("/source/" in path for path in (tmp_path / "runs").read_text().split())
    origin = json.loads((either.venv.site / "cloned-1.0.dist-info/direct_url.json").read_text())
    assert (origin["subdirectory"], len(origin["vcs_info"]["commit_id"])) == ("sub", 40)
    assert not (either.venv.site / "listed-1.0.dist-info/direct_url.json").exists()


def test_another_package_is_replaced_only_with_yes(either, tmp_path):
    for version in ("1.0", "2.0"):
        either.house.add("dep", version, {"dep.py": f"version = {version}"})
    either.venv.install("dep==1.0")
    project, before = plain(tmp_path / "p", requires=["dep>=2"]), snapshot(either.venv.prefix, bytecode=False)
    assert "dep 1.0 with 2.0" in either.install(project, status=1)["error"]
    assert snapshot(either.venv.prefix, bytecode=False) == before
    assert changes(either.install(project, "--yes")) == {"dep": ("1.0", "2.0"), "plain": (None, "1.0")}
    assert either.evaluate("dep.version", "dep") == "2.0"


def test_torch_is_never_replaced(either, tmp_path):
    for version in ("2.5.0", "2.0.1"):
        either.house.add(
            "torch", version, {"torch/__init__.py": "", "torch/version.py": f"__version__ = '{version}'\ncuda = None"}
        )
    either.house.add("wants-old", "1.0", {"wants_old.py": ""}, ["torch==2.0.1"])
    either.venv.install("torch==2.5.0")
    pinned = {"pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch==2.0.1"]'}
    done = either.cli("install", *either.flags, "--yes", plain(tmp_path / "p", requires=["torch==2.0.1"], **pinned))
    assert "torch stays at 2.5.0" in done.stderr
    assert "torch" in either.install("wants-old", "--yes", status=1)["error"]
    assert [path.name for path in either.venv.site.glob("torch-*")] == ["torch-2.5.0.dist-info"]


def test_build_requirements_stay_out_of_the_environment(user, tmp_path):
    user.house.add("helper", "1.0", {"helper.py": ""})
    user.house.add("psutil", "1.0", {"psutil.py": ""})
    declared = {"pyproject.toml": '[build-system]\nrequires = ["setuptools", "helper"]'}
    done = user.install(plain(tmp_path / "p", more="import helper; __import__('psutil')", **declared))
    assert list(changes(done)) == ["plain"]
    assert [adjustment["what"] for adjustment in done["packages"][0]["adjustments"]] == ["psutil for the build"]


def test_no_binary_turns_off_a_setup_pys_own_download(user, tmp_path):
    project = plain(tmp_path / "p", more="import os; assert os.getenv('A_FORCE_BUILD', 'FALSE') == 'TRUE', 'downloads'")
    assert "downloads" in user.package(project, status=1)["error"]
    assert user.package(project, "--no-binary")["status"] == "built"


def test_a_kill_during_the_build_leaves_the_environment_as_it_was(user, tmp_path):
    started, before = tmp_path / "started", snapshot(user.venv.prefix, bytecode=False)
    waits = f"import os, time\nopen({str(started)!r}, 'w')\nwhile os.getenv('WAIT'): print(flush=True); time.sleep(0.1)"
    command = [*user.cli.command, "install", plain(tmp_path / "p", more=waits)]
    with subprocess.Popen(command, env={**user.cli.env, "WAIT": "1"}) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL and snapshot(user.venv.prefix, bytecode=False) == before
    assert user.package(tmp_path / "p")["status"] == "built"


def test_a_python_that_must_not_be_written_to_is_refused_before_the_build(cli, tmp_path):
    project = plain(tmp_path / "p", more=f"open({str(tmp_path / 'ran')!r}, 'w')")
    refusal = cli.json("install", "--python", "/usr/bin/python3", project, status=2)
    assert "externally managed" in refusal["error"] and "-m venv --system-site-packages" in refusal["hint"]
    assert not (tmp_path / "ran").exists()


def test_the_projects_own_venv_is_served_when_none_is_active(cli, tmp_path):
    project = plain(tmp_path / "p")
    own = Builder(cli, "uv", "p/.venv")
    assert own.cli.with_env(VIRTUAL_ENV=None).json("install", project)["python"] == own.venv.python


def test_an_sdist_that_a_wheel_requires_is_built_and_no_older_wheel_is_taken(either, tmp_path):
    either.house.add("top", "1.0", {"top.py": ""})
    either.house.add("top", "2.0", {"top.py": "import under"}, ["under==1.*"])
    described = {"PKG-INFO": "Metadata-Version: 1.1\nName: under\nVersion: 1.0\n"}
    either.cli.execute("tar", "czf", "house/under-1.0.tar.gz", plain(tmp_path / "under-1.0", "under", **described).name)
    assert changes(either.install("top")) == {"top": (None, "2.0"), "under": (None, "1.0")}
    assert either.package("under", "--no-binary")["cached"]


def test_a_files_index_options_add_to_the_users_own(either, tmp_path):
    either.house.add("own", "1.0", {"own.py": ""})
    House(tmp_path / "more wheels").add("listed", "1.0", {"listed.py": ""}, ["own"])
    files = {"r.txt": "-f 'more wheels'\nlisted", "pip.conf": f"[global]\nfind-links = {either.house.folder}"}
    either.cli = either.cli.with_env(PIP_FIND_LINKS=None, PIP_CONFIG_FILE=write_files(tmp_path, files) / "pip.conf")
    assert list(changes(either.install("-r", "r.txt", "--wheel-dir", "kept wheels"))) == ["listed", "own"]


def test_an_install_that_breaks_another_package_is_taken_back(user):
    for major in ("12", "13"):
        user.house.add(f"nvidia-nccl-cu{major}", "2.0", {"nvidia/nccl/lib/libnccl.so.2": major})
    user.venv.install("nvidia-nccl-cu13")
    before = snapshot(user.venv.prefix, bytecode=False)
    assert "afterwards nvidia-nccl-cu13 2.0" in user.install("nvidia-nccl-cu12", "--yes", status=1)["error"]
    assert snapshot(user.venv.prefix, bytecode=False) == before


def test_a_build_runs_the_served_python_by_name_and_keeps_the_users_job_limit(user, tmp_path):
    user.cli = user.cli.with_env(MAX_JOBS=1)
    seen = "import os, shutil, sys\nassert shutil.which('python3').startswith(sys.prefix)"
    seen += " and os.getenv('MAX_JOBS') == '1'"
    assert user.package(plain(tmp_path / "p", more=seen))["status"] == "built"
