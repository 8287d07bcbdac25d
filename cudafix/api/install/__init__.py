"""`cudafix install` as a function: gather and build in a staging folder, prove that, and only then install it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cudafix.api.apply import PixiOptions, wishes_for
from cudafix.api.install.finishing import Confirm, finish
from cudafix.api.install.gathering import Gatherer
from cudafix.api.install.session import Session
from cudafix.api.plan import Environment, or_ours, plan_in_full
from cudafix.inputs.options import Options, as_typed
from cudafix.inputs.values import absolute
from cudafix.inputs.wanted import read_wishlist
from cudafix.install.wheels import transaction
from cudafix.install.wheels.installer import find_installer
from cudafix.model.errors import InputError
from cudafix.model.installation import Installation
from cudafix.model.python import Python
from cudafix.model.reporter import Reporter
from cudafix.resolve.project.way_out import way_out
from cudafix.state.running import spared_by_clean
from cudafix.system.files import make_folder, writing


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    """One field for each of the options that only `cudafix install` has, taking the same text."""

    requirements: Sequence[str] = ()
    editable: Sequence[str] = ()
    no_deps: bool = False
    no_binary: bool = False
    yes: bool = False
    wheel_dir: str | None = None

    def __post_init__(self) -> None:
        as_typed(self)


def install_packages(
    what: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    options: Options | None = None,
    install: InstallOptions | None = None,
    *,
    pixi: PixiOptions | None = None,
    shell: str = "sh",
    env: Environment | None = None,
    say: Callable[[str], None] = lambda line: None,
    confirm: Confirm | None = None,
) -> Installation:
    """What `cudafix install` does. Another package is replaced only with `yes`, or if `confirm` agrees."""
    options, install, reporter = options or Options(), install or InstallOptions(), Reporter(say)
    named = [what] if isinstance(what, str | os.PathLike) else what
    wishlist = read_wishlist([os.fspath(text) for text in named], install.requirements, install.editable)
    wishes = wishes_for(pixi)
    wheel_dir = _wheel_dir(install.wheel_dir)
    if wheel_dir:
        wishlist.look_in(wheel_dir)
    env = or_ours(env)

    folders = (wanted.text for wanted in wishlist.items if wanted.kind == "folder")
    planned = plan_in_full(replace(options, project=options.project or next(folders, None)), env)
    python = _writable(planned.plan.python)
    home = planned.request.home
    with spared_by_clean(home), transaction.turn(home, python.prefix, reporter) as turn:
        installer = find_installer(python, env, turn.scratch, wishlist.index_options)
        options = replace(options, python=python.executable)
        session = Session(options, env, reporter, home, installer, wishlist, wishes, install.no_binary, wheel_dir)
        gatherer = Gatherer(session, planned, with_dependencies=not install.no_deps)
        gatherer.gather(wishlist.items)
        return finish(gatherer, turn, shell, (lambda steps: True) if install.yes else confirm)


def _wheel_dir(text: str | None) -> str | None:
    if text is None:
        return None
    folder = absolute(text)
    if not text.strip() or (os.path.exists(folder) and not os.path.isdir(folder)):
        raise InputError(f"--wheel-dir {text!r} is not a folder")
    with writing(folder):
        make_folder(folder)
    return folder


def _writable(python: Python | None) -> Python:
    """The served Python, or an error with the way out if cudafix must not write to it."""
    if python is None:
        raise InputError("there is no Python to install into", "Activate an environment, or give --python.")
    if python.keeper:
        raise InputError(
            f"nothing is installed into {python.executable}, as {python.keeper.reason}", way_out(python, python.keeper)
        )
    return python
