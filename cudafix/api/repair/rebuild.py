"""The part of a repair that compiles extensions anew, from the sources that pip recorded."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from cudafix.api.install.building import build
from cudafix.api.install.session import Session
from cudafix.api.plan import Planned
from cudafix.inputs.wanted import parse_wanted
from cudafix.model.change import Step
from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.resolve.context import Context
from cudafix.resolve.packages.fixes import fix_for


@record
class Rebuild:
    step: Step
    command: tuple[str, ...]
    """The `cudafix install` that does the same. Its last word is the source."""


def rebuilds_in(planned: Planned, replaced: Collection[str] = ()) -> Iterator[Rebuild]:
    """The broken packages that a build would cure, less those that ready-made wheels replace.

    An editable package is left out, as what its build writes into the project could not be undone.
    """
    context = Context.of(planned.host, planned.request, planned.host.env)
    editable = {package.name for package in context.distributions if package.editable}
    for verdict in planned.plan.packages:
        if verdict.lasting_faults and verdict.name not in {*replaced, *editable}:
            fix = fix_for(context, verdict)
            if action := next((way for way in (fix.action, *fix.alternatives) if way.kind == "install"), None):
                yield Rebuild(Step(verdict.name, verdict.version, verdict.version), action.own_words)


def stage_rebuilds(session: Session, rebuilds: Sequence[Rebuild]) -> tuple[list[Step], list[str]]:
    """Build and stage each. Gives the steps of those that were built, and why each of the others was not."""
    steps, reasons = [], []
    for rebuild in rebuilds:
        name = rebuild.step.name
        try:
            made = build(session, replace(parse_wanted(rebuild.command[-1]), name=name), f"{session.scratch}/build")
        except CudafixError as error:
            reasons.append(f"{name} cannot be rebuilt: {error.message}")
            continue
        if made.wheel and made.wheel.name == name:
            steps.append(replace(rebuild.step, after=made.wheel.version))
        elif made.wheel:
            session.staging.drop(made.wheel.name)
            reasons.append(f"the source of {name} now builds {made.wheel.name}")
        elif failure := made.tried.failure:
            reasons.append(
                f"{name} cannot be rebuilt: {failure.error}" + (f" (log: {failure.log})" if failure.log else "")
            )
    return steps, reasons
