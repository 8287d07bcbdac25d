"""Each modulefile in its real module system, against the script."""

from pathlib import Path

import pytest

from cudafix.emit.modulefiles import emit_modulefile
from cudafix.model.environment import Assign, DropFlag, HostCompilerFlag, Insert, Prepend, Remove, after_sourcing
from cudafix.model.plan import Plan, Target

from support import modules, real
from support.cli import statuses
from support.modules import module

READERS = pytest.mark.parametrize(
    ("language", "system"), [("lmod", "lmod"), ("tcl", "lmod"), ("tcl", "environment-modules")]
)
TARGET = ("--driver", "535", "--gpu", "7.0")


def values(env, names):
    return {name: env.get(name) or None for name in names}


def load_and_unload(cli, system, path):
    path = Path(path)
    user = modules.user_of(cli, system, path.parents[1])
    name = f"cudafix/{path.name.removesuffix('.lua')}"
    loaded = module(user, "load", name)
    assert loaded.env["LOADEDMODULES"] == name
    return loaded, module(loaded, "unload", name)


@pytest.mark.full
@READERS
def test_it_gives_the_scripts_values_and_takes_them_back(cli, language, system):
    user = cli.with_env(CC="cc", CUDA_HOME="/gone", NVCC_PREPEND_FLAGS="-O2 -ccbin g++")
    flags = ("--search", real.fixture("conda-12.4"), *TARGET)
    wanted = user.json("plan", *flags)["env"]
    emitted = user("emit", "--format", language, *flags)
    assert "module load cudafix/12.4-" in emitted.stderr
    loaded, unloaded = load_and_unload(user, system, emitted.stdout.strip())
    assert values(loaded.env, wanted) == wanted == values(user.sourced(*flags).env, wanted)
    assert values(unloaded.env, wanted) == values(user.env, wanted)
    assert statuses(loaded.json("verify", "--current", *TARGET)) == {"nvcc": "built"}


@pytest.mark.full
@READERS
def test_text_stays_text(cli, tmp_path, language, system):
    odd = "a b'c\"$HOME [exec touch ran] ]] {x \\ `touch ran`"
    # Lmod's reader of Tcl garbles whatever is not ASCII.
    odd += "" if (language, system) == ("tcl", "lmod") else " é"
    settings = (
        Assign("CUDA_HOME", odd, "why\nerror('ran') \\"),
        Prepend("CPATH", "/a b/$x/[y]", "why"),
        Remove("LD_LIBRARY_PATH", "/stubs", "why", "/filtered"),
        HostCompilerFlag("NVCC_APPEND_FLAGS", "why"),
        HostCompilerFlag("NVCC_PREPEND_FLAGS", "why"),
        HostCompilerFlag("CUDAFLAGS", "why"),
    )
    path = emit_modulefile(Plan({"nvcc": "ready"}, Target(), settings=settings), str(tmp_path), language)
    user = cli.with_env(LD_LIBRARY_PATH="/keep:/stubs", NVCC_APPEND_FLAGS='--compiler-bindir="/a b/g++" -g')
    # What is left of both spellings when the variable after them is unset.
    user = user.with_env(CUDAFLAGS="-ccbin= -O3 -ccbin")
    loaded, unloaded = load_and_unload(user, system, path)
    names = [setting.name for setting in settings]
    assert values(loaded.env, names) == values(after_sourcing(user.env, settings), names)
    assert values(unloaded.env, names) == values(user.env, names)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "yaml"], "no such format"),
        (["--format", "lmod", "--shell", "fish"], "--shell does not apply"),
        (["--format", "lmod", "-o", "cuda/13"], "ends in .lua"),
    ],
)
def test_a_wrong_format_is_refused(cli, flags, message):
    assert message in cli("emit", "--search", real.fixture("wheels"), *flags, status=2).stderr
    assert not (cli.folder / "cuda").exists()


@pytest.mark.full
def test_lmod_gives_back_a_variable_that_the_module_unset(cli, tmp_path):
    plan = Plan({"nvcc": "ready"}, Target(), settings=(Assign("PYTORCH_NVCC", None, "why"),))
    path = emit_modulefile(plan, str(tmp_path / "state"), "lmod")
    loaded, unloaded = load_and_unload(cli.with_env(PYTORCH_NVCC="/mine"), "lmod", path)
    assert (loaded.env.get("PYTORCH_NVCC"), unloaded.env["PYTORCH_NVCC"]) == (None, "/mine")


@pytest.mark.full
@READERS
def test_it_keeps_the_order_of_a_search_path_and_unloading_keeps_later_edits(cli, tmp_path, language, system):
    settings = (
        Remove("LD_LIBRARY_PATH", "/shadow", "why", "/filtered"),
        Prepend("PATH", "/new", "why"),
        Remove("CPATH", "/only", "why"),
        Prepend("LD_LIBRARY_PATH", "/runtime", "why"),
        Prepend("PATH", "/moved", "why"),
        DropFlag("CXXFLAGS", "-I/old-1.0", "why"),
        DropFlag("CXXFLAGS", "-L /old", "why", "-L /a&b%1 -L /old"),
        Insert("LD_LIBRARY_PATH", "/ahead", "why", "/b"),
        Insert("LD_LIBRARY_PATH", "/never", "why", "/absent"),
        Insert("LIBRARY_PATH", "/end", "why"),
    )
    names = [setting.name for setting in settings]
    path = emit_modulefile(Plan({"nvcc": "ready"}, Target(), settings=settings), str(tmp_path), language)
    user = cli.with_env(LD_LIBRARY_PATH="/a:/shadow:/b", PATH="/usr/bin:/moved:/bin", CPATH="/only")
    user = user.with_env(CXXFLAGS="-I/old-1.0 -O2 -L /old -I/old-1x0")
    loaded, unloaded = load_and_unload(user, system, path)
    assert loaded.env["LD_LIBRARY_PATH"] == "/runtime:/a:/filtered:/ahead:/b"
    assert values(loaded.env, names) == values(after_sourcing(user.env, settings), names)
    assert values(unloaded.env, names) == values(user.env, names)

    edited = loaded.with_path_first("/mine").with_path_first("/mine", "LD_LIBRARY_PATH")
    end = module(edited, "unload", loaded.env["LOADEDMODULES"]).env
    assert (end["PATH"], end["LD_LIBRARY_PATH"]) == ("/mine:/moved:/usr/bin:/bin", "/mine:/a:/filtered:/b")
    assert [name for name in end if name.startswith(("CUDAFIX_MODULE", "__LMOD_STACK_PATH"))] == []
