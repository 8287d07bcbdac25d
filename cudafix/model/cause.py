"""What explain finds in a log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import Literal

from cudafix.model.fix import Action
from cudafix.model.host import Host
from cudafix.model.json_records import UNLISTED
from cudafix.model.record import record

Needs = Literal["script", "install", "admin", "you"]


@record
class Cure:
    """The planning flags that would get a build past an error."""

    force_arch: bool = False
    libraries: tuple[str, ...] = ()
    std: int | None = None
    includes: tuple[str, ...] = ()
    jobs: int | None = None
    toolkit: str | None = None
    gcc: str | None = None

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(self._words())

    def _words(self) -> Iterator[str]:
        if self.force_arch:
            yield "--force-arch"
        given = [*(("--lib", name) for name in self.libraries), *(("--include", name) for name in self.includes)]
        for flag, value in (
            *given,
            ("--std", self.std),
            ("--jobs", self.jobs),
            ("--toolkit", self.toolkit),
            ("--gcc", self.gcc),
        ):
            if value:
                yield from (flag, str(value))

    def plus(self, later: Cure) -> Cure:
        """Both cures together. Where they differ, the later one counts."""
        return Cure(
            self.force_arch or later.force_arch,
            tuple(dict.fromkeys((*self.libraries, *later.libraries))),
            later.std or self.std,
            tuple(dict.fromkeys((*self.includes, *later.includes))),
            later.jobs or self.jobs,
            later.toolkit or self.toolkit,
            later.gcc or self.gcc,
        )

    def beyond(self, in_force: Cure) -> Cure | None:
        """What this adds to the flags in force; None if nothing."""
        fresh = Cure(
            self.force_arch and not in_force.force_arch,
            tuple(name for name in self.libraries if name not in in_force.libraries),
            self.std if (self.std or 0) > (in_force.std or 0) else None,
            tuple(name for name in self.includes if name not in in_force.includes),
            self.jobs if self.jobs != in_force.jobs else None,
            self.toolkit if self.toolkit != in_force.toolkit else None,
            self.gcc if self.gcc != in_force.gcc else None,
        )
        return fresh if fresh.words else None


@record
class Cause:
    id: str
    evidence: str
    why: str
    fix: str
    needs: Needs = "script"
    """What the fix takes: only the script, an install, an admin, or a change to your own code or command."""
    facts: tuple[str, ...] = ()
    """What the log's numbers mean, and what the machine says."""
    error: int = 1
    """Which of the log's errors this explains. Causes that share the number are alternatives."""
    action: Action | None = None
    cure: Cure | None = field(default=None, metadata=UNLISTED)
    """The flags that the action adds, if it is by flags that it cures."""

    @property
    def is_environment(self) -> bool:
        return not self.id.startswith("not-env-")


@record
class Explanation:
    causes: tuple[Cause, ...]
    last_error: str | None = None
    """The line that says best that something failed, known or not."""
    pasted: Host | None = None
    """The machine that pasted output describes, if the causes are ranked by that."""
    is_windows: bool = False
