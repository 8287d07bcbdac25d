"""The loop behind `install` and `apply -- CMD`: plan, try, explain a failure, take its cure, and try again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cudafix.api.explain import explain_planned
from cudafix.api.plan import Environment, Planned, plan_in_full
from cudafix.explain import scan_text
from cudafix.inputs.options import Options
from cudafix.model.cause import Cause, Cure
from cudafix.model.environment import users_own
from cudafix.model.finding import Block
from cudafix.model.installation import Failure, Tried
from cudafix.model.reporter import Reporter
from cudafix.model.request import Request
from cudafix.resolve.context import Context
from cudafix.resolve.project.by_hand import adjustments_of
from cudafix.system.files import read_end

if TYPE_CHECKING:
    from cudafix.api.pixi_wishes import Wishes

_END_OF_LOG = 8 << 20

Attempt = Callable[[Planned], str | None]
"""Tries something under a plan, and gives the path of its log if it failed."""


@dataclass
class Adjuster:
    options: Options
    env: Environment
    reporter: Reporter
    wishes: Wishes | None = None
    """With these, pixi installs what a plan lacks."""
    amend: Callable[[Request], Request] = lambda request: request
    cure: Cure = field(default_factory=Cure)
    """All that the failures so far have called for."""

    def plan(self) -> Planned:
        """The plan with the cures so far, from what is installed now."""
        return plan_in_full(self.options, self.env, amend=lambda request: self.amend(request).cured(self.cure))

    def supplied(self, planned: Planned) -> Planned:
        """The plan once pixi, if it may, has installed what the build lacks."""
        if self.wishes is None or not any(block.is_installable for block in self._blocks(planned, wanted=True)):
            return planned
        from cudafix.api.provision import provide

        next(provide(planned, self.wishes, self.env, self.reporter, install=True), None)
        return self.plan()

    def until_it_passes(self, planned: Planned, attempt: Attempt, most_attempts: int) -> tuple[Planned, Tried]:
        """Try until it passes, a failure has no new cure, or the limit is reached. Gives the last plan too."""
        attempts, failure = 0, None
        while True:
            planned = self.supplied(planned)
            if blocks := self._blocks(planned):
                failure = _blocked(blocks, failure)
                break
            attempts += 1
            if (log := attempt(planned)) is None:
                failure = None
                break
            text = read_end(log, _END_OF_LOG)
            causes = explain_planned(text, planned)
            failure = _failure(causes[0] if causes else None, text, log)
            cure = _cure_of(causes)
            if cure is None or attempts == most_attempts:
                break
            self.reporter.say(f"It failed [{failure.cause}]: {failure.error}")
            self.reporter.say(f"Trying again with {' '.join(cure.words)}")
            self.cure = self.cure.plus(cure)
            planned = self.plan()
        context = Context.of(planned.host, planned.request, users_own(planned.host.env))
        return planned, Tried(attempts, adjustments_of(context, planned.plan, self.cure), failure)

    def _blocks(self, planned: Planned, *, wanted: bool = False) -> tuple[Block, ...]:
        """The blocks that leave no hope for the next try.

        A library that only the project's files name may never be compiled against, so it is `wanted` and no more.
        """
        request = planned.request
        needed = {
            need.name
            for need in request.libraries
            if wanted or not request.project or need not in request.project.libraries
        }
        if request.project:
            needed.add("project")
        elif self.cure.toolkit or self.cure.gcc or self.cure.std:
            needed.update(("nvcc", "torch-ext"))
        return tuple(block for block in planned.plan.blocks if block.consumer in needed)


def _cure_of(causes: list[Cause]) -> Cure | None:
    """The likeliest cure of each error in the log, together. An error with none would fail the next try too."""
    likeliest = {cause.error: cause for cause in reversed(causes)}
    cures = [cause.cure for cause in likeliest.values() if cause.cure]
    if not cures or any(cause.cure is None and not cause.is_environment for cause in causes[:1]):
        return None
    together = Cure()
    for cure in cures:
        together = together.plus(cure)
    return together


def _failure(cause: Cause | None, text: str, log: str) -> Failure:
    if cause is None:
        return Failure(scan_text(text).ending.error or "it failed, and its output does not say why", log=log)
    return Failure(cause.evidence, cause.id, cause.fix, cause.action, log)


def _blocked(blocks: tuple[Block, ...], earlier: Failure | None) -> Failure:
    first = blocks[0]
    error = f"{first.consumer} is blocked: {first.headline}"
    return Failure(error, first.cause, first.fix, first.action, earlier.log if earlier else None, blocks)
