"""--help tells of every command and flag in full at 80 columns, and its examples are real."""

import re
import shlex
import sys

import pytest
import typer

from cudafix.cli import _app, _run
from cudafix.cli.help import EXAMPLES

ROOT = typer.main.get_command(_app([]))


@pytest.fixture
def help_of(capsys, monkeypatch):
    def text(*command):
        monkeypatch.setenv("COLUMNS", "80")
        assert _run([*command, "--help"]) == 0
        shown = capsys.readouterr().out
        assert max(map(len, shown.splitlines())) <= 80 and "None" not in shown
        return " ".join(shown.split())

    return text


def test_every_command_is_listed_with_its_whole_summary(help_of):
    shown = help_of()
    assert [name for name, one in ROOT.commands.items() if f"{name} {' '.join(one.help.split())}" not in shown] == []


@pytest.mark.parametrize("name", ROOT.commands)
def test_a_command_tells_of_each_flag_and_has_examples_that_parse(help_of, name):
    shown, command = help_of(name), ROOT.commands[name]
    assert all(parameter.help and parameter.help in shown for parameter in command.params) and EXAMPLES[name]
    for example in EXAMPLES[name].values():
        called, *words = shlex.split(re.search(r"cudafix ([^>)]*)", example)[1])
        assert called == name and example in shown
        command.make_context(name, words)


def test_plan_and_emit_load_neither_the_help_nor_rich(cli):
    code = "import sys; from cudafix.cli import _run; _run(['plan']), _run(['emit']); print(*sys.modules)"
    loaded = cli.execute(sys.executable, "-c", code).stdout.splitlines()[-1].split()
    assert "cudafix.cli.emit" in loaded and not {"rich", "cudafix.cli.help"} & set(loaded)
