"""Tab completion, through the function that bash itself would call."""

import shlex

import pytest

from support import real


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ve", ["verify"]),
        ("plan --part", ["--partition"]),
        ("plan --for torch", ["torch", "torch-ext"]),
        ("emit --format j", ["jupyter"]),
    ],
)
def test_bash_completes_commands_flags_and_values(cli, tmp_path, typed, offered):
    real.write_program(tmp_path / "bin/cudafix", f'exec {shlex.join(cli.command)} "$@"')
    lines = [
        'eval "$(cudafix --show-completion)"',
        f"COMP_WORDS=(cudafix {typed}) COMP_CWORD={len(typed.split())}",
        "function=$(complete -p cudafix); function=${function#*-F }",
        '"${function%% *}" cudafix; echo "${COMPREPLY[@]}"',
    ]
    assert cli.with_path_first(tmp_path / "bin").execute("bash", "-c", "\n".join(lines)).stdout.split() == offered
