"""Long work is drawn on a terminal and then erased; a log gets a few plain lines."""

import json
import re
import sys

import pytest

from cudafix.install.building.backend import _follow
from cudafix.model.reporter import Reporter

from support import real
from support.terminal import COLUMNS, Terminal

WORK = """
import os, time
from cudafix.cli.output import agrees, reporter, tell
with tell.live():
    tell("Building")
    with reporter.activity(unit="files") as activity:
        activity.advance(3, 7, "[red]\\x1b[2Jk.cu")
        reporter.warn("careful")
        while not os.path.exists("seen"):
            time.sleep(0.02)
    tell(f"Agreed: {agrees('Go on?')}")
"""
CHECK = ("verify", "--for", "nvcc", "--gpu", "8.0", "--toolkit")


def logged(work):
    lines = []
    with Reporter(lines.append).activity(unit="files") as activity:
        work(activity)
    return lines


@pytest.mark.parametrize("total", [1000, 0], ids=["known", "unknown"])
def test_a_log_is_not_flooded(total):
    lines = logged(lambda activity: [activity.advance(done, total) for done in range(1, 1001)])
    assert 10 <= len(lines) <= 20 and lines[-1].startswith("  1000 of 1000 files" if total else "  ")


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        (["[1/2] nvcc -c /p/a.cu -o a.o", "note", "[2/2] c++ -c b.cpp"], ["1 of 2 files: a.cu", "2 of 2 files: b.cpp"]),
        (["[ 50%] Building CUDA object x.dir/a.cu.o", "gcc -c b.c -o b.o"], ["file 1: a.cu", "file 2: b.c"]),
    ],
)
def test_a_build_s_files_are_counted(output, lines):
    assert [line.strip() for line in logged(lambda activity: [_follow(activity, one) for one in output])] == lines


@pytest.mark.parametrize("no_colour", [None, "1"])
def test_a_row_stays_below_the_lines_makes_way_for_a_question_and_is_erased(cli, no_colour):
    with Terminal(cli.with_env(NO_COLOR=no_colour), sys.executable, "-c", WORK) as terminal:
        terminal.wait_for("3 of 7 files  [red]\\x1b[2Jk.cu")
        (cli.folder / "seen").touch()
        terminal.wait_for("Go on? [y/N]")
        terminal.type("y\n")
        assert terminal.finish() == 0
    assert terminal.screen == ["Building", "cudafix: warning: careful", "Go on? [y/N] y", "Agreed: True"]
    assert (b"\x1b[36m" in terminal.written) != bool(no_colour) and b"\x1b[?25l" not in terminal.written


def test_a_dumb_terminal_gets_plain_lines(cli):
    (cli.folder / "seen").touch()
    with Terminal(cli.with_env(TERM="dumb"), sys.executable, "-c", WORK) as terminal:
        terminal.type("\n")
        assert terminal.finish() == 0
    assert b"\x1b" not in terminal.written and b"  3 of 7 files: " in terminal.written


def test_ctrl_c_in_a_check_leaves_one_error_line_and_pure_json(cli):
    with open(cli.folder / "out", "wb") as out:
        terminal = Terminal(cli, *cli.command, *CHECK, real.wheel_root(), "--json", stdout=out)
    with terminal:
        terminal.wait_for("  nvcc")
        terminal.type("\x03")
        assert terminal.finish() == 130
    assert terminal.screen == ["cudafix: error: interrupted"]
    assert json.loads((cli.folder / "out").read_text())["error"] == "interrupted"


def test_a_plan_fits_the_terminal_but_for_its_paths(cli):
    with Terminal(cli, *cli.command, "plan", "--why", "--replay", real.PROJECT / "tests/cases/numba-ptx.json") as shown:
        assert shown.finish() == 0
    without_paths = [re.sub(r"/\S{30,}", "", line) for line in shown.screen]
    assert max(map(len, without_paths)) <= COLUMNS and shown.screen[-1] == '  source "$(cudafix emit)"'
