"""Choose what to install, and have pixi install the best that the channel has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

from cudafix.api.plan import Environment, Planned
from cudafix.data import fact
from cudafix.data.tables import tables_for
from cudafix.inputs.options import absolute, split_items
from cudafix.install.pixi.failures import UnsolvableError
from cudafix.install.pixi.manifest import Manifest
from cudafix.install.pixi.program import Pixi, find_pixi, own_pixi
from cudafix.install.pixi.workspace import Workspace
from cudafix.install.space import looks_node_local
from cudafix.model.digests import fingerprint
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.recipe import Recipe
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.model.versions import release
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.installable.frameworks import Framework, parse_frameworks, unfit_build
from cudafix.resolve.installable.recipes import recipes
from cudafix.resolve.script.folders import unusable_character
from cudafix.state.home import WORKSPACES
from cudafix.state.prefixes import installed_in
from cudafix.system.files import is_program


@record
class Wishes:
    """The checked values of --dir, --with and --channel."""

    folder: str | None
    frameworks: tuple[Framework, ...]
    channels: tuple[str, ...]


@record
class Provided:
    recipe: Recipe
    folder: str
    manifest: Manifest
    prefix: str | None = None
    """None until it is installed."""
    pixi: str = "pixi"
    """The command that enters it without cudafix."""


def read_wishes(folder: str | None, frameworks: Sequence[str], channels: Sequence[str]) -> Wishes:
    if folder is not None:
        if not folder.strip():
            raise InputError("--dir is empty")
        folder = os.path.realpath(absolute(folder))
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise InputError(f"--dir {folder} is not a folder")
    return Wishes(
        folder, parse_frameworks(split_items(frameworks)), tuple(dict.fromkeys(map(_channel, split_items(channels))))
    )


def _channel(text: str) -> str:
    if re.search(r"://[^/]*@|/t/[^/]+/|\?", text):
        hint = "Store it with pixi auth login, and give the plain address."
        raise InputError("--channel has a password or token in it, which would end up in the manifest", hint)
    if text.startswith((".", "~", "/")):
        return absolute(text)
    if not re.fullmatch(r"[\w.-]+(?:/[\w.-]+)*|\w+://\S+", text):
        raise InputError(f"--channel {text!r} is not a channel's name, address or folder")
    return text


def preview(planned: Planned, wishes: Wishes, reporter: Reporter) -> Provided | None:
    """What would be tried first. It reads files and changes none."""
    for recipe in _candidates(planned, wishes, reporter)[:1]:
        workspace = _workspace(planned, wishes, recipe)
        return Provided(recipe, workspace.folder, workspace.manifest_for(recipe, wishes.channels))
    return None


def provide(
    planned: Planned, wishes: Wishes, env: Environment, reporter: Reporter, *, install: bool
) -> Iterator[Provided]:
    """Each recipe that the channel can supply, best first, locked and installed only when it is asked for."""
    candidates = _candidates(planned, wishes, reporter)
    if candidates and looks_node_local(folder := _workspace(planned, wishes, candidates[0]).folder, env):
        reporter.warn(f"{folder} looks local to this node; for a cluster, give --dir a shared folder")

    @cache
    def program(channels: tuple[str, ...]) -> Pixi:
        return find_pixi(planned.request.home, env, channels, reporter.say)

    lacking: dict[str | None, str] = {}
    refusals: list[tuple[Recipe, UnsolvableError]] = []
    supplied = False
    for recipe in (recipe for recipe in candidates if recipe.cuda not in lacking):
        workspace = _workspace(planned, wishes, recipe)
        try:
            with workspace.turn(reporter.say) as log, workspace.restored_on_failure():
                manifest = workspace.manifest_for(recipe, wishes.channels)
                installed = found = workspace.up_to_date(manifest)
                if installed:
                    reporter.say(f"{recipe.label}: already installed in {installed.prefix}")
                else:
                    pixi = program(manifest.channels)
                    if install and not supplied and workspace.would_replace(manifest):
                        reporter.warn(f"this changes {workspace.folder} in place, under the scripts that use it")
                    reporter.say(f"Solving for {recipe.label}")
                    packages = workspace.lock(pixi, manifest, recipe.platform, log)
                    if unfit := unfit_build(recipe, packages, tables_for(planned.request.settings)):
                        raise UnsolvableError(unfit, lacks="build")
                    installed = (
                        workspace.install(pixi, manifest, recipe, packages, log, reporter.say) if install else None
                    )
        except UnsolvableError as error:
            reporter.say("  the channel cannot supply that")
            refusals.append((recipe, error))
            if error.lacks != "compiler":
                lacking[recipe.cuda] = error.message
            continue
        supplied = True
        command = own if is_program(own := own_pixi(workspace.home)) else "pixi"
        yield Provided(recipe, workspace.folder, manifest, installed.prefix if installed else None, command)
        if found and wishes.folder:
            # Scripts and jobs may rely on it, so another recipe is not tried over it on a guess.
            return
    if refusals and not supplied:
        raise BlockedError(f"the channel has nothing that fits ({len(refusals)} tried)", _most_telling(refusals))


def _most_telling(refusals: Sequence[tuple[Recipe, UnsolvableError]]) -> str:
    """The refusal that says the most: an unfit build first, and an absent CUDA release last."""
    recipe, error = min(refusals, key=lambda pair: (pair[1].lacks != "build", pair[1].lacks == "cuda"))
    return f"{recipe.label}: {error.message}"


def _candidates(planned: Planned, wishes: Wishes, reporter: Reporter) -> list[Recipe]:
    """The recipes to try, with what is proven or already locked first, so that a second run needs no network."""
    found = recipes(planned.host, planned.request, wishes.frameworks)
    if not (found and found[0].cuda):
        reporter.say(_why_no_toolkit(planned))
    proven = {part for one in planned.request.outcomes if one.proven for part in (one.toolkit, one.compiler) if part}

    def rank(recipe: Recipe) -> tuple[bool, bool]:
        workspace = _workspace(planned, wishes, recipe)
        try:
            is_locked = os.path.isdir(workspace.folder) and workspace.is_locked_for(
                workspace.manifest_for(recipe, wishes.channels)
            )
        except InputError:
            # It is reported if this recipe's turn comes.
            is_locked = False
        installed = installed_in(workspace.home, workspace.folder) if is_locked else None
        return not (installed and any(part.startswith(installed.prefix) for part in proven)), not is_locked

    return sorted(found, key=rank)


def _why_no_toolkit(planned: Planned) -> str:
    torch, first = planned.host.python and planned.host.python.torch, fact("first_on_conda_forge")
    pin = planned.request.toolkit or ""
    limits = (planned.plan.target.cuda, torch and torch.cuda, pin[:1].isdigit() and pin)
    if any(isinstance(cuda, str) and release(cuda) < release(first) for cuda in limits):
        return f"No toolkit is installed by pixi: conda-forge has no nvcc before CUDA {first}."
    return "No toolkit is installed by pixi: none from conda-forge would serve this request."


def _workspace(planned: Planned, wishes: Wishes, recipe: Recipe) -> Workspace:
    """Where a recipe goes. The default is named by its manifest, so that no later run changes what a job uses."""
    home, folder = planned.request.home, wishes.folder
    if folder is None:
        kind = "-".join(recipe.frameworks) or (f"cuda-{recipe.cuda}" if recipe.cuda else "compiler")
        wanted = (recipe.requirements, recipe.variables, recipe.glibc, wishes.channels)
        name = f"{kind}-{fingerprint(*wanted, length=12)}"
        folder = os.path.join(os.path.realpath(home), WORKSPACES, name)
    if character := unusable_character(folder, Consumer.forbidden_characters + " \t'"):
        hint = "Give --dir a folder with a plain name."
        raise InputError(f"{folder} has {character!r} in its path, which conda's compilers cannot take", hint)
    return Workspace(home, folder)
