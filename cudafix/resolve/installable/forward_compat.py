"""The forward-compatibility package that would cure a block, or let the driver read a toolkit's PTX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.data import load
from cudafix.data.forward_compat import compat_packages
from cudafix.model.driver import CUDA_COMPAT_NOT_FOR_DEVICE, DriverLibrary
from cudafix.model.finding import Block
from cudafix.model.fix import PINS, SOURCE_THE_SCRIPT, Fix
from cudafix.model.plan import Target
from cudafix.model.record import record
from cudafix.model.versions import major, version
from cudafix.resolve.choose.search import best_set
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.installable.offers import offers
from cudafix.resolve.rules.driver import driver_obstacle
from cudafix.resolve.rules.forward_compat import (
    doubt_about_gpus,
    is_installed_by_us,
    is_safe_to_prefer,
    present_compat_libraries,
    raises_cuda,
    with_compat,
)


@record
class CompatOffer:
    library: DriverLibrary
    """It has a path if the machine has it already."""
    context: Context
    """As it would be with that library."""
    cures: frozenset[str]
    """The consumers that nothing else which pixi installs would serve."""


def compat_offers(context: Context, scope: Sequence[Consumer]) -> list[CompatOffer]:
    """The libraries that cure the most consumers: those that are here, then the newest packages."""
    host, request = context.host, context.request
    present = present_compat_libraries(host, request, context.target)
    libraries = [*(library for library in present if not is_installed_by_us(library, request)), *_packages(context)]
    if not libraries or driver_obstacle(context):
        return []
    hopeless = [consumer for consumer in scope if not _can_be_served(context, consumer)]
    if not hopeless:
        return []
    found = []
    for library in libraries:
        raised = Context.of(host, replace(request, compat=library), context.env)
        cures = frozenset(consumer.name for consumer in hopeless if _can_be_served(raised, consumer))
        found.append(CompatOffer(library, raised, cures))
    most = max(len(offer.cures) for offer in found)
    return [offer for offer in found if offer.cures and len(offer.cures) == most]


def package_for_ptx(context: Context, cuda: str) -> DriverLibrary | None:
    """The package with which the target's driver would read this release's PTX, as it does not now."""
    target, tables = context.target, context.tables
    if target.cuda is None or tables.reads_ptx(target.cuda, cuda) or not is_safe_to_prefer(target):
        return None
    return next((package for package in _packages(context) if tables.reads_ptx(package.cuda or "0", cuda)), None)


def ways_to_a_newer_driver(context: Context, planned: Target) -> Iterator[tuple[Target, Fix]]:
    """Each target that forward compatibility could make of this one, with the fix that does; the least first."""
    if planned.compat and planned != context.target:
        yield planned, SOURCE_THE_SCRIPT.noting(f"forward compatibility, CUDA {planned.compat.cuda}")
    if not is_safe_to_prefer(context.target):
        return
    for package in reversed(_packages(context)):
        words = ("cudafix", "apply", "--pixi", "--for", "nvcc", "--toolkit", package.cuda or "")
        fix = Fix.command("pixi", *words, drops=(*PINS, "--for")).noting("forward compatibility")
        yield with_compat(context.target, context.host, context.request, package), fix


def with_compat_first(context: Context, scope: Sequence[Consumer], blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks, with forward compatibility offered before the other fix wherever it is a cure."""
    blocked = {block.consumer for block in blocks}
    unserved = [consumer for consumer in scope if consumer.name in blocked]
    offer = next(iter(compat_offers(context, unserved)), None) if blocks else None
    for block in blocks:
        if offer is None or block.consumer not in offer.cures:
            yield replace(block, proof=(*block.proof, *_failed_trials(context)))
            continue
        # The pins stay, as they may be what the driver is too old for.
        fix = Fix.command("pixi", "cudafix", "apply", "--pixi")
        is_other_way = block.remedy.action.own_words != fix.action.own_words
        fix = fix.noting(f"forward compatibility, CUDA {offer.library.cuda}")
        driver = major(context.target.driver or "0")
        proof = f"NVIDIA's forward-compatibility libcuda runs CUDA {offer.library.cuda} on driver {driver}."
        told = replace(block, proof=(*block.proof, proof, *filter(None, [doubt_about_gpus(context.target)])))
        yield told.with_fix(fix.or_else("    or: ", block.remedy) if is_other_way else fix)


def _packages(context: Context) -> list[DriverLibrary]:
    """Those that would raise the target's CUDA, newest first. An installed copy has the last word on itself."""
    host, request, target = context.host, context.request, context.target
    too_old = target.glibc and version(target.glibc) < version(load("forward_compat")["glibc"])
    if too_old or (target.local and host.system.wsl):
        return []
    installed = {library.version: library for library in host.driver.libraries if is_installed_by_us(library, request)}
    if target.local and any(library.status == CUDA_COMPAT_NOT_FOR_DEVICE for library in installed.values()):
        return []
    return [
        package
        for package in compat_packages()
        if raises_cuda(target, host, request, installed.get(package.version, package))
    ]


def _failed_trials(context: Context) -> Iterator[str]:
    """A line for each library that cudafix installed and that cuInit refused here."""
    for library in context.host.driver.libraries:
        if context.target.local and library.status and is_installed_by_us(library, context.request):
            yield f"Forward compatibility does not work here: with {library.path}, cuInit returns {library.status}."


def _can_be_served(context: Context, consumer: Consumer) -> bool:
    """Whether what is installed, or what conda-forge has, would serve it."""
    if not all(obstacle.is_installable for obstacle in consumer.obstacles(context)):
        return False
    return not consumer.needs_toolkit or bool(best_set(context, [consumer]) or offers(context, [consumer]))
