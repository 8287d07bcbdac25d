"""Build and run the N-body checks, and report what they prove."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from cudafix.model.packages import PackageCheck, PackageVerdict
from cudafix.model.report import Check, Report
from cudafix.verify.checks import checks_for, why_only_built
from cudafix.verify.coverage import Coverage, coverage
from cudafix.verify.judge import Skipped
from cudafix.verify.packages import check_packages, packages_to_check
from cudafix.verify.runner import Runner, Subject, VerifyOptions
from cudafix.verify.scratch import scratch

__all__ = ["Subject", "VerifyOptions", "verify", "verify_packages"]


def verify(subject: Subject, place: str) -> Report:
    """Check the plan's ready consumers and its packages. The report calls the host `place`."""
    plan, host, script, options = subject.plan, subject.host, subject.script, subject.options
    covered = coverage(plan.target, host, place)
    specs = checks_for(plan, deep=options.deep, on_gpu=covered.not_run is None)
    results: list[Check | Skipped] = []
    verdicts = packages_to_check(plan, under_script=script is not None)
    imported: list[PackageCheck | Skipped] = []
    if specs or verdicts:
        with _runner_for(subject, covered) as runner:
            results = runner.run_all(specs)
            imported = check_packages(runner, verdicts)
    not_run = covered.not_run or next(filter(None, (why_only_built(spec, plan) for spec in specs)), None)
    checks = [result for result in results if isinstance(result, Check)]
    if options.require_gpu:
        checks = [_unproven(check, not_run) if check.status == "built" else check for check in checks]
    checks += (
        Check(block.consumer, "blocked", 0, block.headline, block.cause, block.fix, action=block.action)
        for block in plan.blocks
    )
    order = list(plan.consumers)
    consumer_of = {spec.name: spec.consumer for spec in specs}
    checks.sort(key=lambda check: (order.index(consumer_of.get(check.name, check.name)), check.name not in order))
    skipped = {result.name: result.reason for result in (*results, *imported) if isinstance(result, Skipped)}
    packages = tuple(result for result in imported if isinstance(result, PackageCheck))
    met = tuple(sorted({gpu.sm for gpu in host.driver.usable_gpus if gpu.sm}))
    return Report(
        tuple(checks), script, not_run, untested=covered.untested, gpus_met=met, skipped=skipped, packages=packages
    )


def verify_packages(
    subject: Subject, verdicts: Sequence[PackageVerdict], folder: str | None = None
) -> tuple[PackageCheck, ...]:
    """Import and load just these packages, with `folder`, if any, first on the path."""
    with _runner_for(subject, coverage(subject.plan.target, subject.host)) as runner:
        return tuple(found for found in check_packages(runner, verdicts, folder) if isinstance(found, PackageCheck))


@contextmanager
def _runner_for(subject: Subject, covered: Coverage) -> Iterator[Runner]:
    with scratch(subject.home) as space:
        yield Runner(**vars(subject), space=space, coverage=covered)


def _unproven(check: Check, not_run: str | None) -> Check:
    error = f"it built, but --require-gpu was given and {not_run}"
    return replace(check, status="failed", error=error, cause="gpu-required", fix="Run it on a GPU node.")
