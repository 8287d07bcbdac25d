"""The progress and the result of the checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cudafix.cli.output import table
from cudafix.cli.package_text import check_lines, with_packages
from cudafix.data.libraries import LIBRARIES
from cudafix.model.plan import Plan
from cudafix.model.report import Check, Report

_SHOWN_LIBRARIES = (
    *(row.stems[0] for row in LIBRARIES.values() if row.stems and (row.role == "base" or row.newest_wins)),
    "libstdc++",
)
_LONGEST_LINE = 400
_BUT_FOR_PACKAGES = "Not proven, though every check ran on the GPU and gave the right numbers."


def report_lines(report: Report, plan: Plan, blocked: Iterable[str] = ()) -> Iterator[str]:
    """The checks, then the lines of `blocked`, which tell of the plan's blocks, then the verdict."""
    if report.nodes:
        yield from _node_lines(report)
        yield from check_lines(report)
        yield from _compat_lines(report)
        yield from blocked
        verdict, has_results = _cluster_verdict(report), report.checks or report.packages
        yield from ("", with_packages(verdict, report, plan) if has_results else verdict)
        return
    width = max((len(check.name) for check in report.checks), default=0)
    for check in (check for check in report.checks if check.status != "blocked"):
        yield f"{check.name:{width}}  {check.status:6}  {check.seconds:5.1f} s  {_summary(check)}".rstrip()
        yield from (f"{'':{width}}  {line}" for line in _details(check))
    yield from (f"{name:{width}}  not checked: {reason}" for name, reason in report.skipped.items())
    yield from check_lines(report)
    if loaded := _loaded(report):
        yield from ("", "Loaded", *loaded)
    yield from _compat_lines(report)
    yield from blocked
    yield from ("", with_packages(_verdict(report), report, plan))


def _node_lines(report: Report) -> Iterator[str]:
    names = [check.name for check in report.checks]
    rows, queued = [["Node", *names]], {job.node for job in report.waiting}
    for node in report.nodes:
        statuses = {check.name: check.status for check in node.checks}
        absent = "waiting" if node.name in queued else "not checked" if node.not_checked else "-"
        rows.append([node.name, *(statuses.get(name, absent) for name in names)])
    yield from table(rows, indent="") if names else ["No check has run yet."]
    if report.waiting:
        jobs = [(job.node, job.purpose, f"job {job.job}", job.state) for job in report.waiting]
        yield from ("", "Waiting", *table(jobs))
    for node in report.nodes:
        if node.not_checked and node.name not in queued:
            yield from ("", f"{node.name} was not checked: {node.not_checked}.")
        for name, reason in node.skipped.items():
            yield from ("", f"{name} was not checked on {node.name}: {reason}.")
        for check in (check for check in node.checks if check.status == "failed"):
            yield from ("", f"{check.name} on {node.name}:", *(f"  {line}" for line in _details(check)))


def _cluster_verdict(report: Report) -> str:
    if report.verified:
        return "Verified: every check ran on a GPU of every kind of node and gave the right numbers."
    if report.checks_ran:
        return _BUT_FOR_PACKAGES
    queued = list(dict.fromkeys(job.node for job in report.waiting))
    by_problem = {
        "failed on": [node.name for node in report.nodes if any(one.status == "failed" for one in node.checks)],
        "blocked": [check.name for check in report.checks if check.status == "blocked"],
        "not checked": [node.name for node in report.nodes if node.not_checked and node.name not in queued],
        "waiting": queued,
    }
    if problems := [f"{problem}: {', '.join(names)}" for problem, names in by_problem.items() if names]:
        later = " Run the same command later to collect; --cancel withdraws the jobs." if queued else ""
        return f"Not proven ({'; '.join(problems)}).{later}"
    return f"Built and loaded, but not run everywhere: {report.not_run}."


def _summary(check: Check) -> str:
    parts = [f"{name} {value}" for name, value in check.tools.items() if not name.endswith("path")]
    if check.relative_error is not None:
        parts.append(f"error {check.relative_error:.0e}")
    return ", ".join(parts)


def _details(check: Check) -> Iterator[str]:
    if check.error:
        yield check.error[:_LONGEST_LINE]
    if check.cause:
        yield f"cause: {check.cause}" + (f"; fix: {check.fix}" if check.fix else "")
    if check.log:
        yield f"full log: {check.log}"


def _compat_lines(report: Report) -> Iterator[str]:
    if compat := report.compat:
        where = f"wherever the kernel's driver is {', '.join(map(str, compat.branches))}"
        here = "" if report.nodes else f"; it is {'in use' if compat.serves_here else 'left out'} on this machine"
        yield from ("", f"CUDA {compat.cuda} by forward compatibility, {where}{here}.")


def _loaded(report: Report) -> list[str]:
    users: dict[str, list[str]] = {}
    for check in report.checks:
        for library, path in check.loaded.items():
            if library.partition(".so")[0] in _SHOWN_LIBRARIES:
                users.setdefault(path, []).append(check.name)
    return [f"  {path}  ({', '.join(names)})" for path, names in sorted(users.items())]


def _verdict(report: Report) -> str:
    if report.verified:
        return "Verified: every check ran on the GPU and gave the right numbers."
    if report.checks_ran:
        return _BUT_FOR_PACKAGES
    by_status = {
        status: [check.name for check in report.checks if check.status == status] for status in ("failed", "blocked")
    }
    if problems := [f"{status}: {', '.join(names)}" for status, names in by_status.items() if names]:
        return f"Not proven ({'; '.join(problems)})."
    if report.not_run is None:
        return f"Every check ran here with the right numbers, but the target's {report.untested} went untested."
    if any(check.status == "ran" for check in report.checks):
        return f"Not all were run: {report.not_run}."
    return f"Built and loaded, but not run: {report.not_run}. Only a run on the GPU proves it."
