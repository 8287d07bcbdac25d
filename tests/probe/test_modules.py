"""Toolkits and compilers behind real Lmod and Environment Modules."""

import json
from pathlib import Path

import pytest

from support import modules, real
from support.cli import statuses
from support.modules import gives, module, write

pytestmark = [pytest.mark.full, pytest.mark.parametrize("system", modules.SYSTEMS)]
OLD_DRIVER = ("--driver", "535", "--gpu", "7.0")
READING = "Reading the modules"


def found(user):
    """The chain of modules of each toolkit that has one, by its release."""
    toolkits = json.loads(user("probe").stdout)["toolkits"]
    return {one["version"][:4]: one["modules"] for one in toolkits if one["modules"]}


def test_a_toolkit_below_a_compiler_builds_where_module_is_undefined(cli, tmp_path, system):
    user = modules.user_of(cli, system, modules.hierarchy(tmp_path, real.fixture("conda-12.4")))
    flags = (*OLD_DRIVER, "--gcc", tmp_path / "apps/gcc")
    assert "from module load gcc/site cuda/site" in user("plan", *flags).stdout
    plan = user.json("plan", *flags)
    assert plan["toolkit"]["root"].startswith(str(real.fixture("conda-12.4")))
    assert plan["compiler"]["modules"] == ["gcc/site"]

    job = cli.after(user.emit(*flags))
    assert job.env["CC"] == str(tmp_path / "apps/gcc/bin/gcc")
    reachable = {path.name for folder in job.env["LD_LIBRARY_PATH"].split(":") for path in Path(folder).iterdir()}
    assert "libsite.so" in reachable and "libunrelated.so" not in reachable
    assert "stubs" not in job.env["LD_LIBRARY_PATH"]
    assert statuses(job.json("verify", "--current", *OLD_DRIVER)) == {"nvcc": "built"}
    assert (tmp_path / "apps/assembled").exists()


def test_loaded_modules_give_the_same_needs_as_unloaded_ones(cli, tmp_path, system):
    user = modules.user_of(cli, system, modules.hierarchy(tmp_path, real.fixture("conda-12.4")))
    loaded = module(module(user, "load", "gcc/site"), "load", "cuda/site")
    compilers = json.loads(loaded("probe").stdout)["compilers"]
    [compiler] = [one for one in compilers if one["cxx"] == str(tmp_path / "apps/gcc/bin/g++")]
    assert compiler["needed_programs"] == [str(tmp_path / "apps/binutils/bin/as")]
    assert compiler["needed_libraries"] == [str(tmp_path / "apps/zstd/lib/libsite.so")]
    assert found(loaded) == {"12.4": ["gcc/site", "cuda/site"]}


def test_names_only_nominate(cli, tmp_path, system):
    tree = tmp_path / "modules"
    write(tree, "CUDA/11", gives(real.fixture("conda-12.8")))
    write(tree, "devel/cuda/only-a-variable", f"setenv EBROOTCUDA {real.fixture('conda-12.2')}")
    write(tree, "cuda/empty", gives(tmp_path))
    write(tree, "cuda/broken", "error {the licence server is down}")
    write(tree, "cuda/.hidden", gives(real.fixture("conda-12.0")))
    write(tree, "cuda/retired", gives(real.fixture("conda-12.9")))
    write(tree, ".modulerc", "hide-version cuda/retired" if system == "lmod" else "module-hide cuda/retired")
    for name in ("openmpi/gcc/4", "torch/2-CUDA-12.1"):
        write(tree, name, f"exec touch {tmp_path}/loaded-needlessly")
    user = modules.user_of(cli, system, tree)
    assert found(user) == {"12.8": ["CUDA/11"], "12.2": ["devel/cuda/only-a-variable"]}
    assert not (tmp_path / "loaded-needlessly").exists()
    [rejected] = [one for one in user.json("plan")["rejections"] if one["part"] == "module"]
    assert rejected["candidate"] == "cuda/broken" and "the licence server is down" in rejected["reason"]


def test_a_prerequisite_and_a_stage_are_followed(cli, tmp_path, system):
    core, stage = tmp_path / "core", tmp_path / "stage"
    write(core, "2025", f"prepend-path MODULEPATH {stage}")
    write(core, "gcc/13", gives(real.fixture("gcc-13")))
    write(core, "cuda/12.4", "prereq gcc/13", gives(real.fixture("conda-12.4")))
    write(stage, "cuda/12.8", gives(real.fixture("conda-12.8")))
    user = modules.user_of(cli, system, core)
    assert {release: chain[-1] for release, chain in found(user).items()} == {"12.4": "cuda/12.4", "12.8": "cuda/12.8"}
    assert found(user)["12.8"] == found(module(user, "load", "2025"))["12.8"] == ["2025", "cuda/12.8"]


def test_the_cache_holds_until_a_modulefile_changes(cli, tmp_path, system):
    tree = tmp_path / "modules"
    write(tree, "cuda/a", gives(real.fixture("conda-12.4")))
    user = modules.user_of(cli, system, tree)
    first, second = user("probe"), user("probe")
    assert READING in first.stderr and second.stderr == "" and first.stdout == second.stdout
    assert READING in user("probe", "--refresh").stderr

    write(tree, "cuda/a", gives(real.fixture("conda-12.8")))
    assert found(user) == {"12.8": ["cuda/a"]}
    write(tree, "cuda/b", gives(tmp_path / "later"))
    assert found(user) == {"12.8": ["cuda/a"]}
    (tmp_path / "later").symlink_to(real.fixture("conda-12.2"))
    assert found(user) == {"12.8": ["cuda/a"], "12.2": ["cuda/b"]}

    [entry] = (tmp_path / "state/modules").iterdir()
    entry.write_text('{"schema": 1, "stamps": []')
    assert found(user) == {"12.8": ["cuda/a"], "12.2": ["cuda/b"]}
    assert {path.name for path in tmp_path.iterdir()} == {"modules", "state", "later"}


def test_settings_add_names_or_turn_modules_off(cli, tmp_path, system):
    write(tmp_path / "modules", "gpu-stack/1", gives(real.fixture("conda-12.4")))
    settings = tmp_path / "settings.toml"
    user = modules.user_of(cli, system, tmp_path / "modules")
    assert found(user) == {}
    settings.write_text('modules.names = ["gpu-stack"]')
    assert found(user.with_env(CUDAFIX_SETTINGS=settings)) == {"12.4": ["gpu-stack/1"]}
    settings.write_text('modules = {names = ["gpu-stack"], enabled = false}')
    assert found(user.with_env(CUDAFIX_SETTINGS=settings)) == {}


@pytest.mark.parametrize(
    "setting",
    [
        "MODULES_AVAIL_INDEPTH=0",
        "MODULES_VERBOSITY=silent",
        "MODULES_AVAIL_TERSE_OUTPUT=variant:key",
        "LMOD_COLORIZE=force",
    ],
)
def test_how_avail_is_set_to_print_hides_nothing(cli, tmp_path, system, setting):
    write(tmp_path / "modules", "cuda/12.4", gives(real.fixture("conda-12.4")))
    user = modules.user_of(cli, system, tmp_path / "modules").with_env(**dict([setting.split("=")]))
    assert found(user) == {"12.4": ["cuda/12.4"]}
