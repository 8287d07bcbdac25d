"""What plan and verify say of the installed packages."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.packages import PACKAGES
from cudafix.model.plan import Plan
from cudafix.model.report import Report

_LONGEST_LINE = 400


def are_left_out(plan: Plan) -> bool:
    """Whether the served Python has packages that --for or the settings kept from being judged."""
    return plan.python is not None and len(plan.packages) < len(plan.python.distributions)


def _named(plan: Plan, verdict: str) -> list[str]:
    return [package.name for package in plan.packages if package.verdict == verdict]


def overview(plan: Plan) -> str:
    """Returns the verdicts in a line, as in `18 ok; broken: torchvision`."""
    sound = len(_named(plan, "ok"))
    parts = [f"{sound} ok"] if sound else []
    parts += (f"{verdict}: {', '.join(names)}" for verdict in ("broken", "unknown") if (names := _named(plan, verdict)))
    return "; ".join(parts)


def reservation(plan: Plan) -> str | None:
    """Returns what a plan with no errors must add to its verdict, as it has not judged every package sound."""
    if unknown := _named(plan, "unknown"):
        return f"the files of {', '.join(unknown)} leave a doubt (see --why)"
    if are_left_out(plan):
        return f"the {'ignored' if plan.packages else 'installed'} packages were not judged"
    return None


def doubt_lines(plan: Plan) -> list[str]:
    return [f"  {package.message}" for package in plan.packages if package.verdict == "unknown"]


def check_lines(report: Report) -> Iterator[str]:
    labels = [f"{check.name} {check.version}" for check in report.packages]
    width = max(map(len, labels), default=0)
    if labels:
        yield from ("", "Packages") if report.checks else ("Packages",)
    for label, check in zip(labels, report.packages, strict=True):
        yield f"  {label:{width}}  {check.status}" + (f"  ({check.note})" if check.note else "")
        if check.error:
            yield f"    {check.error[:_LONGEST_LINE]} [{check.cause}]"
        if check.log:
            yield f"    full log: {check.log}"


def with_packages(verdict: str, report: Report, plan: Plan) -> str:
    """Returns verify's last line: what the checks proved, and what was and was not proven of the packages."""
    names = {
        status: ", ".join(check.name for check in report.packages if check.status == status)
        for status in ("failed", "loaded", "imported")
    }
    sentences = [verdict] if report.checks else []
    if names["failed"]:
        sentences.append(f"Broken packages: {names['failed']}.")
    if names["loaded"]:
        sentences.append(f"Loaded on the GPU, with no kernel run: {names['loaded']}.")
    if names["imported"]:
        sentences.append(f"Only imported: {names['imported']}.")
    if unchecked := [package.name for package in plan.packages if package.name in report.skipped]:
        sentences.append(f"Not imported: {', '.join(unchecked)}.")
    if are_left_out(plan) and plan.consumers.get(PACKAGES) != "blocked":
        sentences.append(f"The {'ignored' if plan.packages else 'other installed'} packages were not checked.")
    return " ".join(sentences) or "Nothing was proven: no installed package has GPU code or links to torch or CUDA."
