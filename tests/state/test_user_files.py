"""No path that the user names loses what they had there."""

import os
from dataclasses import replace

import pytest

import cudafix
from cudafix.model.environment import Assign
from cudafix.model.plan import Plan, Target

from support import hosts, real

PLAN = Plan({"nvcc": "ready"}, Target(), python=hosts.python())
OTHER = replace(PLAN, settings=(Assign("CUDAARCHS", "80", "why"),))


def copies(path):
    return [copy.read_bytes() for copy in sorted(path.parent.glob(f"{path.name}.before-cudafix-*~"))]


@pytest.mark.parametrize(("form", "name"), [("script", ".bashrc"), ("tcl", "site"), ("lmod", "site.lua")])
def test_a_file_of_the_user_s_is_kept_beside_ours_with_a_warning(cli, tmp_path, form, name):
    path = tmp_path / name
    path.write_bytes(b"export MINE=1\r\n\xff")
    path.chmod(0o600)
    said = cli("emit", "--for", "nvcc", "--toolkit", real.wheel_root(), "--format", form, "-o", f"~/{name}").stderr
    copy = tmp_path / f"{name}.before-cudafix-1~"
    assert f"warning: {path} held text" in said and str(copy) in said and "Written by cudafix" in path.read_text()
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (b"export MINE=1\r\n\xff", 0o600)


def test_our_own_file_is_replaced_in_silence_until_the_user_edits_it(cli, tmp_path):
    path, said = tmp_path / "job.sh", []
    path.touch()
    for plan in (PLAN, OTHER, PLAN):
        cudafix.write_script(plan, output=str(path), env=cli.env, say=said.append)
    assert (said, copies(path)) == ([], [])
    edits = []
    for line in (b"export FIRST=1\n", b"export SECOND=1\n"):
        edits.append(path.read_bytes() + line)
        path.write_bytes(edits[-1])
        with pytest.warns(RuntimeWarning, match="is kept as"):
            cudafix.write_script(PLAN, output=str(path), env=cli.env)
    assert copies(path) == edits


def test_a_link_stays_a_link_and_what_it_led_to_is_kept(cli, tmp_path):
    (tmp_path / "real").write_text("mine")
    (tmp_path / "link").symlink_to("real")
    cudafix.write_script(PLAN, output=str(tmp_path / "link"), env=cli.env, say=print)
    assert os.readlink(tmp_path / "link") == "real" and copies(tmp_path / "link") == [b"mine"]


def test_an_edited_kernel_spec_is_kept(cli, tmp_path):
    spec = tmp_path / "kernel/kernel.json"
    cudafix.write_kernel(PLAN, output=str(spec.parent), env=cli.env)
    spec.write_text(edited := spec.read_text().replace('"python",', '"python", "env": {"MINE": "1"},'))
    cudafix.write_kernel(OTHER, output=str(spec.parent), env=cli.env, say=print)
    assert copies(spec) == [edited.encode()] and copies(spec.with_name("activate.sh")) == []


def test_a_file_that_cannot_be_kept_is_not_replaced(cli, tmp_path):
    path = tmp_path / ("x" * 250)
    path.write_text("mine")
    with pytest.raises(cudafix.CudafixError, match="before-cudafix"):
        cudafix.write_script(PLAN, output=str(path), env=cli.env)
    assert path.read_text() == "mine"


@pytest.mark.full
def test_an_edited_conda_lock_is_kept(with_pixi):
    flags = ("apply", "--pixi", "--no-install", "--dir", "project", "--for", "nvcc", "--gpu", "8.0", "--driver")
    lock = with_pixi.folder / "project/conda-lock.yml"
    with_pixi(*flags, "535")
    lock.write_text(edited := lock.read_text() + "# reviewed\n")
    assert "is kept as" in with_pixi(*flags, "580").stderr and copies(lock) == [edited.encode()]
