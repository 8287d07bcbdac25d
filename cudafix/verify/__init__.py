"""Build and run the N-body checks, and report what they prove."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.model.report import Check, Report
from cudafix.verify.checks import checks_for, why_only_built
from cudafix.verify.coverage import coverage
from cudafix.verify.judge import Diagnose, Skipped
from cudafix.verify.runner import Runner, VerifyOptions
from cudafix.verify.scratch import scratch

__all__ = ["VerifyOptions", "verify"]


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
    if specs:
        with scratch(home) as space:
            results = Runner(plan, host, script, env, diagnose, options, space, covered).run_all(specs)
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
    skipped = {result.name: result.reason for result in results if isinstance(result, Skipped)}
    met = tuple(sorted({gpu.sm for gpu in host.driver.usable_gpus if gpu.sm}))
    return Report(tuple(checks), script, not_run, untested=covered.untested, gpus_met=met, skipped=skipped)


def _unproven(check: Check, not_run: str | None) -> Check:
    error = f"it built, but --require-gpu was given and {not_run}"
    return replace(check, status="failed", error=error, cause="gpu-required", fix="Run it on a GPU node.")
