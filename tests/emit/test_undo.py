"""Undo beside real venvs and modules: whatever the order, the result is what they alone would have left."""

import itertools
import random
import venv

import pytest

from cudafix.emit import emit
from cudafix.model.environment import (
    Assign,
    HostCompilerFlag,
    Insert,
    Prepend,
    Remove,
    after_sourcing,
    after_undoing,
)
from cudafix.model.plan import Plan, Target
from cudafix.system.undo_record import following_modules

from support import modules, real
from support.shells import DIALECTS, EVERY_SHELL, environments, export, source

SETTINGS = (
    Assign("CUDA_HOME", "/site", ""),
    Assign("CC", "/new/gcc", ""),
    Assign("CXX", "/new/g++", ""),
    Assign("PYTORCH_NVCC", None, ""),
    Prepend("PATH", "/moved", ""),
    Prepend("PATH", "/site/bin", ""),
    Prepend("PATH", "/view/bin", ""),
    Remove("LD_LIBRARY_PATH", "/site/stubs", "", "/filtered"),
    Remove("LD_LIBRARY_PATH", "/own/stubs", ""),
    Prepend("LD_LIBRARY_PATH", "/runtime", ""),
)
NAMES = sorted({setting.name for setting in SETTINGS})
BEFORE = {"PATH": "/usr/bin:/moved:/bin", "LD_LIBRARY_PATH": "/a:/own/stubs:/b", "CC": "my-cc"}
SITE_MODULE = (
    *("prepend-path PATH /site/bin", "prepend-path LD_LIBRARY_PATH /site/stubs", "append-path PATH /late"),
    *("setenv CUDA_HOME /site", "setenv PYTORCH_NVCC /site/bin/nvcc", "setenv CXX site-c++", "pushenv CC site-cc"),
)


def script(shell, folder, settings=SETTINGS):
    return source(shell, emit(Plan({"nvcc": "ready"}, Target(), settings=settings), str(folder), DIALECTS[shell]))


def values(env):
    return {name: env.get(name) for name in NAMES}


def assert_leaves_no_trace(shell, folder, enter, leave, before):
    """For every order of the two pairs: once the script is undone, all is as if it had never been sourced."""
    line, undo = script(shell, folder), "cudafix_deactivate"
    start, entered, left = environments(shell, [enter, leave], before, folder)
    for steps in itertools.permutations([line, undo, enter, leave]):
        if steps.index(undo) < steps.index(line) or steps.index(leave) < steps.index(enter):
            continue
        seen = environments(shell, steps, before, folder)
        for done in range(steps.index(undo) + 1, 5):
            expected = left if leave in steps[:done] else entered if enter in steps[:done] else start
            assert values(seen[done]) == values(expected), steps[:done]
        assert values(after_undoing(following_modules(seen[steps.index(undo)]))) == values(seen[steps.index(undo) + 1])


@pytest.mark.parametrize("shell", EVERY_SHELL)
def test_a_venv_in_any_order(shell, tmp_path):
    venv.create(tmp_path / "env")
    suffix = {"sh": "", "fish": ".fish", "csh": ".csh"}[DIALECTS[shell]]
    enter = source(shell, tmp_path / f"env/bin/activate{suffix}")
    if shell == "tcsh":
        enter = f"set prompt = '>'; {enter}"
    before = BEFORE | {"VIRTUAL_ENV_DISABLE_PROMPT": "1"}
    assert_leaves_no_trace(shell, tmp_path, enter, "deactivate", before)
    *_, left = environments(shell, [enter, script(shell, tmp_path), "deactivate"], before, tmp_path)
    assert left["PATH"].startswith("/view/bin:") and str(tmp_path) not in left["PATH"]


@pytest.mark.full
@pytest.mark.parametrize("system", modules.SYSTEMS)
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh"])
def test_a_module_in_any_order(shell, system, tmp_path, cli):
    modules.write(tmp_path / "modules", "cuda/site", *SITE_MODULE)
    before = modules.user_of(cli, system, tmp_path / "modules").env | BEFORE
    dialect = "sh" if DIALECTS[shell] == "sh" else shell
    enter, leave = (
        f"{modules.command(system)} {dialect} {action} cuda/site > step; {source(shell, './step')}"
        for action in ("load", "unload")
    )
    assert_leaves_no_trace(shell, tmp_path, enter, leave, before)


@pytest.mark.parametrize("shell", EVERY_SHELL)
def test_flags_added_since_stay_and_conda_s_backup_forgets_our_value(shell, tmp_path):
    settings = (HostCompilerFlag("NVCC_PREPEND_FLAGS", "", "-ccbin=/new/g++"), Assign("CC", "/new/gcc", ""))
    since = {"NVCC_PREPEND_FLAGS": "-O2 -ccbin=/new/g++ -g", "CONDA_BACKUP_CC": "/new/gcc", "CC": "conda-cc"}
    steps = [script(shell, tmp_path, settings), *(export(shell, *pair) for pair in since.items()), "cudafix_deactivate"]
    *_, changed, end = environments(shell, steps, BEFORE | {"NVCC_PREPEND_FLAGS": "-ccbin g++ -O2"}, tmp_path)
    assert [end[name] for name in since] == ["-ccbin g++ -O2 -g", "my-cc", "conda-cc"]
    assert after_undoing(changed)["NVCC_PREPEND_FLAGS"] == end["NVCC_PREPEND_FLAGS"]


@pytest.mark.parametrize("shell", [shell for shell in EVERY_SHELL if DIALECTS[shell.values[0]] == "sh"])
def test_the_shell_and_the_model_agree_on_any_later_edit(shell, tmp_path):
    chance, entries = random.Random(1), ["/a", "/b", "/c", "/d e", "/*", "/f", ""]
    env, names = {"PATH": real.program("env").removesuffix("/env")}, [f"P{at}" for at in range(150)]
    settings = []
    for name in names:
        env[name] = ":".join(chance.choices(entries, k=chance.randrange(6)))
        settings += (
            chance.choice([Prepend, Insert, Remove])(name, entry, "") for entry in chance.sample(entries[:-1], 2)
        )
    env = after_sourcing(env, settings)
    env |= {name: ":".join(chance.choices(entries, k=chance.randrange(6))) for name in names}
    start, undone = environments(shell, [script(shell, tmp_path, ())], env, tmp_path)
    assert undone == after_undoing(start)
