"""The user's files, and what is said when pixi fails."""

import shutil
from types import SimpleNamespace

import pytest

from cudafix.install.pixi.failures import UnsolvableError, failure
from cudafix.install.pixi.manifest import compose, parse
from cudafix.install.pixi.workspace import Workspace
from cudafix.install.space import check_space, looks_node_local
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.recipe import Recipe, Requirement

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
        ("pyproject.toml", "[tool.pixi.workspace]\n", "would hide it"),
        ("pyproject.toml", '[tool]\npixi.workspace.channels = ["conda-forge"]\n', "would hide it"),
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


def test_node_local_folders():
    assert looks_node_local("/tmp/env", {}) and looks_node_local("/ssd/7/env", {"SLURM_TMPDIR": "/ssd/7"})
    assert not looks_node_local("/tmpfiles/env", {}) and not looks_node_local("/scratch/me", {"SLURM_TMPDIR": ""})
