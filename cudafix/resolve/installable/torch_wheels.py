"""The way out when the installed torch cannot run on the target."""

from __future__ import annotations

from typing import Any

from cudafix.data import fact, load
from cudafix.data.tables import runs_cubins
from cudafix.model.arch import Arch
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.versions import release, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules.python_parts import pip


def torch_replacement(context: Context) -> Fix:
    cuda, command, anew = context.target.cuda, pip_command(context), whole_environment("torch")
    if cuda is None or runs_cubins(cuda, fact("first_on_conda_forge")):
        return command.or_else("    or, in a new environment: ", anew) if command else anew
    by_hand = "install a CUDA 11 build of torch from PyTorch's own index, as its list of earlier versions shows"
    return command or Fix.by_user(by_hand)


def pip_command(context: Context) -> Fix | None:
    """The fix that installs the newest wheel that runs on the target and installs in the served Python."""
    python, torch = context.python, context.torch
    if python is None or context.host.system.machine != "x86_64":
        return None
    build = next((build for build in load("torch_builds")["builds"] if _fits(context, python.version, build)), None)
    if build is None:
        return None
    # To pip, 2.10.0+cpu already is 2.10.
    forced = ["--force-reinstall"] if torch and release(torch.version) == release(build["torch"]) else []
    return pip(context, "install", *forced, f"torch=={build['torch']}.*")


def _fits(context: Context, python: str, build: dict[str, Any]) -> bool:
    target = context.target
    oldest, newest = map(release, build["python"])
    return (
        oldest <= release(python) <= newest
        and (target.cuda is None or runs_cubins(target.cuda, build["cuda"]))
        and (target.glibc is None or version(build["glibc"]) <= version(target.glibc))
        and all(any(Arch(built).cubin_runs_on(sm) for built in build["sms"]) for sm in target.sms)
    )
