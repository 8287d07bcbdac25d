"""The proof that a library which was asked for has no copy that fits, and the cure."""

from __future__ import annotations

from dataclasses import replace

from cudafix.data.libraries import LIBRARIES
from cudafix.model.finding import Block
from cudafix.model.fix import APPLY_PIXI, PINS, Fix
from cudafix.model.libraries import Need
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, short
from cudafix.resolve.consumers.library import LibraryConsumer, wanted
from cudafix.resolve.context import Context
from cudafix.resolve.installable.offers import offers, through_nvidias_channel
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.archs import sm_names
from cudafix.resolve.rules.libraries import MISSING, conda_versions, copies, copy_objection, unmet_need

_SHOWN_COPIES = 6


def library_block(context: Context, consumer: LibraryConsumer, served: Selection, toolkit: Toolkit) -> Block:
    """Why the library cannot join the consumers that `toolkit` serves."""
    need = unmet_need(context, toolkit, consumer.need) or consumer.need
    found = copies(context, toolkit, LIBRARIES[need.name])
    proof = [f"{need.by} needs {wanted(need)}."] if need.by != "--lib" else []
    for copy in found[:_SHOWN_COPIES]:
        if objection := copy_objection(context, toolkit, need, copy):
            proof.append(f"{copy.prefix}   {copy.version or copy.source}: {objection.reason}")
    fits_none = f"no installed {wanted(need)} fits CUDA {short(toolkit.version)} at {toolkit.root}"
    headline = fits_none if found else f"{wanted(need)} is not installed"
    return Block.of(MISSING, headline, _cure(context, consumer, served, toolkit, need), tuple(proof))


def _cure(context: Context, consumer: LibraryConsumer, served: Selection, toolkit: Toolkit, need: Need) -> Fix:
    unpinned = replace(context, request=replace(context.request, toolkit=None, gcc=None))
    consumers = [*served.consumers, consumer]
    pixi = APPLY_PIXI if offers(unpinned, consumers) else None
    pixi = pixi or through_nvidias_channel(offers(unpinned, consumers, any_source=True), PINS)
    wheel = _wheel_fix(context, toolkit, need)
    if pixi and wheel:
        return pixi.or_else("    or    ", wheel)
    limits = [other.name for other in served.consumers if other.needs_toolkit]
    if context.target.driver:
        limits.append(f"driver {context.target.driver}")
    if context.target.sms:
        limits.append(sm_names(context.target.sms))
    return pixi or wheel or Fix.by_user(f"no release of {wanted(need)} is known to suit all of: {', '.join(limits)}")


def _wheel_fix(context: Context, toolkit: Toolkit, need: Need) -> Fix | None:
    """The command that adds its wheel to the served Python, unless that would replace one that is there."""
    library, python, cuda = LIBRARIES[need.name], context.python, major(toolkit.version)
    wheel, versions = library.wheel_for(cuda), conda_versions(context, need, cuda)
    if not (python and wheel and versions) or python.kind == "system":
        return None
    if any(name in python.packages for name in library.wheels.values()):
        return None
    if library.ships_with != "nothing":
        # A name with no suffix goes on to later CUDA majors.
        first = library.majors_under(cuda)[:1]
        versions = f"<{first[0] + 1}" if first and not wheel.endswith(f"-cu{cuda}") and first[0] > 1 else ""
    return Fix.command("install", python.executable, "-m", "pip", "install", wheel + versions)
