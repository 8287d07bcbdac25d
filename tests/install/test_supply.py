"""apply --pixi beyond the plain case: no network, CUDA 11, newer pixi, older cudafix, and pixi projects."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support import real
from support.cli import check_named, statuses
from support.pixi import A100_ON_535, apply, builds, files, offline
from support.release import release_user

pytestmark = pytest.mark.full


def locked_names(folder):
    document = json.loads(Path(folder, "conda-lock.yml").read_text().partition("\n")[2])
    return {package["name"] for package in document["package"]}


def test_a_saved_channel_installs_with_no_network_and_its_bare_nvcc_suits_the_driver(online, cli):
    wanted = ("--for", "nvcc", "--toolkit", "13.2", "--driver", "580.65.06", "--gpu", "H100")
    saved = online("apply", "--pixi", *wanted, "--save-channel", "first")
    assert "apply --pixi --channel" in saved.stdout and not list(online.folder.glob("state/pixi/*/.pixi/envs"))
    assert "0 MB to download" in online("apply", "--pixi", *wanted, "--save-channel", "first").stderr.replace(
        "0 kB", "0 MB"
    )
    shutil.rmtree(online.folder / "state")
    (online.folder / "first").rename(online.folder / "the channel, moved")

    cut_off = replace(cli, command=("unshare", "--map-root-user", "--net", *cli.command))
    applied = apply(cut_off, *wanted, "--light", "--channel", "the channel, moved")
    assert statuses(applied) == {"nvcc": "built"} and check_named(applied, "nvcc")["tools"]["nvcc"].startswith("13.2.")
    assert applied["plan"]["target"]["compat"]["folder"] == f"{applied['pixi']['prefix']}/cuda-compat"

    nvcc = (cli.folder / "state/bin/pixi", "run", "--frozen", "-m", applied["pixi"]["dir"], "nvcc")
    assert builds(cli, *nvcc)
    elsewhere = cli.with_env(CUDAFIX_HOME=cli.folder / "empty")
    assert elsewhere.json("inspect", "k", "--driver", "580.65.06", "--gpu", "9.0")["files"][0]["verdict"] == "runs"
    assert ".target sm_80" in cli.execute(*nvcc, "-arch=sm_80", "-ptx", "-o", "-", "k.cu").stdout


def test_cuda_11_comes_from_a_channel_laid_out_as_nvidias(with_pixi):
    channels = ("--channel", real.fixture("channel-11.8"), "--channel", "conda-forge")
    applied = apply(with_pixi, "--for", "nvcc", "--driver", "520.61.05", "--gpu", "7.0", "--light", *channels)
    tools = check_named(applied, "nvcc")["tools"]
    assert statuses(applied) == {"nvcc": "built"} and tools["nvcc"] == "11.8.89" and tools["host compiler"] < "12"
    assert builds(with_pixi, "pixi", "run", "--frozen", "-m", applied["pixi"]["dir"], "nvcc")
    assert builds(with_pixi.after(applied["script"]), "nvcc", "-lcuda", "-lnvrtc")


def test_nvidias_channel_is_not_asked_unless_it_is_named(with_pixi, dead_end):
    wanted = ("--for", "nvcc", "--toolkit", "11.8", "--gpu", "8.0")
    for stop in ("--dry-run", "--no-install"):
        shown = offline(with_pixi, dead_end)("apply", "--pixi", *wanted, stop, status=3).stdout
        assert "--channel nvidia/label/cuda-11.8.0 --channel conda-forge" in shown and not dead_end.requests


@pytest.mark.parametrize("where", [(), ("--dir", "mine")])
def test_what_release_0_1_installed_is_used_as_it_is(with_pixi, dead_end, where):
    old = apply(release_user(with_pixi), *A100_ON_535, *where)["pixi"]
    before = files(old["dir"])
    new = apply(offline(with_pixi, dead_end), *A100_ON_535, *where)
    assert (
        statuses(new) == {"nvcc": "built"} and new["plan"]["toolkit"]["root"] == new["pixi"]["prefix"] == old["prefix"]
    )
    assert files(old["dir"]) == before and not dead_end.requests


def test_a_pixi_that_renames_the_platform_still_gives_a_whole_conda_lock(with_pixi):
    """From 0.71 on, pixi locks under another name a platform that has system requirements, and lists nothing."""
    pixi, lock = real.fixture("pixi") / "bin/pixi", with_pixi.folder / "env/pixi.lock"
    rename = r"s/^- name: linux-64$/- name: p1\n  subdir: linux-64/; s/^      linux-64:$/      p1:/"
    wrapper = f'case $1 in list) sed -i "$EDIT" {lock}; echo [] ;; *) exec {pixi} "$@" ;; esac'
    real.write_program(with_pixi.folder / "programs/pixi", wrapper)
    flags = (*A100_ON_535, "--no-install", "--dir", "env")
    error = apply(with_pixi.with_env(EDIT="s/^version: .*/version: 99/"), *flags, status=1)["error"]
    assert "shows a package" in error and not lock.parent.exists()
    apply(with_pixi.with_env(EDIT=rename), *flags)
    assert "subdir: linux-64" in lock.read_text() and {"cuda-nvcc-impl", "ninja"} <= locked_names(lock.parent)


@pytest.mark.parametrize(
    ("asked", "lacks", "has"),
    [
        (("--toolkit", "12.3", "--dry-run"), "CUDA 12.3", "12.4"),
        (("--toolkit", "12.4.1", "--no-install"), "CUDA 12.4.1", "12.4.131"),
        (("--toolkit", "19.0", "--no-install"), "CUDA 19.0", "12.4"),
        (("--gcc", "13.99", "--dry-run"), "gcc 13.99", "13.4"),
        (("--with", "torch==2.99", "--dry-run"), "CUDA build of torch 2.99", "2.10"),
    ],
)
def test_a_version_that_the_channel_lacks_is_answered_with_those_it_has(with_pixi, tmp_path, asked, lacks, has):
    offered = {"cuda-nvcc-impl": "12.4.131", "gxx_linux-64": "13.4.0", "pytorch": "2.10.0"}
    records = {
        f"{name}-{version}-cuda129.conda": {"name": name, "version": version, "build": "cuda129", "build_number": 0}
        for name, version in offered.items()
    }
    (tmp_path / "channel/noarch").mkdir(parents=True)
    (tmp_path / "channel/noarch/repodata.json").write_text(json.dumps({"info": {}, "packages.conda": records}))
    refusal = apply(with_pixi, *asked, "--gpu", "8.0", "--channel", "channel", status=3)
    assert (refusal["error"], refusal["hint"]) == (f"the channel has no {lacks}", f"It has {has}.")


def test_no_install_does_not_call_the_toolkit_that_it_locked_missing(with_pixi):
    user = with_pixi.with_env(CUDA_HOME=real.wheel_root())
    shown = user("apply", "--pixi", "--for", "nvcc", "--toolkit", "12.4", "--gpu", "8.0", "--no-install").stdout
    assert "Locked, not installed" in shown and "blocked" not in shown


def test_running_out_of_inodes_is_named_with_the_folder(with_pixi):
    small = with_pixi.folder / "small"
    small.mkdir()
    mount = 'mount -t tmpfs -o size=4g,nr_inodes=1200,mode=755 none "$0" && exec "$@"'
    inside = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, small, *with_pixi.command)
    user = replace(with_pixi.with_env(PIXI_CACHE_DIR=small / "cache"), command=inside)
    refusal = apply(user, *A100_ON_535, status=1)
    assert re.search(rf"{small}\S* has run out of inodes", refusal["error"]) and "PIXI_CACHE_DIR" in refusal["hint"]


@pytest.mark.parametrize(("name", "flag"), [("pixi.toml", "--dir"), ("pyproject.toml", "--project")])
def test_the_toolchain_joins_a_projects_environment_and_matches_its_torch(with_pixi, name, flag):
    """The pin stands in a file that pixi does not read, which spares the test torch's download."""
    tables = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64", "osx-arm64"]\n'
    tables += '\n[target.linux-64.dependencies]\npython = "3.11.*"\n'
    if name == "pyproject.toml":
        tables = '[project]\nname = "mine"\nversion = "1"\n\n' + tables.replace("\n[", "\n[tool.pixi.").replace(
            "[w", "[tool.pixi.w"
        )
    folder = with_pixi.folder / "project"
    folder.mkdir()
    (folder / name).write_text(tables)
    (folder / "requirements.txt").write_text("torch==2.4.1\n")
    applied = apply(with_pixi, flag, folder, "--driver", "580.65.06", "--gpu", "8.0", "--no-install")["pixi"]
    assert (applied["cuda"], applied["environment"], applied["dir"]) == ("12.1", "default", str(folder))
    assert {"python", "cuda-nvcc-impl", "libcusparse-dev"} <= locked_names(folder)
    assert (folder / name).read_text().startswith(tables) and "osx-arm64" in (folder / "pixi.lock").read_text()
    assert sorted(os.listdir(folder)) == sorted([name, "pixi.lock", "conda-lock.yml", "requirements.txt"])
