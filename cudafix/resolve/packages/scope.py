"""What the verdicts mean for a plan: its findings, the frameworks that they block, and the links that cure them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.packages import known
from cudafix.model.finding import Block, Finding
from cudafix.model.packages import PACKAGES, PackageVerdict
from cudafix.resolve.context import Context
from cudafix.resolve.packages.fixes import fix_for, unshadow
from cudafix.resolve.packages.verdicts import package_verdicts


def are_judged(context: Context) -> bool:
    """Whether the request takes in all the packages."""
    return not context.request.consumers or PACKAGES in context.request.consumers


def _serves(verdict: PackageVerdict, consumers: Collection[str]) -> bool:
    """Whether it is a framework's own package, and one of these consumers is that framework's."""
    framework = known(verdict.name).framework
    return framework is not None and any(name in consumers for name in FRAMEWORKS[framework].consumers)


def _in_scope(context: Context) -> list[PackageVerdict]:
    asked = context.request.consumers
    return [verdict for verdict in package_verdicts(context) if are_judged(context) or _serves(verdict, asked)]


def cannot_import(context: Context, consumer: str) -> Iterator[Block]:
    """Yields a block for each of a framework's own packages that would not load. Its consumer judges its GPU code."""
    for verdict in package_verdicts(context):
        faults = [fault for fault in verdict.lasting_faults if not fault.sms and fault.cause != "cpu-only-torch"]
        if faults and _serves(verdict, [consumer]):
            label = f"{verdict.name} {verdict.version}"
            proof = tuple(f"It also {fault.message}." for fault in faults[1:])
            yield Block.of(faults[0].cause, f"{label} {faults[0].message}", fix_for(context, verdict), proof)


def curing_links(context: Context) -> dict[str, str]:
    """Returns the libraries that the script brings within the packages' reach, by name."""
    cured = [verdict for verdict in _in_scope(context) if verdict.cured_by_script]
    return {name: path for verdict in cured for fault in verdict.faults for name, path in fault.links.items()}


def package_findings(context: Context, blocked: Collection[str]) -> Iterator[Finding]:
    """Yields an error for each broken package that no block tells of, and a warning for each that shadows another."""
    verdicts = {verdict.name: verdict for verdict in _in_scope(context)}
    for package in context.distributions:
        verdict = verdicts.get(package.name)
        if verdict is None or _serves(verdict, blocked):
            continue
        if verdict.cause and verdict.message:
            yield Finding.of(verdict.cause, "error", verdict.message, fix_for(context, verdict))
        elif package.hides and package.hides != package.version:
            message = f"{package.label} in {package.site} shadows the environment's own {package.hides}."
            yield Finding.of("package-shadowed", "warning", message, unshadow(package.site))
