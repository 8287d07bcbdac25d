"""Check one set after another until one is proven, and remember how each fared."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.api.plan import Environment, Planned
from cudafix.api.verify import prove
from cudafix.model.errors import CudafixError
from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.model.report import Check, Report
from cudafix.model.reporter import Reporter
from cudafix.model.request import Outcome, Request
from cudafix.resolve import resolve
from cudafix.resolve.consumers import CONSUMERS
from cudafix.state.memory import Trial, remember
from cudafix.verify import VerifyOptions
from cudafix.verify.checks import CHECKS

MAX_SETS = 5
# What would have met any set: the moment, the GPU, the driver, the scheduler or the user's own code.
_NOT_THE_SETS_CAUSE = re.compile(
    r"not-env-.*|check-timed-out|compiler-killed|disk-full|gpu-required|exclusive-compute-mode"
    r"|cuda-visible-devices-wrong|driver-.*|kernel-module-.*|fabric-manager-.*|container-.*"
    r"|(stub|compat|wsl-wrong)-libcuda.*|libcuda-not-on-path"
)
_NOT_THE_SETS_ERROR = re.compile(
    r"No space left|quota exceeded|Cannot allocate memory|[Oo]ut of memory|memory exhausted|killed by a signal \(Kill"
    r"|Resource temporarily unavailable|Input/output error|Stale file handle|Too many open files"
    r"|Read-only file system|nvcc fatal *: Could not open output file"
    # Our builds pass no such option, so it came from the user's own flags.
    r"|nvcc fatal *: Unknown option"
)


@record
class Attempt:
    """One set, and how its checks went."""

    planned: Planned
    report: Report

    @property
    def label(self) -> str:
        return _label_of(self.planned.plan)

    def is_still_on(self, host: Host) -> bool:
        """Whether the host still has this set. An install may have put other versions at the same paths."""
        plan = self.planned.plan
        toolkits = {(one.root, one.version) for one in host.toolkits}
        compilers = {(one.path, one.version) for one in host.compilers}
        has_toolkit = plan.toolkit is None or (plan.toolkit.root, plan.toolkit.version) in toolkits
        has_compiler = plan.compiler is None or (plan.compiler.path, plan.compiler.version) in compilers
        return has_toolkit and has_compiler

    @property
    def blamed(self) -> list[Check]:
        """The failed checks that another toolkit or compiler might pass."""
        failed = [check for check in self.report.checks if check.status == "failed"]
        if _set_of(self.planned.plan) == (None, None):
            return []
        excused = {spec.name for spec in CHECKS if any(check.name == spec.fails_with for check in failed)}
        return [
            check
            for check in failed
            if _builder(check)
            and check.name not in excused
            and not _NOT_THE_SETS_CAUSE.fullmatch(check.cause or "")
            and not _NOT_THE_SETS_ERROR.search(check.error or "")
        ]

    @property
    def trial(self) -> Trial | None:
        """What there is to remember of it; None if it shows nothing about the set."""
        checks = [check for check in self.report.checks if _builder(check) and check.status != "blocked"]
        unpassed = {_builder(check) for check in checks if check.status == "failed"}
        passed = tuple(sorted(set(map(_builder, checks)) - unpassed))
        toolkit, compiler = _set_of(self.planned.plan)
        if blamed := self.blamed:
            detail = f"{blamed[0].name}: {blamed[0].cause or (blamed[0].error or '')[:200]}"
            return Trial(Outcome(toolkit, compiler, False, detail), passed, tuple(sorted(set(map(_builder, blamed)))))
        if unpassed or not passed or not (toolkit or compiler):
            return None
        detail = "ran" if all(check.status == "ran" for check in checks) else "built"
        return Trial(Outcome(toolkit, compiler, True, detail), passed)


def _builder(check: Check) -> str:
    """The check's consumer, if that depends on the toolkit or the compiler; else empty."""
    name = next((spec.consumer for spec in CHECKS if spec.name == check.name), check.name)
    return name if any(one.name == name and (one.needs_compiler or one.needs_toolkit) for one in CONSUMERS) else ""


def _label_of(plan: Plan) -> str:
    """The plan's toolkit and compiler, in words; empty if it has neither."""
    parts = [f"CUDA {plan.toolkit.version} at {plan.toolkit.root}"] if plan.toolkit else []
    parts += [f"{plan.compiler.label} ({plan.compiler.path})"] if plan.compiler else []
    return " with ".join(parts)


def _set_of(plan: Plan) -> tuple[str | None, str | None]:
    return plan.toolkit.root if plan.toolkit else None, plan.compiler.path if plan.compiler else None


def replanned(host: Host, request: Request) -> Planned:
    return Planned(host, request, resolve(host, request))


def _with_outcomes(planned: Planned, outcomes: Sequence[Outcome]) -> Planned:
    return replanned(planned.host, replace(planned.request, outcomes=tuple(outcomes)))


def try_sets(
    planned: Planned,
    earlier: Sequence[Attempt],
    verify: VerifyOptions,
    env: Environment,
    reporter: Reporter,
) -> list[Attempt]:
    """Check one set after another until one is not to blame, and return the attempts that follow `earlier`."""
    attempts = list(earlier)
    while len(attempts) < MAX_SETS and (chosen := _next(planned, attempts)):
        if label := _label_of(chosen.plan):
            reporter.say(f"Checking {label}")
        attempt = Attempt(chosen, prove(chosen, verify, env))
        attempts.append(attempt)
        if trial := attempt.trial:
            try:
                remember(chosen.request, chosen.host, trial)
            except CudafixError as error:
                # Compute nodes may mount our folder read-only, which takes nothing from the checks.
                reporter.warn(f"this outcome will not be remembered: {error.message}")
        if not attempt.blamed:
            break
        for check in attempt.blamed:
            cause = f" [{check.cause}]" if check.cause else ""
            reporter.say(f"Ruled out, as {check.name} failed{cause}: {check.error}")
    return attempts[len(earlier) :]


def _next(planned: Planned, attempts: Sequence[Attempt]) -> Planned | None:
    """The best plan with a set not yet tried in this run; None if it would serve less than the last."""
    tried = [trial.outcome for attempt in attempts if (trial := attempt.trial) and attempt.is_still_on(planned.host)]
    remembered = planned.request.outcomes
    if not tried and all(outcome.proven for outcome in remembered):
        return planned
    plans = (_with_outcomes(planned, outcomes) for outcomes in _strictest_first(tried, remembered))
    best = max(plans, key=lambda candidate: len(candidate.plan.ready))
    serves_as_many = not attempts or set(attempts[-1].planned.plan.ready) <= set(best.plan.ready)
    return best if serves_as_many else None


def _strictest_first(tried: Sequence[Outcome], remembered: Sequence[Outcome]) -> Iterator[list[Outcome]]:
    """Lists of outcomes to plan by, each ruling out less than the one before."""
    # A toolkit that failed with two compilers gives way to the other toolkits.
    failures = Counter(outcome.toolkit for outcome in tried)
    suspects = [
        Outcome(root, None, False, "with two compilers") for root, count in failures.items() if root and count > 1
    ]
    yield [*tried, *suspects, *remembered]
    yield [*tried, *remembered]
    # What failed in an earlier run gets another try when nothing else is left.
    yield [*tried, *(outcome for outcome in remembered if outcome.proven)]
