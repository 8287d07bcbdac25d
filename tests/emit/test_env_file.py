"""`emit --format env`."""

from pathlib import Path

import pytest

from cudafix import CudafixError, write_env_file
from cudafix.model.environment import Assign
from cudafix.model.plan import Plan, Target

from support import real


def test_the_lines_are_the_scripts_values_and_nothing_else(cli):
    user = cli.with_env(CUDA_HOME="/gone", TOKEN="secret")
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root(), "--driver", "580", "--gpu", "A100,H100")
    done = user("emit", "--format", "env", *flags)
    values = dict(line.split("=", 1) for line in Path(done.stdout.strip()).read_text().splitlines())
    sourced = user.sourced(*flags).env
    changed = {name: value for name, value in sourced.items() if value != user.env.get(name)}
    assert values == {name: value for name, value in changed.items() if not name.startswith(("CUDAFIX_", "PWD"))}
    assert "needs --shell sh for TORCH_CUDA_ARCH_LIST, CUDAARCHS" in done.stderr
    assert "release 13.0" in cli.with_env(**values).execute("nvcc", "--version").stdout


def test_an_unset_variable_is_emptied_and_a_line_break_is_refused(tmp_path):
    def lines(*settings):
        plan = Plan({"nvcc": "ready"}, Target(), settings=settings)
        return Path(write_env_file(plan, env={"CUDAFIX_HOME": str(tmp_path / "home"), "SET": "1"})).read_text()

    assert lines(Assign("SET", None, ""), Assign("ABSENT", None, "")) == "SET=\n"
    with pytest.raises(CudafixError, match="line break"):
        lines(Assign("A", "b\nLD_PRELOAD=c", ""))
