"""Answer a version that the channel lacks with those that it has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudafix.api.plan import Environment, Planned
from cudafix.install.pixi.channels import lacking_versions
from cudafix.install.pixi.manifest import DEFAULT_CHANNEL
from cudafix.model.errors import BlockedError, CudafixError
from cudafix.model.recipe import Recipe, Requirement
from cudafix.model.reporter import Reporter
from cudafix.resolve.installable.frameworks import Framework
from cudafix.resolve.installable.recipe_parts import PLATFORMS
from cudafix.resolve.installable.toolkit_packages import is_on_conda_forge, nvcc_package


def refuse_lacking_versions(
    planned: Planned,
    frameworks: Sequence[Framework],
    channels: Sequence[str],
    first: Recipe | None,
    env: Environment,
    reporter: Reporter,
) -> None:
    """Raise if the channel lacks a version that the user named. `first` is the best recipe, if there is one."""
    platform = PLATFORMS[planned.host.system.machine]
    asked = dict(_asked(planned, frameworks, first, platform, has_channels=bool(channels)))
    try:
        lacking = lacking_versions(asked, channels or [DEFAULT_CHANNEL], platform, env) if asked else {}
    except CudafixError as error:
        reporter.note(f"the channel's versions are unknown: {error.message}")
        return
    for wanted, versions in lacking.items():
        numbers = max(wanted.version.removesuffix(".*").count(".") + 1, 1 if wanted.name.startswith("gxx") else 2)
        known = ", ".join(dict.fromkeys(".".join(found.split(".")[:numbers]) for found in versions))
        hint = f"It has {known}." if known else f"It has no {wanted.name} at all; see --channel."
        raise BlockedError(f"the channel has no {asked[wanted]} {wanted.version.removesuffix('.*')}", hint)


def _asked(
    planned: Planned, frameworks: Sequence[Framework], first: Recipe | None, platform: str, *, has_channels: bool
) -> Iterator[tuple[Requirement, str]]:
    """Each version that the user named and that must come from the channel, with what to call its package."""
    toolkit, gcc = planned.request.toolkit or "", planned.request.gcc or ""
    is_absent = first is None and any(block.cause == "pin-not-found" for block in planned.plan.blocks)
    if toolkit[:1].isdigit() and (is_absent or (first and first.cuda)) and (has_channels or is_on_conda_forge(toolkit)):
        yield Requirement(nvcc_package(toolkit), f"{toolkit}.*"), "CUDA"
    if gcc[:1].isdigit() and (is_absent or (first and first.gcc)):
        yield Requirement(f"gxx_{platform}", f"{gcc}.*"), "gcc"
    for framework in frameworks:
        if framework.version:
            is_marked = framework.cuda_build == framework.package
            wanted = Requirement(framework.package, framework.version, "cuda*" if is_marked else None)
            yield wanted, f"CUDA build of {framework.name}" if is_marked else framework.name
