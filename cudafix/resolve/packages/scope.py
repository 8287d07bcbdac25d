"""What the verdicts mean for a plan: its findings, the frameworks that they block, and the links that cure them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.packages import known
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import SOURCE_THE_SCRIPT
from cudafix.model.packages import PACKAGES, Distribution
from cudafix.resolve.context import Context
from cudafix.resolve.packages.fixes import fix_for, unshadow
from cudafix.resolve.packages.libraries import wanting_links
from cudafix.resolve.packages.verdicts import not_ignored, verdict_on


def are_judged(context: Context) -> bool:
    """Whether the request takes in all the packages."""
    return not context.request.consumers or PACKAGES in context.request.consumers


def _serves(package: Distribution, consumers: Collection[str]) -> bool:
    """Whether it is a framework's own package, and one of these consumers is that framework's."""
    framework = known(package.name).framework
    return framework is not None and any(name in consumers for name in FRAMEWORKS[framework].consumers)


def _in_scope(context: Context) -> list[Distribution]:
    asked = context.request.consumers
    return [package for package in not_ignored(context) if are_judged(context) or _serves(package, asked)]


def cannot_import(context: Context, consumer: str) -> Iterator[Block]:
    """Yields a block for each of a framework's own packages that would not load. Its consumer judges its GPU code."""
    for package in not_ignored(context):
        if not _serves(package, [consumer]):
            continue
        verdict = verdict_on(context, package)
        if faults := verdict.import_faults:
            proof = tuple(f"It also {fault.message}." for fault in faults[1:])
            yield Block.of(faults[0].cause, f"{package.label} {faults[0].message}", fix_for(context, verdict), proof)


def curing_links(context: Context) -> dict[str, str]:
    """Returns the libraries that the script brings within the packages' reach, by name."""
    wanting = wanting_links(context, _in_scope(context))
    verdicts = (verdict_on(context, package) for package in wanting)
    cured = [verdict for verdict in verdicts if not verdict.lasting_faults]
    faults = (fault for verdict in cured for fault in (*verdict.faults, *verdict.unless_after_torch))
    return {name: path for fault in faults for name, path in fault.links.items()}


def package_findings(context: Context, blocked: Collection[str]) -> Iterator[Finding]:
    """Yields an error for each broken package that no block tells of, and a warning for each that is at risk."""
    for package in _in_scope(context):
        if _serves(package, blocked):
            continue
        verdict = verdict_on(context, package)
        if verdict.cause and verdict.message:
            yield Finding.of(verdict.cause, "error", verdict.message, fix_for(context, verdict))
        elif verdict.unless_after_torch and verdict.message:
            yield Finding.of(verdict.unless_after_torch[0].cause, "warning", verdict.message, SOURCE_THE_SCRIPT)
        elif package.hides and package.hides != package.version:
            message = f"{package.label} in {package.site} shadows the environment's own {package.hides}."
            yield Finding.of("package-shadowed", "warning", message, unshadow(package.site))
