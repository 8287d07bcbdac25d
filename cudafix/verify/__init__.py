"""Build and run the N-body checks, and report what they prove."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cudafix.model.host import Host
from cudafix.model.packages import PackageCheck, PackageVerdict
from cudafix.model.plan import Plan
from cudafix.model.report import Check, Report
from cudafix.verify.checks import checks_for, why_only_built
from cudafix.verify.coverage import coverage
from cudafix.verify.judge import Diagnose, Skipped
from cudafix.verify.packages import check_packages, packages_to_check
from cudafix.verify.runner import Runner, VerifyOptions
from cudafix.verify.scratch import scratch

__all__ = ["VerifyOptions", "verify", "verify_packages"]


def verify(
    plan: Plan,
    host: Host,
    script: str | None,
    env: Mapping[str, str],
    home: str,
    diagnose: Diagnose,
    options: VerifyOptions,
    place: str,
) -> Report:
    """Check the plan's ready consumers under `script`, or in `env` as it stands if that is None.

    The report calls the host `place`.
    """
    covered = coverage(plan.target, host, place)
    specs = checks_for(plan, deep=options.deep, on_gpu=covered.not_run is None)
    results: list[Check | Skipped] = []
    verdicts = packages_to_check(plan, under_script=script is not None)
    imported: list[PackageCheck | Skipped] = []
    if specs or verdicts:
        with scratch(home) as space:
            runner = Runner(plan, host, script, env, diagnose, options, space, covered)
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
    plan: Plan,
    host: Host,
    script: str | None,
    env: Mapping[str, str],
    home: str,
    diagnose: Diagnose,
    options: VerifyOptions,
    verdicts: Sequence[PackageVerdict],
    folder: str | None,
) -> tuple[PackageCheck, ...]:
    """Import and load just these packages, with `folder`, if any, first on the path."""
    with scratch(home) as space:
        runner = Runner(plan, host, script, env, diagnose, options, space, coverage(plan.target, host))
        return tuple(found for found in check_packages(runner, verdicts, folder) if isinstance(found, PackageCheck))


def _unproven(check: Check, not_run: str | None) -> Check:
    error = f"it built, but --require-gpu was given and {not_run}"
    return replace(check, status="failed", error=error, cause="gpu-required", fix="Run it on a GPU node.")
