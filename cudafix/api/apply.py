"""From a broken environment to a proven one: install if asked, then plan, emit and verify until a set passes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from cudafix.api.cluster.conclusion import before_any_probe, conclude
from cudafix.api.cluster.snapshots import NothingProbed
from cudafix.api.emit import write_script
from cudafix.api.plan import Environment, Planned, or_ours, plan_in_full
from cudafix.api.retry import MAX_SETS, Attempt, replanned, try_sets
from cudafix.inputs.options import Options, RepairOptions, as_typed
from cudafix.model.change import Repair
from cudafix.model.errors import EXIT_BLOCKED, EXIT_FAILED, EXIT_OK, InputError
from cudafix.model.finding import Block
from cudafix.model.installation import Tried
from cudafix.model.json_records import SCHEMA, to_json
from cudafix.model.packages import PACKAGES
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.model.report import Report
from cudafix.model.reporter import Reporter
from cudafix.model.request import Preference
from cudafix.state.memory import recall, remember_target
from cudafix.state.running import spared_by_clean
from cudafix.state.usage import note_proven
from cudafix.verify import VerifyOptions

if TYPE_CHECKING:
    from cudafix.api.pixi_wishes import Wishes
    from cudafix.api.provision import Provided

MAX_TOOLCHAINS = 3


@dataclass(frozen=True, kw_only=True)
class PixiOptions:
    """One field for each option of `cudafix apply --pixi`, taking the same text."""

    folder: str | None = None
    frameworks: Sequence[str] = ()
    channels: Sequence[str] = ()
    dry_run: bool = False
    install: bool = True
    save_channel: str | None = None

    def __post_init__(self) -> None:
        as_typed(self)


@record
class Applied:
    plan: Plan
    report: Report | None = None
    """None if it stopped before the checks, as asked."""
    script: str | None = None
    """Only if no check failed."""
    ruled_out: tuple[Attempt, ...] = field(default=(), repr=False)
    provided: Provided | None = None
    repair: Repair | None = None
    proven_on: tuple[str, ...] = ()
    """Under Slurm, the kinds of node on which the script passed."""
    command: Tried | None = None
    """How the user's own command fared, if the checks before it passed."""

    @property
    def exit_status(self) -> int:
        if self.repair and self.repair.failure:
            return EXIT_BLOCKED if self.plan.blocks else EXIT_FAILED
        if self.command and self.command.failure:
            return EXIT_FAILED
        if self.report:
            return self.report.checks_status if self.report.checks else self.report.exit_status
        return EXIT_BLOCKED if self.still_blocked else EXIT_OK

    @property
    def still_blocked(self) -> tuple[Block, ...]:
        """Where it stopped before the checks: the plan's blocks that the install would not cure."""
        blocks = self.plan.blocks
        if self.repair and self.repair.dry_run and not self.repair.unmet:
            blocks = tuple(block for block in blocks if not block.repairs)
        if self.provided is None:
            return blocks
        recipe = self.provided.recipe
        return () if recipe.frameworks else tuple(block for block in blocks if block.consumer not in recipe.serves)

    def to_json(self) -> dict[str, Any]:
        report, provided = self.report or Report(()), self.provided
        return {
            **report.to_json(),
            "schema": SCHEMA,
            "plan": self.plan.to_json(),
            "script": self.script,
            "proven_on": list(self.proven_on),
            "ruled_out": [to_json(trial.outcome) for attempt in self.ruled_out if (trial := attempt.trial)],
            "command": self.command and {"passed": self.command.failure is None, **self.command.to_json()},
            "repair": to_json(self.repair),
            "pixi": provided
            and {
                "dir": provided.folder,
                "environment": provided.manifest.environment,
                "prefix": provided.prefix,
                "cuda": provided.recipe.cuda,
                "gcc": provided.recipe.gcc,
                "compat": provided.recipe.compat,
                "manifest": provided.manifest.text,
            },
        }


def apply_fix(
    options: Options | None = None,
    verify: VerifyOptions | None = None,
    *,
    pixi: PixiOptions | None = None,
    repair: RepairOptions | None = None,
    command: Sequence[str] = (),
    shell: str = "sh",
    env: Environment | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> Applied:
    """What `cudafix apply` does. `command` is the last check, and `say` is given each line of progress."""
    reporter = Reporter(say)
    run = _Run(options or Options(), verify or VerifyOptions(deep=True), or_ours(env), reporter)
    stops_early = (repair and repair.dry_run) or (pixi and (pixi.dry_run or pixi.save_channel or not pixi.install))
    if command and (stops_early or run.options.submit or not command[0]):
        raise InputError("a command needs a name, and a run that gets as far as the checks here and now")
    try:
        applied = _repair_and_apply(run, pixi, repair, shell) if repair else _apply(run, pixi, shell)
    except NothingProbed as nothing:
        if not run.options.submit:
            raise
        return Applied(*before_any_probe(nothing, run.options, run.env))
    return _with_command(run, applied, command, pixi, shell) if command and applied.script else applied


def _with_command(run: _Run, applied: Applied, command: Sequence[str], pixi: PixiOptions | None, shell: str) -> Applied:
    """The result once the user's command has been the last check. Only if that passes is there a script."""
    from cudafix.api.adjusting import Adjuster
    from cudafix.api.command import pass_command

    checked = run.attempts[-1].planned
    options = replace(run.options, python=checked.plan.python.executable) if checked.plan.python else run.options
    with spared_by_clean(checked.request.home):
        planned, tried = pass_command(command, checked, Adjuster(options, run.env, run.reporter, wishes_for(pixi)))
    script = None if tried.failure else write_script(planned.plan, shell, env=run.env)
    if script:
        note_proven(planned.request.home, script)
    if script and planned.request.slurm and applied.report:
        conclude(planned, applied.report, run.env)
    return replace(applied, plan=planned.plan, script=script, command=tried)


def wishes_for(pixi: PixiOptions | None) -> Wishes | None:
    """Where and from what pixi may add the parts that a build turns out to lack."""
    if pixi is None:
        return None
    from cudafix.api.pixi_wishes import read_wishes

    return read_wishes(None if pixi.frameworks else pixi.folder, (), pixi.channels)


def _repair_and_apply(run: _Run, pixi: PixiOptions | None, repair: RepairOptions, shell: str) -> Applied:
    from cudafix.api.repair import repair_packages, with_broken_packages

    if pixi and pixi.frameworks:
        raise InputError("--with installs a new Python, so there is nothing to --repair", "Drop one of the two.")
    repaired = repair_packages(run.options, repair, wishes_for(pixi), run.env, run.reporter)
    run.options = with_broken_packages(run.options, run.plan().plan)
    is_declined = bool(repaired.steps) and not (repaired.applied or repair.dry_run)
    if repaired.failure or is_declined or (repair.dry_run and not (pixi and pixi.dry_run)):
        return Applied(run.plan().plan, repair=repaired)
    return replace(_apply(run, pixi, shell), repair=repaired)


def _apply(run: _Run, pixi: PixiOptions | None, shell: str) -> Applied:
    reporter = run.reporter
    if pixi is None:
        return run.finish(run.check(run.plan(), None), shell)
    from cudafix.api import provision
    from cudafix.api.pixi_wishes import read_wishes, with_pixi_project

    wishes = read_wishes(pixi.folder, pixi.frameworks, pixi.channels, pixi.save_channel)
    run.options, wishes = with_pixi_project(run.options, wishes)
    planned = run.plan()
    if pixi.dry_run:
        return Applied(planned.plan, provided=provision.preview(planned, wishes, run.env, reporter))
    installs = pixi.install and not wishes.saved_channel
    supply = provision.provide(planned, wishes, run.env, reporter, install=installs)
    with spared_by_clean(planned.request.home):
        if not installs:
            return Applied(planned.plan, provided=next(supply, None))
        # A whole environment is too large to download again on a guess.
        return run.finish(run.check_each(planned, islice(supply, 1 if wishes.frameworks else MAX_TOOLCHAINS)), shell)


@dataclass
class _Run:
    options: Options
    verify: VerifyOptions
    env: Environment
    reporter: Reporter
    attempts: list[Attempt] = field(default_factory=list)
    provided: Provided | None = None

    def plan(self) -> Planned:
        return plan_in_full(self.options, self.env)

    def check(self, planned: Planned, provided: Provided | None) -> Attempt:
        if made := try_sets(planned, self.attempts, self.verify, self.env, self.reporter):
            self.attempts += made
            self.provided = provided
        return self.attempts[-1]

    def check_each(self, before: Planned, supply: Iterator[Provided]) -> Attempt:
        for provided in supply:
            last = self.check(self._plan_with(before, provided), provided)
            if not last.blamed or len(self.attempts) >= MAX_SETS:
                break
        return self.attempts[-1] if self.attempts else self.check(before, None)

    def _plan_with(self, before: Planned, provided: Provided) -> Planned:
        """Plan again, putting what was just installed first. The rules still judge it."""
        prefix = provided.prefix or ""
        python = f"{prefix}/bin/python"
        is_projects = provided.recipe.joins and not self.options.python and os.path.exists(python)
        options = replace(self.options, python=python) if provided.recipe.frameworks or is_projects else self.options
        planned = plan_in_full(options, self.env)
        host, request = planned.host, planned.request
        if provided.recipe.frameworks:
            # The target may have been one remembered for the other Python.
            request = recall(replace(before.request, installed_prefixes=()), host)
            # Left out of scope as CPU-only, a framework would pass unchecked; named, it is blocked.
            if absent := sorted({*provided.recipe.frameworks} - {"python", *planned.plan.consumers}):
                request = replace(request, consumers=request.consumers or (*planned.plan.consumers, *absent))
        inside = os.path.join(os.path.realpath(prefix), "")
        toolkit = next((one.root for one in host.toolkits if f"{one.root}/".startswith(inside)), None)
        compiler = next((one.path for one in host.compilers if one.path.startswith(f"{prefix}/")), None)
        outcomes = [one for one in request.outcomes if not (one.proven and toolkit and one.toolkit != toolkit)]
        prefer = Preference(toolkit, compiler or provided.recipe.variables.get("CXX")) if toolkit else None
        return replanned(host, replace(request, outcomes=tuple(outcomes), prefer=prefer))

    def finish(self, last: Attempt, shell: str) -> Applied:
        planned, script = last.planned, None
        statuses = {check.status for check in last.report.checks}
        serves_any = statuses & {"ran", "built"} or PACKAGES in planned.plan.ready
        has_passed = serves_any and "failed" not in statuses and last.report.checks_status != EXIT_FAILED
        if has_passed:
            remember_target(planned.request, planned.host)
        proof = conclude(planned, last.report, self.env) if planned.request.slurm else None
        if has_passed or proof:
            script = write_script(proof.plan if proof else planned.plan, shell, env=self.env)
            note_proven(planned.request.home, script)
        ruled_out = tuple(attempt for attempt in self.attempts if attempt.blamed)
        return Applied(
            planned.plan, last.report, script, ruled_out, self.provided, proven_on=proof.kinds if proof else ()
        )
