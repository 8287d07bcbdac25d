"""What the search works with: objections to a candidate, and the set that drew none."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, get_args

from cudafix.model.arch import Arch
from cudafix.model.plan import SOURCE_THE_SCRIPT, Finding, Severity
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Toolkit

if TYPE_CHECKING:
    from cudafix.resolve.consumer import Consumer


@record
class Objection:
    """A rule's case against a candidate. `reason` reads on from the candidate's name."""

    rule: str
    cause: str
    reason: str


@record
class Obstacle:
    """What blocks a consumer whatever is picked."""

    cause: str
    headline: str
    fix: str
    proof: tuple[str, ...] = ()
    needs_admin: bool = False


@record
class ArchChoice:
    archs: tuple[Arch, ...]
    reason: str
    kept: bool = False
    jit_only: tuple[int, ...] = ()
    """The target GPUs that get no cubin."""


@record
class Selection:
    consumers: tuple[Consumer, ...] = ()
    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    arch_choice: ArchChoice | None = None

    @property
    def archs(self) -> tuple[Arch, ...]:
        return self.arch_choice.archs if self.arch_choice else ()

    def serves(self, name: str) -> bool:
        return any(consumer.name == name for consumer in self.consumers)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def fault(cause: str, message: str, severity: Severity = "error") -> Finding:
    """A fault of the environment as it stands that the script puts right."""
    return Finding(cause, severity, message, SOURCE_THE_SCRIPT)
