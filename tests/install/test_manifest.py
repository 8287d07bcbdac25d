"""The user's files, and what is said when pixi fails."""

import os
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cudafix.install.pixi.document import features_of, parse, pixi_tables
from cudafix.install.pixi.failures import UnsolvableError, failure
from cudafix.install.pixi.manifest import compose
from cudafix.install.pixi.reuse import serving
from cudafix.install.pixi.workspace import Workspace
from cudafix.install.space import check_space, has_scheduler, looks_node_local
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.recipe import Recipe, Requirement
from cudafix.system.files import is_short_of_inodes

MINE = """\
# my project
[workspace]
name = "mine"   # short
channels = ["bioconda", "file:///mirror/conda-forge"]
platforms = ["linux-64"]

[environments]
test = ["test"]

[feature.test.dependencies]
pytest = "*"  # keep
"""
AFTER = '\n# about my tasks\n[tasks]\nbuild = "make"\n'


def recipe(cuda):
    return Recipe("linux-64", "2.28", (Requirement("cuda-version", f"{cuda}.*"),), {"CUDAARCHS": "80"}, cuda)


@pytest.mark.parametrize(
    "mine",
    [MINE, MINE.replace("\n", "\r\n"), "\ufeff" + MINE, MINE.rstrip(), MINE.replace("[workspace]", "[project]")],
)
def test_only_our_tables_are_added_or_replaced(mine):
    first = compose(recipe("12.2"), (), mine)
    assert first.text.startswith(mine) and first.environment == "cudafix"
    assert first.channels == ("file:///mirror/conda-forge",)
    assert first.text.count("\r\n") in (0, first.text.count("\n"))
    assert compose(recipe("12.2"), (), first.text).text == first.text
    second = compose(recipe("12.4"), (), first.text + AFTER).text
    assert second == compose(recipe("12.4"), (), mine).text + AFTER
    assert parse(second, "")["feature"]["cudafix"]["dependencies"] == {"cuda-version": "12.4.*"}


def test_a_table_of_theirs_between_ours_is_kept():
    text = compose(recipe("12.2"), ()).text.replace(
        "\n[feature.cudafix.activation", f"{AFTER}\n[feature.cudafix.activation"
    )
    changed = compose(recipe("12.4"), (), text)
    assert AFTER in changed.text and "12.2" not in changed.text and changed.environment == "default"


def test_their_comments_inside_our_feature_outlive_a_change():
    text = compose(recipe("12.2"), ()).text.replace("cuda-version =", "# why\ncuda-version =")
    text = text.replace('"80"', '"80"  # for "the" A100')
    for cuda in ("12.4", "12.6"):
        text = compose(recipe(cuda), (), text).text
        assert (text.count("# why\n"), text.count('# for "the" A100\n'), text.count(f"{cuda}.*")) == (1, 1, 1)


def test_an_edit_of_our_feature_is_kept_or_reported():
    edited = compose(recipe("12.2"), ()).text.replace("cuda-version =", 'cmake = "*"\ncuda-version =')
    assert compose(recipe("12.2"), (), edited).text == edited
    with pytest.raises(InputError, match="was edited"):
        compose(recipe("12.4"), (), edited)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("pixi.toml", MINE + '[feature.cudafix.dependencies]\nx = "*"\n', "did not write"),
        ("pixi.toml", MINE.replace("test = [", "cudafix = ["), "already has an environment"),
        ("pixi.toml", MINE + "oops\n", "not valid TOML.*line 12"),
        ("pixi.toml", "[dependencies]\n", r"no \[workspace\]"),
        ("pixi.toml", 'environments = { a = [] }\n[workspace]\nname = "x"\n', "without rewriting"),
        ("conda-lock.yml", "version: 1\n", "did not write"),
    ],
)
def test_a_conflict_is_reported(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=complaint):
        Workspace("", str(tmp_path)).manifest_for(recipe("12.2"), ())


def test_a_channel_stays_text():
    channel = '/odd "]\n[x] \\ @DIGEST@'
    assert parse(compose(recipe("12.2"), [channel]).text, "")["workspace"]["channels"] == [channel]


def test_pixis_reports_become_one_line():
    unsolved = (
        "Error:   \u00d7 failed to solve requirements of environment 'cudafix' for platform 'linux-\n  \u2502 64'\n"
        "  \u2570\u2500\u25b6 Cannot solve the request because of: No candidates were found for\n"
        "      gxx_linux-64 99.*.\n"
    )
    ours = failure("solve", unsolved, "cudafix")
    assert isinstance(ours, UnsolvableError) and ours.lacks == "compiler"
    assert ours.message == "No candidates were found for gxx_linux-64 99.*."
    assert not isinstance(failure("solve", unsolved, "default"), UnsolvableError)
    full = failure("install", "Error: failed to link\n \u2570 No space left on device (os error 28)").message
    assert full == "cannot install: the disk is full (No space left on device (os error 28))"
    assert "cannot be reached" in failure("solve", "Error: a coalesced request failed\n other error").message
    assert "secret" not in failure("solve", "Error: odd, at http://me:secret@mirror/t/secret/conda-forge").message


def test_too_little_space_is_refused_before_the_download(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=300e6))
    said, folders = [], (str(tmp_path / "cache"), str(tmp_path / "prefix"))
    check_space([], [80e6], *folders, said.append)
    with pytest.raises(CudafixError, match="about 360 MB is needed and 300 MB is free"):
        check_space([80e6], [80e6], *folders, said.append)
    assert said[-1].split()[:4] == ["80", "MB", "to", "download,"]


@pytest.mark.parametrize(
    ("inodes", "free_inodes", "free_blocks", "is_short"),
    [
        (1200, 0, 990_000, True),
        (1200, 1190, 990_000, True),
        (1200, 1190, 100, False),
        (1_000_000, 900_000, 990_000, False),
        (0, 0, 990_000, False),
    ],
    ids=["none left", "freed again", "full of data", "healthy", "made as needed"],
)
def test_a_lack_of_inodes_is_told_from_a_lack_of_space(monkeypatch, inodes, free_inodes, free_blocks, is_short):
    status = SimpleNamespace(f_files=inodes, f_favail=free_inodes, f_blocks=10**6, f_bavail=free_blocks, f_frsize=4096)
    monkeypatch.setattr(os, "statvfs", lambda path: status)
    assert is_short_of_inodes("/") == is_short


def test_node_local_folders():
    assert has_scheduler({"SLURM_JOB_ID": "7"}) and has_scheduler({"PBS_JOBID": "7"})
    assert looks_node_local("/tmp/env", {}) and looks_node_local("/ssd/7/env", {"SLURM_TMPDIR": "/ssd/7"})
    assert not looks_node_local("/tmpfiles/env", {}) and not looks_node_local("/scratch/me", {"SLURM_TMPDIR": ""})


TORCH_PROJECT = """\
[workspace]
channels = ["pytorch", "conda-forge"]
platforms = ["linux-64", "osx-arm64"]

[dependencies]
python = "3.11.*"
"""
GPU_FEATURE = '\n[feature.gpu.pypi-dependencies]\ntorch = "==2.4.1"\n'


def joined(text, path="pixi.toml", cuda="12.1", channels=()):
    return compose(replace(recipe(cuda), joins=True), channels, text, path)


@pytest.mark.parametrize(
    ("more", "environment", "features"),
    [
        ("", "default", ["cudafix"]),
        ('\n[environments]\ndefault = { solve-group = "all" }  # mine\n', "default", ["cudafix"]),
        (GPU_FEATURE + '\n[environments]\ndocs = []\ntrain = ["gpu"]  # mine\n', "train", ["gpu", "cudafix"]),
        (GPU_FEATURE + '\n[environments.default]\nfeatures = ["gpu"]  # mine\n', "default", ["gpu", "cudafix"]),
    ],
)
@pytest.mark.parametrize("path", ["pixi.toml", "pyproject.toml"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_our_feature_joins_the_environment_that_has_torch(more, environment, features, path, newline):
    mine = TORCH_PROJECT + more
    if path == "pyproject.toml":
        mine = '[project]\nname = "mine"\n\n' + re.sub(r"(?m)^\[", "[tool.pixi.", mine)
    mine = mine.replace("\n", newline)
    first = joined(mine, path)
    tables = pixi_tables(first.text, path)
    assert (first.environment, features_of(tables["environments"][environment])) == (environment, features)
    # It takes neither osx-arm64 from the environment nor torch from its channel.
    assert (
        tables["feature"]["cudafix"].keys() == {"channels", "target"} and not tables["feature"]["cudafix"]["channels"]
    )
    assert first.text.count("# mine") == mine.count("# mine") and first.text.count("\n") == first.text.count(newline)
    assert joined(first.text, path, "12.4").text == joined(mine, path, "12.4").text
    assert serving(first.text, path, replace(recipe("12.1"), joins=True, cuda=None), ()).environment == environment


def test_a_joined_feature_adds_conda_forge_last_and_a_named_channel_first():
    text = joined(TORCH_PROJECT.replace(', "conda-forge"', ""), channels=("/cuda-11", "conda-forge")).text
    assert parse(text, "")["feature"]["cudafix"]["channels"] == ["/cuda-11", {"channel": "conda-forge", "priority": -1}]
    with pytest.raises(InputError, match="does not list linux-64"):
        joined(TORCH_PROJECT.replace('"linux-64", ', ""))


@pytest.mark.parametrize(
    ("platforms", "frameworks", "name"),
    [
        ('"linux-64", { platform = "linux-64", cuda = "12.0" }', (), "linux-64"),
        ('"linux-64", { platform = "linux-64", glibc = "2.28", cuda = "12.0" }', ("torch",), "linux-64-cuda-12-0"),
        ('"osx-arm64", { name = "gpu", platform = "linux-64", cuda = "13" }', ("torch",), "gpu"),
        ('"linux-64", { platform = "osx-arm64", macos = "14.0" }', ("torch",), None),
    ],
)
def test_beside_platforms_with_their_own_requirements_our_feature_names_one(platforms, frameworks, name):
    mine, wanted = MINE.replace('"linux-64"', platforms), replace(recipe("12.2"), frameworks=frameworks)
    if name is None:
        with pytest.raises(InputError, match="declares no platform that suits"):
            compose(wanted, (), mine)
    else:
        feature = parse(compose(wanted, (), mine).text, "")["feature"]["cudafix"]
        assert feature["platforms"] == [name] and "system-requirements" not in feature


def test_system_requirements_are_written_only_where_they_are_not_pixis_defaults():
    assert "system-requirements" not in compose(recipe("12.2"), ()).text
    feature = parse(compose(replace(recipe("12.2"), glibc="2.17"), ()).text, "")["feature"]["cudafix"]
    assert feature["system-requirements"]["libc"]["version"] == "2.17"


def test_a_manifest_serves_while_it_has_all_that_is_needed():
    old = replace(recipe("12.2"), variables={"CUDA_HOME": "$CONDA_PREFIX", "CUDAARCHS": "80"})
    text, more = compose(old, ()).text, replace(old, requirements=(*old.requirements, Requirement("cuda-nvtx-dev")))
    kept = serving(text, "pixi.toml", replace(more, optional=("cuda-nvtx-dev",)), ())
    assert (kept.text, kept.lacks) == (text, ("cuda-nvtx-dev",))
    other_gpu = replace(old, variables=old.variables | {"CUDAARCHS": "90"})
    for unserved in (more, other_gpu, replace(old, glibc="2.17"), replace(old, joins=True), recipe("12.4")):
        assert serving(text, "pixi.toml", unserved, ()) is None
    assert serving(text, "pixi.toml", old, ["/mirror"]) is None
