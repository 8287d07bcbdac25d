"""Choose what to install, and have pixi install the best that the channel has."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from cudafix.api.lacking_versions import refuse_lacking_versions
from cudafix.api.pixi_wishes import Wishes
from cudafix.api.plan import Environment, Planned
from cudafix.data import fact
from cudafix.data.tables import tables_for
from cudafix.install.pixi.failures import NoSpaceError, UnsolvableError
from cudafix.install.pixi.manifest import Manifest
from cudafix.install.pixi.program import Pixi, cache_folder, find_pixi, own_pixi
from cudafix.install.pixi.saved_channel import save_channel
from cudafix.install.pixi.workspace import Workspace
from cudafix.install.space import has_scheduler, looks_node_local, out_of_inodes
from cudafix.model.digests import fingerprint
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.recipe import COMPAT_PACKAGE, Recipe
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.model.versions import release
from cudafix.resolve.consumer import NOT_IN_A_FLAG
from cudafix.resolve.installable.frameworks import unfit_build
from cudafix.resolve.installable.recipes import recipes
from cudafix.resolve.script.folders import unusable_character
from cudafix.state.home import WORKSPACES
from cudafix.state.prefixes import Installed, all_installed, installed_in
from cudafix.system.files import is_program, is_short_of_inodes


@record
class Provided:
    recipe: Recipe
    folder: str
    manifest: Manifest
    prefix: str | None = None
    """None until it is installed."""
    pixi: str = "pixi"
    """The command that enters it without cudafix."""
    manifest_name: str = "pixi.toml"


def preview(planned: Planned, wishes: Wishes, env: Environment, reporter: Reporter) -> Provided | None:
    """What would be tried first. It changes no file, and asks the channel only about versions that the user named."""
    candidates = _candidates(planned, wishes, env, reporter)
    if not candidates:
        return None
    recipe = candidates[0]
    workspace = _workspace(planned, wishes, recipe)
    manifest = workspace.manifest_for(recipe, wishes.channels)
    if not workspace.is_locked_for(manifest):
        refuse_lacking_versions(planned, wishes.frameworks, manifest.channels, recipe, env, reporter)
    return Provided(recipe, workspace.folder, manifest, manifest_name=workspace.manifest_name)


def provide(
    planned: Planned, wishes: Wishes, env: Environment, reporter: Reporter, *, install: bool
) -> Iterator[Provided]:
    """Each recipe that the channel can supply, best first, locked and installed only when it is asked for."""
    candidates = _candidates(planned, wishes, env, reporter)
    if not candidates:
        return
    folder = wishes.folder or os.path.join(planned.request.home, WORKSPACES)
    is_on_cluster = planned.request.slurm or has_scheduler(env)
    if is_on_cluster and looks_node_local(folder, env) and not wishes.saved_channel:
        reporter.warn(f"{folder} looks local to this node; for other nodes to see it, give --dir a shared folder")
    if wishes.saved_channel and not (planned.plan.target.driver and planned.plan.target.gpus):
        reporter.warn("what is saved may not run on the other machine; name it with --driver and --gpu, or --host")
    supplier = _Supplier(planned, wishes, env, reporter, install)
    lacking_cudas: set[str | None] = set()
    lacking_compats: set[str | None] = set()
    refusals: list[tuple[Recipe, UnsolvableError]] = []
    for recipe in candidates:
        if recipe.cuda in lacking_cudas or recipe.compat in lacking_compats:
            continue
        try:
            provided, was_there = supplier.supply(recipe)
        except UnsolvableError as error:
            reporter.say("  the channel cannot supply that")
            refusals.append((recipe, error))
            if COMPAT_PACKAGE in error.absent:
                lacking_compats.add(recipe.compat)
            elif error.lacks != "compiler":
                lacking_cudas.add(recipe.cuda)
            continue
        yield provided
        if was_there and wishes.folder:
            # Scripts and jobs may rely on it, so another recipe is not tried over it on a guess.
            return
    if not supplier.has_supplied:
        refuse_lacking_versions(planned, wishes.frameworks, wishes.channels, candidates[0], env, reporter)
        raise BlockedError(f"the channel has nothing that fits ({len(refusals)} tried)", _most_telling(refusals))


@dataclass
class _Supplier:
    planned: Planned
    wishes: Wishes
    env: Environment
    reporter: Reporter
    install: bool
    pixi: Pixi | None = None
    has_supplied: bool = False

    def supply(self, recipe: Recipe) -> tuple[Provided, bool]:
        """The recipe, less the optional packages that the channel lacks, and whether it was installed already."""
        workspace = _workspace(self.planned, self.wishes, recipe)
        try:
            with workspace.turn(self.reporter.say) as log, workspace.restored_on_failure():
                manifest = workspace.manifest_for(recipe, self.wishes.channels)
                found = None if self.wishes.saved_channel else workspace.up_to_date(manifest)
                installed = found or self._make(workspace, manifest, recipe, log)
        except UnsolvableError as error:
            if not (absent := set(error.absent) & set(recipe.optional)):
                raise
            self.reporter.say(f"  the channel has no {', '.join(sorted(absent))} for it, which it can do without")
            return self.supply(recipe.without(absent))
        except NoSpaceError as error:
            folders = (cache_folder(workspace.home, self.env), workspace.folder, workspace.home)
            raise next(map(out_of_inodes, filter(is_short_of_inodes, folders)), error) from None
        recipe = recipe.without(manifest.lacks)
        if found:
            self.reporter.say(f"{recipe.label}: already installed in {found.prefix}")
        if manifest.lacks:
            self.reporter.note(f"it is used as it is, without {', '.join(manifest.lacks)}; a new --dir starts afresh")
        if recipe.compat:
            self.reporter.warn(
                "a manifest cannot tell one driver from another: only the script has forward compatibility"
            )
        self.has_supplied = True
        command = own if is_program(own := own_pixi(workspace.home)) else "pixi"
        prefix = installed.prefix if installed else None
        return Provided(recipe, workspace.folder, manifest, prefix, command, workspace.manifest_name), bool(found)

    def _make(self, workspace: Workspace, manifest: Manifest, recipe: Recipe, log: IO[bytes]) -> Installed | None:
        """Lock the manifest, and then save or install its packages, as asked."""
        say = self.reporter.say
        pixi = self.pixi = self.pixi or find_pixi(workspace.home, self.env, manifest.channels, say)
        if self.install and not self.has_supplied and workspace.would_replace(manifest):
            self.reporter.warn(f"this changes {workspace.folder} in place, under the scripts that use it")
        say(f"Solving for {recipe.label}")
        packages = workspace.lock(pixi, manifest, recipe.platform, log, self.reporter)
        if unfit := unfit_build(recipe, packages, tables_for(self.planned.request.settings)):
            raise UnsolvableError(unfit, lacks="build")
        if self.wishes.saved_channel:
            save_channel(self.wishes.saved_channel, recipe, packages, manifest.channels, self.env, self.reporter)
        return workspace.install(pixi, manifest, recipe, packages, log, self.reporter) if self.install else None


def _most_telling(refusals: Sequence[tuple[Recipe, UnsolvableError]]) -> str:
    """The refusal that says the most: an unfit build first, and an absent CUDA release last."""
    recipe, error = min(refusals, key=lambda pair: (pair[1].lacks != "build", pair[1].lacks == "cuda"))
    return f"{recipe.label}: {error.message}"


def _candidates(planned: Planned, wishes: Wishes, env: Environment, reporter: Reporter) -> list[Recipe]:
    """The recipes to try, with what is proven or already locked first, so that a second run needs no network."""
    found = recipes(
        planned.host, planned.request, wishes.frameworks, names_channels=bool(wishes.channels), joins=wishes.joins
    )
    if wishes.saved_channel:
        # The other machine may have no toolkit or compiler of its own.
        found = [recipe for recipe in found if recipe.cuda and recipe.gcc] or found
    if not found:
        refuse_lacking_versions(planned, wishes.frameworks, wishes.channels, None, env, reporter)
    if not any(recipe.cuda for recipe in found):
        reporter.say(_why_no_toolkit(planned))
    if wishes.saved_channel and not found:
        raise BlockedError("there is nothing to save for this target", "See: cudafix plan")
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
    """Where a recipe goes: --dir, else an installed environment of ours that serves it, else a new folder.

    That is named by its manifest, so that no later run changes what a job uses.
    """
    home, folder = planned.request.home, wishes.folder
    if folder is None:
        ours = os.path.join(os.path.realpath(home), WORKSPACES)
        for installed in all_installed(home).values():
            workspace = Workspace(home, installed.folder)
            if os.path.dirname(installed.folder) == ours and workspace.serving(recipe, wishes.channels):
                return workspace
        kind = "-".join(recipe.frameworks) or (f"cuda-{recipe.cuda}" if recipe.cuda else "compiler")
        wanted = (recipe.requirements, recipe.variables, recipe.glibc, wishes.channels)
        name = f"{kind}-{fingerprint(*wanted, length=12)}"
        folder = os.path.join(ours, name)
    if character := unusable_character(folder, NOT_IN_A_FLAG):
        hint = "Give --dir a folder with a plain name."
        raise InputError(f"{folder} has {character!r} in its path, which conda's compilers cannot take", hint)
    return Workspace(home, folder)
