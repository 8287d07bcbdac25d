"""The three ways for something to be wrong: a finding, a block of a consumer, and an objection to a candidate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field, replace
from typing import Literal, get_args

from cudafix.model.change import Change
from cudafix.model.fix import SOURCE_THE_SCRIPT, Action, Fix, Flags, pasteable
from cudafix.model.json_records import UNLISTED
from cudafix.model.record import record

Severity = Literal["error", "warning", "note"]
SIDE_EFFECT = "script-side-effect"


@record
class Finding:
    """A fault of the environment as it stands, or something to know about the plan."""

    id: str
    severity: Severity
    message: str
    fix: str
    action: Action | None = None
    alternatives: tuple[Action, ...] = field(default=(), kw_only=True, metadata=UNLISTED)
    """The other commands that the fix offers."""

    @classmethod
    def of(cls, cause: str, severity: Severity, message: str, fix: Fix) -> Finding:
        return cls(cause, severity, message, fix.text, fix.action, alternatives=fix.alternatives)

    @property
    def remedy(self) -> Fix:
        return Fix(self.fix, self.action or Action("user"), self.alternatives)

    @property
    def is_cured_by_script(self) -> bool:
        return self.action is not None and self.action.kind == "script"

    @property
    def is_side_effect(self) -> bool:
        """Whether it names something that works now, and that the script will stop."""
        return self.id == SIDE_EFFECT

    @property
    def pasteable_fix(self) -> str:
        return pasteable(self.fix, self.action, *self.alternatives)

    def with_fix(self, fix: Fix) -> Finding:
        return replace(self, fix=fix.text, action=fix.action, alternatives=fix.alternatives)

    def carrying(self, flags: Flags) -> Finding:
        return self.with_fix(self.remedy.carrying(flags)) if self.action else self


def fault(cause: str, message: str, severity: Severity = "error") -> Finding:
    """A fault of the environment as it stands that the script puts right."""
    return Finding.of(cause, severity, message, SOURCE_THE_SCRIPT)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


@record
class Block:
    """Why a consumer cannot work: a short proof, and the smallest fix."""

    consumer: str
    cause: str
    headline: str
    proof: tuple[str, ...]
    fix: str
    needs_admin: bool = False
    action: Action | None = None
    alternatives: tuple[Action, ...] = field(default=(), metadata=UNLISTED)
    """The other commands that the fix and the proof offer."""

    @classmethod
    def of(cls, cause: str, headline: str, fix: Fix, proof: tuple[str, ...] = ()) -> Block:
        """A block whose consumer the search has yet to name."""
        return cls("", cause, headline, proof, fix.text).with_fix(fix)

    @property
    def remedy(self) -> Fix:
        return Fix(self.fix, self.action or Action("user"), self.alternatives)

    @property
    def repairs(self) -> list[tuple[Change, ...]]:
        """The choices of each repair that its fix offers."""
        return [action.changes for action in (self.remedy.action, *self.alternatives) if action.changes]

    @property
    def is_installable(self) -> bool:
        """Whether `apply --pixi` cures it for the Python that is served now."""
        actions = (self.remedy.action, *self.alternatives)
        return any(action.kind == "pixi" and "--with" not in action.own_words for action in actions)

    def with_fix(self, fix: Fix) -> Block:
        needs_admin = fix.action.kind == "admin"
        return replace(self, fix=fix.text, needs_admin=needs_admin, action=fix.action, alternatives=fix.alternatives)

    def carrying(self, flags: Flags) -> Block:
        return self.with_fix(self.remedy.carrying(flags)) if self.action else self

    def pasteable(self, text: str) -> str:
        """Its fix or a line of its proof, with each command in full."""
        return pasteable(text, self.action, *self.alternatives)


@record
class Objection:
    """A rule's case against a candidate. `reason` reads on from the candidate's name."""

    rule: str
    cause: str
    reason: str


@record
class Rejection(Objection):
    """An objection as a plan lists it, with the candidate that drew it."""

    part: str
    candidate: str

    @classmethod
    def of(cls, part: str, candidate: str, label: str, objection: Objection) -> Rejection:
        return cls(objection.rule, objection.cause, f"{label}: {objection.reason}", part, candidate)
