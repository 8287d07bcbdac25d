"""The script in real shells. model.environment says what the result must be."""

import os
import sys
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from cudafix.emit import emit
from cudafix.model.environment import (
    Assign,
    DropFlag,
    HostCompilerFlag,
    Insert,
    Prepend,
    Remove,
    after_sourcing,
    after_undoing,
)
from cudafix.model.plan import Plan, Target

from support import hosts, real
from support.shells import DIALECTS, EVERY_SHELL, environments, export, run_lines, source

pytestmark = pytest.mark.parametrize("shell", EVERY_SHELL)
ODD = "/a b/$HOME/'q'/\"d\"/;touch x/`id`/$(id)/é世/!b/\\n/*?[x]/#/~/@FUNCTIONS@/{a,b}\\"
STUBS = ODD.replace(";", "") + "/stubs"
SETTINGS = (
    Assign("CUDA_HOME", ODD, "why\nexport BROKEN=1 \\"),
    Assign("CC", "/new/gcc", "was empty"),
    Assign("CXX", "/new/g++", "was unset"),
    Assign("PYTORCH_NVCC", None, "goes"),
    Prepend("PATH", f"{ODD}/bin", "new"),
    Prepend("PATH", "/moved", "already there"),
    Remove("LD_LIBRARY_PATH", STUBS, "twice"),
    Remove("LD_LIBRARY_PATH", "/shadow", "filtered", "/filtered"),
    Prepend("LD_LIBRARY_PATH", "/runtime", "new"),
    HostCompilerFlag("NVCC_PREPEND_FLAGS", "replaced", "-ccbin=/new/g++"),
    HostCompilerFlag("NVCC_APPEND_FLAGS", "dropped"),
    DropFlag("CXXFLAGS", "-I/old/*[x]", "twice"),
    DropFlag("LDFLAGS", "-L /old", "the only one"),
    DropFlag("CFLAGS", "-I/old", "was unset"),
    DropFlag("CPPFLAGS", "-I/old", "outranked", "-I/new -I/old"),
    Insert("CPATH", "/ahead", "moved", "/b"),
    Insert("CPATH", "/a", "is ahead already", "/b"),
    Insert("CPATH", "/never", "its neighbour is absent", "/absent"),
    Insert("CPATH", "/end", "last"),
    Insert("LIBRARY_PATH", "/end", "was unset"),
)
BEFORE = {
    "PATH": "/usr/bin:/moved:/bin",
    "CUDA_HOME": f"old {ODD}\nsecond line\n",
    "CC": "",
    "PYTORCH_NVCC": "/old/nvcc",
    "LD_LIBRARY_PATH": f"{STUBS}:/keep me::/shadow;{STUBS}:/last",
    "NVCC_PREPEND_FLAGS": ' -ccbin=/old/g++ -DA="x  y" --compiler-bindir "/o l d/g++" -O3',
    "NVCC_APPEND_FLAGS": "-ccbin /old/g++",
    "CXXFLAGS": "-I/old/*[x] -I/old/*[x] -O2  -I/old/ax -I/old/*[x]/sub",
    "LDFLAGS": "-L /old",
    "CPPFLAGS": "-I/old -I/old -g",
    "CPATH": "/a:/b:/ahead",
}


def script(shell, folder, script_settings=SETTINGS, **changes):
    plan = replace(Plan({"nvcc": "ready"}, Target(), settings=script_settings), **changes)
    return source(shell, emit(plan, str(folder / "it's $here"), DIALECTS[shell]))


def test_values_are_exact_a_second_sourcing_changes_nothing_and_deactivation_gives_all_back(shell, tmp_path):
    line = script(shell, tmp_path)
    start, once, twice, end = environments(shell, [line, line, "cudafix_deactivate"], BEFORE, tmp_path)
    assert once["CUDA_HOME"] == ODD
    assert once["PATH"] == f"/moved:{ODD}/bin:/usr/bin:/bin"
    assert once["LD_LIBRARY_PATH"] == "/runtime:/keep me::/filtered:/last"
    assert once["NVCC_PREPEND_FLAGS"] == '-DA="x  y" -O3 -ccbin=/new/g++'
    assert (once["CXXFLAGS"], once["LDFLAGS"]) == ("-O2  -I/old/ax -I/old/*[x]/sub", "")
    assert (once["CPPFLAGS"], once["CPATH"]) == ("-I/new -I/old -I/new -I/old -g", "/a:/ahead:/b:/end")
    assert not {"CFLAGS", "NVCC_APPEND_FLAGS", "PYTORCH_NVCC", "BROKEN"} & set(once)
    assert once == twice == after_sourcing(start, SETTINGS)
    assert end == start == after_undoing(once)
    assert not (tmp_path / "x").exists()


def test_it_works_in_a_bare_batch_job(shell, tmp_path):
    start, active, end = environments(
        shell, [script(shell, tmp_path), "cudafix_deactivate"], {"PATH": "/bin"}, tmp_path
    )
    assert active["LD_LIBRARY_PATH"] == "/runtime"
    assert active == after_sourcing(start, SETTINGS) and end == start


def test_another_script_undoes_the_first(shell, tmp_path):
    other = (Assign("CUDAARCHS", "80;86", "other"),)
    lines = [script(shell, tmp_path), script(shell, tmp_path, other), "cudafix_deactivate"]
    start, _, second, end = environments(shell, lines, BEFORE, tmp_path)
    assert second == after_sourcing(start, other) and second["CUDA_HOME"] == BEFORE["CUDA_HOME"]
    assert end == start


def test_a_record_from_a_parent_shell_is_undone(shell, tmp_path):
    inherited = after_sourcing(BEFORE, SETTINGS)
    *_, end = environments(shell, [script(shell, tmp_path), "cudafix_deactivate"], inherited, tmp_path)
    assert {name: end.get(name) for name in inherited} == {name: BEFORE.get(name) for name in inherited}


@pytest.mark.parametrize(
    ("edited", "restored"),
    [
        ("/mine:/runtime:/a:/b:/too", "/mine:/stubs:/a:/b:/too"),
        ("/runtime:/a:/mine:/b", "/stubs:/a:/mine:/b"),
        ("/mine", "/mine:/stubs"),
    ],
)
def test_deactivation_keeps_the_users_later_edits(shell, tmp_path, edited, restored):
    edits = (Remove("LD_LIBRARY_PATH", "/stubs", ""), Prepend("LD_LIBRARY_PATH", "/runtime", ""))
    lines = [script(shell, tmp_path, edits), export(shell, "LD_LIBRARY_PATH", edited), "cudafix_deactivate"]
    *_, changed, end = environments(shell, lines, {"PATH": "/bin", "LD_LIBRARY_PATH": "/stubs:/a:/b"}, tmp_path)
    assert end["LD_LIBRARY_PATH"] == restored
    assert end == after_undoing(changed)


@pytest.mark.parametrize("prefix", ["/envs/cuda", "/base"])
def test_deactivation_does_not_bring_back_a_conda_environment_that_was_left(shell, tmp_path, prefix):
    before = {"PATH": "/bin", "CONDA_PREFIX": "/envs/cuda", "CC": "conda-cc", "CUDA_HOME": "/old"}
    before["NVCC_APPEND_FLAGS"] = "-ccbin=/envs/cuda/bin/c++"
    since = [export(shell, "CONDA_PREFIX", prefix), export(shell, "CC", "base-cc")]
    *_, changed, end = environments(shell, [script(shell, tmp_path), *since, "cudafix_deactivate"], before, tmp_path)
    assert (end["CC"], end["CUDA_HOME"]) == ("base-cc", "/old") and end == after_undoing(changed)
    assert ("NVCC_APPEND_FLAGS" in end) is (prefix == "/envs/cuda")


def test_it_warns_of_a_toolkit_that_is_gone(shell, tmp_path):
    done = run_lines(shell, [script(shell, tmp_path, toolkit=hosts.toolkit("12.4"))], {"PATH": "/bin"}, tmp_path)
    assert done.returncode == 0 and "needs /opt/cuda-12.4/bin/nvcc, which is not there" in done.stderr


def test_a_forged_record_is_never_run(shell, tmp_path):
    env = {"PATH": "/usr/bin", "CUDAFIX_ACTIVE": "a};touch${IFS}x;{ $(touch x) `touch x` 9 *"}
    *_, end = environments(shell, [script(shell, tmp_path), "cudafix_deactivate"], env, tmp_path)
    assert "CUDAFIX_ACTIVE" not in end and not (tmp_path / "x").exists()


@pytest.mark.parametrize(("active", "warns"), [("/venv", False), ("/another", True), ("", False)])
def test_it_warns_of_another_active_environment(shell, tmp_path, active, warns):
    line = script(shell, tmp_path, consumers={"torch": "ready"}, python=hosts.python())
    done = run_lines(shell, [line], {"PATH": "/usr/bin", "VIRTUAL_ENV": active}, tmp_path)
    assert done.returncode == 0
    assert ("serves the Python in /venv, but /another is active" in done.stderr) is warns


TEXT = st.text(
    st.sampled_from("'\"\\$!`;#&|*?~(){}[]<>%^=: \t\né世a1") | st.characters(codec="utf-8", min_codepoint=32)
)


@settings(max_examples=8, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(pairs=st.lists(st.tuples(TEXT, TEXT), min_size=8, max_size=8))
def test_any_text_survives_the_quoting(shell, tmp_path, pairs):
    before = {"PATH": "/usr/bin", **{f"V{at}": old for at, (old, _) in enumerate(pairs)}}
    assigned = tuple(Assign(f"V{at}", new, new) for at, (_, new) in enumerate(pairs))
    lines = [script(shell, tmp_path, assigned), "cudafix_deactivate"]
    start, active, end = environments(shell, lines, before, tmp_path)
    assert [active[setting.name] for setting in assigned] == [new for _, new in pairs]
    assert end == start


def documented_line(shell, flags):
    command = f"{sys.executable} -m cudafix emit {flags}"
    return {"sh": f'. "$({command})"', "fish": f'source "$({command})"', "csh": f'source "`{command}`"'}[
        DIALECTS[shell]
    ]


def test_the_documented_line_picks_the_calling_shell(shell, cli):
    line = documented_line(shell, f"--for nvcc --gpu 8.6 --toolkit {real.wheel_root()}")
    _, active = environments(shell, [line], {**cli.env, "SHELL": "/bin/false"}, cli.folder)
    assert os.path.realpath(active["CUDACXX"]) == str(real.wheel_root() / "bin/nvcc")


def test_a_failed_emit_makes_the_sourcing_fail_cleanly(shell, cli):
    status = "$?" if DIALECTS[shell] == "sh" else "$status"
    done = run_lines(shell, [documented_line(shell, "--gpu nonsense"), f"echo status={status}"], cli.env, cli.folder)
    assert done.stdout == "status=1\n" and "--gpu 'nonsense'" in done.stderr
