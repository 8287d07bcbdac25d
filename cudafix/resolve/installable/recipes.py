"""The environments that pixi could install for this host and request, best first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.data import fact
from cudafix.data.frameworks import frameworks_among
from cudafix.model.driver import DriverLibrary
from cudafix.model.environment import users_own
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.host import Host
from cudafix.model.python import Python
from cudafix.model.recipe import COMPAT_PACKAGE, Recipe, Requirement
from cudafix.model.request import Request
from cudafix.model.versions import major, release
from cudafix.resolve.choose.search import (
    Passing,
    best_set,
    candidate_toolkits,
    passing_toolkits,
)
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import CONSUMERS, in_scope
from cudafix.resolve.consumers.library import LibraryConsumer
from cudafix.resolve.consumers.nvcc import NvccConsumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.forward_compat import CompatOffer, compat_offers, package_for_ptx
from cudafix.resolve.installable.frameworks import Framework
from cudafix.resolve.installable.offers import installable_toolkits, offers
from cudafix.resolve.installable.recipe_parts import PLATFORMS, bare, with_compilers, with_toolkit
from cudafix.resolve.installable.toolkit_packages import nvidia_channel
from cudafix.resolve.packages.scope import cannot_import
from cudafix.resolve.rules.archs import driver_reads_ptx, sm_names
from cudafix.resolve.rules.driver import driver_obstacle
from cudafix.resolve.rules.libraries import needs_of


def recipes(
    host: Host,
    request: Request,
    frameworks: Sequence[Framework] = (),
    *,
    names_channels: bool = False,
    joins: bool = False,
) -> list[Recipe]:
    """Whole environments with `frameworks`, else toolchains for the served Python; none if none would help.

    Only channels that the user names can have CUDA 11. With `joins`, they are for the project's pixi environment.
    """
    machines = {host.system.machine, *(node.host.system.machine for node in request.nodes)}
    if len(machines) > 1 or not machines <= set(PLATFORMS):
        message = f"cannot install for {' and '.join(sorted(machines))}"
        raise InputError(message, f"Run this on a machine of the target's kind: {' or '.join(PLATFORMS)}.")
    python = _projects_python(host, request) if joins else host.python
    context = Context.of(replace(host, python=None if frameworks else python), request, users_own(host.env))
    if driver_obstacle(context):
        return []
    if frameworks:
        return _whole_environments(context, frameworks)
    return [replace(recipe, joins=joins) for recipe in _toolchains(context, names_channels)]


def _projects_python(host: Host, request: Request) -> Python | None:
    """The served Python if it is the project's own, less its wheels: under `pixi run` nothing lends their headers."""
    python, project = host.python, request.project
    is_own = python and project and python.prefix.startswith(f"{project.root}/")
    return replace(python, wheels=()) if python and is_own else None


def _toolchains(context: Context, names_channels: bool) -> list[Recipe]:
    """The recipes for the served Python, with forward compatibility where it cures a block."""
    offered: Sequence[CompatOffer | None] = compat_offers(context, in_scope(context))
    return [recipe for offer in offered or [None] for recipe in _toolchains_with(context, offer, names_channels)]


def _toolchains_with(context: Context, offer: CompatOffer | None, names_channels: bool) -> list[Recipe]:
    raised = offer.context if offer else context
    served = [consumer for consumer in in_scope(raised) if all(b.is_installable for b in consumer.obstacles(raised))]
    if not served:
        return []
    builders = _compatible(raised, served)
    found = list(_toolkits_and_compilers(raised, builders, names_channels))
    if offer is None:
        found = [_reading_its_ptx(context, recipe) for recipe in found]
    elif not offer.library.path:
        present = best_set(raised, served)
        alone = [bare(raised, present.archs)] if present else []
        found = [_with_compat(recipe, offer.library) for recipe in (*alone, *found)]
    # A framework that needs a repair still has its say in the toolkit, for when it is mended.
    cured = tuple(consumer.name for consumer in builders if not any(cannot_import(raised, consumer.name)))
    return [replace(recipe, serves=cured) for recipe in found]


def _compatible(context: Context, consumers: Sequence[Consumer]) -> list[Consumer]:
    """nvcc and the consumers that one toolkit can serve. As in a plan, one that conflicts constrains nothing."""
    kept: list[Consumer] = [NvccConsumer()]
    for consumer in consumers:
        wider = [*kept, consumer]
        is_binding = consumer.builds and not isinstance(consumer, LibraryConsumer)
        if is_binding or offers(context, wider) or not offers(context, kept):
            kept = wider
    return kept


def _toolkits_and_compilers(context: Context, builders: Sequence[Consumer], names_channels: bool) -> Iterator[Recipe]:
    offered = installable_toolkits(context, builders)
    if not offered:
        # conda-forge has no nvcc for this, as for CUDA 11, but one that is there may lack only a compiler or ninja.
        for toolkit, choice in passing_toolkits(context, builders, candidate_toolkits(context))[:1]:
            yield from with_compilers(context, bare(context, choice.archs), builders, toolkit)
    if not offered and names_channels:
        older = installable_toolkits(context, builders, any_source=True)
        offered = [one for one in older if nvidia_channel(one.toolkit.version)]
    for toolkit, choice in offered:
        yield from with_compilers(context, with_toolkit(context, toolkit, choice.archs, builders), builders, toolkit)


def _reading_its_ptx(context: Context, recipe: Recipe) -> Recipe:
    """The recipe with forward compatibility, if the user asked for a release whose PTX needs that."""
    package = package_for_ptx(context, recipe.cuda) if recipe.cuda and context.request.toolkit else None
    return replace(_with_compat(recipe, package), optional=(*recipe.optional, COMPAT_PACKAGE)) if package else recipe


def _with_compat(recipe: Recipe, package: DriverLibrary) -> Recipe:
    wanted = Requirement(COMPAT_PACKAGE, f"=={package.version}")
    return replace(recipe, requirements=(*recipe.requirements, wanted), compat=package.cuda)


def _toolkits_for(context: Context, frameworks: Sequence[Framework]) -> list[Passing]:
    """The toolkits that could be installed beside these frameworks, best first."""
    offered = installable_toolkits(context, [NvccConsumer(), *map(LibraryConsumer, needs_of(context))])
    if any(framework.needs_ptx for framework in frameworks):
        offered = [one for one in offered if driver_reads_ptx(context, one.toolkit.version) is not False]
    else:
        # A driver runs the cubins of its whole major, and recent frameworks are built only with its last releases.
        offered.sort(key=lambda one: (not one.choice.jit_only, release(one.toolkit.version)), reverse=True)
    for highest in filter(None, (framework.highest_cuda for framework in frameworks)):
        offered = [one for one in offered if major(one.toolkit.version) <= highest]
    if any(framework.cuda_build for framework in frameworks):
        # A prebuilt framework has no kernels for a GPU that its CUDA release does not know.
        offered = [one for one in offered if not one.choice.jit_only]
    return offered


def _whole_environments(context: Context, frameworks: Sequence[Framework]) -> list[Recipe]:
    """The recipes that bring a Python of their own, with these frameworks."""
    served = {name for row in frameworks_among(framework.name for framework in frameworks) for name in row.consumers}
    consumers = [consumer for consumer in CONSUMERS if consumer.name in served]
    found = []
    for toolkit, choice in _toolkits_for(context, frameworks):
        base = with_toolkit(context, toolkit, choice.archs, consumers)
        named = {wanted.name: wanted for framework in frameworks for wanted in framework.requirements(toolkit.version)}
        requirements = (*{"python": Requirement("python"), **named}.values(), Requirement("pip"), *base.requirements)
        names = tuple(framework.name for framework in frameworks)
        base = replace(base, requirements=requirements, frameworks=names, optional=(*base.optional, "pip"))
        choices = with_compilers(context, base, [NvccConsumer()], toolkit)
        # conda's Python brings the newest libstdc++, so the system's sets no limit.
        found += sorted(choices, key=lambda recipe: -major(recipe.gcc or "0"))
    if not found:
        raise _no_whole_environment(context, frameworks)
    return found


def _no_whole_environment(context: Context, frameworks: Sequence[Framework]) -> BlockedError:
    target, first = context.target, fact("first_on_conda_forge")
    pins = {"--toolkit": context.request.toolkit, "--gcc": context.request.gcc}
    wishes = [framework.name for framework in frameworks]
    wishes += filter(None, (target.driver and f"driver {target.driver}", sm_names(target.sms)))
    driver = context.tables.lowest_driver(first)
    wishes += (f"{flag} {pin}" for flag, pin in pins.items() if pin)
    return BlockedError(
        f"no CUDA release on conda-forge suits all of: {', '.join(wishes)}",
        f"conda-forge has no nvcc before {first}, which needs driver {driver} and sm_50. For an older "
        "one: cudafix plan --for torch names a wheel that runs, and cudafix plan --for nvcc a toolkit.",
    )
