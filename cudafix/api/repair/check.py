"""Whether a change left the packages better: judged by their files, and by importing each, before and after."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from cudafix.api.emit import write_script
from cudafix.api.plan import Environment, Planned
from cudafix.api.verify import subject_of
from cudafix.model.packages import PACKAGES
from cudafix.model.record import record
from cudafix.resolve.context import Context
from cudafix.resolve.packages.verdicts import package_verdicts
from cudafix.verify import VerifyOptions, verify_packages

_NOT_IMPORTED = "import"


@record
class Health:
    troubles: dict[str, dict[str, str]]
    """By the name of each package that does not work, a sentence on each cause."""
    ready: frozenset[str]
    blocked: dict[str, str]
    """The headline of each consumer's block."""


def health_of(planned: Planned, options: VerifyOptions, env: Environment) -> Health:
    """How every package fares under the plan's script, whatever the request is for."""
    plan, host = planned.plan, planned.host
    verdicts = package_verdicts(Context.of(host, planned.request, host.env))
    troubles = {
        verdict.name: {fault.cause: f"{verdict.name} {verdict.version} {fault.message}" for fault in faults}
        for verdict in verdicts
        if (faults := verdict.lasting_faults)
    }
    sound = [replace(verdict, faults=()) for verdict in verdicts if verdict.modules and verdict.name not in troubles]
    script = write_script(plan, env=env) if plan.ready else None
    for check in verify_packages(subject_of(plan, host, script, options, env), sound):
        if check.status == "failed":
            troubles[check.name] = {_NOT_IMPORTED: f"{check.name} {check.version} does not load: {check.error}"}
    return Health(troubles, frozenset(plan.ready), {block.consumer: block.headline for block in plan.blocks})


def setback(before: Health, after: Health, changed: Collection[str]) -> str | None:
    """Why a change to these packages must be taken back: it broke something, or did not cure what it was for."""
    for name, causes in after.troubles.items():
        earlier, reason = set(before.troubles.get(name, ())), next(iter(causes.values()))
        if name not in changed:
            if not earlier:
                return f"{reason}. To go ahead without it, uninstall it or name it in the setting packages.ignore"
        elif not (set(causes) < earlier or set(causes) == earlier == {_NOT_IMPORTED}):
            return reason
    if consumer := min(before.ready & set(after.blocked), default=None):
        return f"{consumer} became blocked: {after.blocked[consumer]}"
    if _has_improved(before, after):
        return None
    still = [reason for causes in after.troubles.values() for reason in causes.values()]
    return ": ".join(["it cured nothing", *still[:1]])


def _has_improved(before: Health, after: Health) -> bool:
    """Whether a package has fewer troubles, or a consumer is past what blocked it."""
    has_fewer = any(set(after.troubles.get(name, ())) < set(causes) for name, causes in before.troubles.items())
    is_past = any(after.blocked.get(name) != headline for name, headline in before.blocked.items() if name != PACKAGES)
    return has_fewer or is_past
