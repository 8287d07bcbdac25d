"""Each torch, toolkit and set of architectures builds in a folder of its own, in the cache of whoever runs it."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from cudafix.emit.modulefiles import emit_modulefile
from cudafix.emit.shells import SHELLS
from cudafix.model.environment import CacheFolder, after_sourcing
from cudafix.model.plan import Plan, Target
from cudafix.probe.python.locks import stale_locks

from support import hosts, modules, shells
from support.modules import module

NAME = "TORCH_EXTENSIONS_DIR"
PLAN = Plan({"nvcc": "ready"}, Target(), settings=(CacheFolder(NAME, "cudafix/a+b", "why"),))
USERS = [
    ({}, "HOME/.cache/cudafix/a+b"),
    ({"XDG_CACHE_HOME": "/my cache"}, "/my cache/cudafix/a+b"),
    ({"XDG_CACHE_HOME": "relative"}, "HOME/.cache/cudafix/a+b"),
    ({NAME: "/mine"}, "/mine"),
]


def plan_for(gpu="9.0", toolkit="12.4", torch="2.5.1", **python):
    served = hosts.python(hosts.torch(torch), **python)
    return hosts.plan(hosts.host([hosts.toolkit(toolkit)], env={"HOME": "/h"}, python=served), gpus=[gpu])


def test_whatever_changes_a_build_changes_its_folder():
    plans = [plan_for(), plan_for(gpu="8.0"), plan_for(toolkit="12.8"), plan_for(torch="2.6.0")]
    folders = {plan.env[NAME] for plan in plans}
    assert len(folders) == 4 and all(folder.startswith("/h/.cache/cudafix/") for folder in folders)
    assert "FLASHINFER_WORKSPACE_BASE" not in plans[0].env
    assert plan_for(jit_packages=("flashinfer",)).env["FLASHINFER_WORKSPACE_BASE"].startswith("/h/.cache/cudafix/")


@pytest.mark.parametrize("shell", shells.EVERY_SHELL)
@pytest.mark.parametrize(("env", "folder"), USERS)
def test_the_folder_is_chosen_when_the_script_is_sourced(shell, env, folder, tmp_path):
    (tmp_path / "script").write_text(SHELLS[shells.DIALECTS[shell]].script(PLAN))
    steps = [shells.source(shell, tmp_path / "script"), "cudafix_deactivate"]
    before, sourced, undone = shells.environments(shell, steps, {"PATH": "/usr/bin:/bin", **env}, tmp_path)
    assert sourced[NAME] == folder.replace("HOME", str(tmp_path))
    assert (sourced, undone) == (after_sourcing(before, PLAN.settings), before)


@pytest.mark.full
@pytest.mark.parametrize(("language", "system"), [("lmod", "lmod"), ("tcl", "lmod"), ("tcl", "environment-modules")])
def test_an_admins_modulefile_serves_each_user_from_their_own_cache(cli, tmp_path, language, system):
    path = Path(emit_modulefile(PLAN, str(tmp_path / "admin"), language))
    name = f"cudafix/{path.name.removesuffix('.lua')}"
    for env, folder in USERS:
        loaded = module(modules.user_of(cli.with_env(**env), system, path.parents[1]), "load", name)
        assert loaded.env[NAME] == folder.replace("HOME", str(tmp_path))
        assert module(loaded, "unload", name).env.get(NAME) == env.get(NAME)


@pytest.mark.parametrize("where", ["default", "ours", "own"])
def test_a_lock_is_named_once_its_build_has_fallen_silent(tmp_path, where):
    torch = hosts.torch(waits_on_lock_file=True)
    env = {"HOME": str(tmp_path), **({NAME: str(tmp_path / "own[1]")} if where == "own" else {})}
    ours = after_sourcing(env, plan_for().settings)[NAME]
    lock = Path(tmp_path / ".cache/torch_extensions/py311_cu124" if where == "default" else ours, "myext/lock")
    lock.parent.mkdir(parents=True)
    lock.touch()
    assert stale_locks(torch, "3.11.7", env) == ()
    os.utime(lock, (time.time() - 7200,) * 2)
    assert stale_locks(torch, "3.11.7", env) == (str(lock),)
    assert stale_locks(replace(torch, waits_on_lock_file=False), "3.11.7", env) == ()
    [finding] = [finding for finding in plan_for(stale_locks=(str(lock),)).findings if finding.id == "stale-build-lock"]
    assert finding.action.argv == ("rm", str(lock))
