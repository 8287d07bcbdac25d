"""What `install` is asked for, and what came of it."""

from __future__ import annotations

import os
import re
from dataclasses import field
from typing import Any, Literal

from cudafix.model.change import Step
from cudafix.model.errors import EXIT_BLOCKED, EXIT_FAILED, EXIT_OK
from cudafix.model.finding import Block
from cudafix.model.fix import Action
from cudafix.model.json_records import SCHEMA, UNLISTED, to_json
from cudafix.model.record import record


@record
class Wanted:
    """One thing to install."""

    kind: Literal["folder", "wheel", "source", "requirement"]
    """`source` is an sdist or a repository, by its path or address."""
    text: str
    """As pip takes it, without extras; a path is absolute."""
    name: str | None = None
    extras: tuple[str, ...] = ()
    marker: str | None = None
    editable: bool = False
    listed_by: Literal["user", "file", "package"] = "user"

    @property
    def spelled(self) -> str:
        """Its text with its extras, as an installer takes it."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        if self.kind == "requirement":
            return re.sub(r"^[\w.-]+", lambda name: name[0] + extras, self.text)
        return f"{self.name}{extras} @ {self.text}" if "://" in self.text else self.text + extras

    @property
    def origin(self) -> str:
        """Its text without any password, as it may be shown and stored."""
        return re.sub(r"(?<=://)[^/@\s]*:[^/@\s]*@|(?<=https://)[^/@\s]+@", "", self.text)

    @property
    def label(self) -> str:
        return self.name or os.path.basename(self.origin.rpartition("subdirectory=")[2].rstrip("/"))


@record
class Adjustment:
    what: str
    by_hand: str
    """The line that does the same without cudafix."""


@record
class Failure:
    """Why a build, a proof or a command did not pass."""

    error: str
    cause: str | None = None
    fix: str | None = None
    action: Action | None = None
    log: str | None = None
    blocks: tuple[Block, ...] = field(default=(), metadata=UNLISTED)


@record
class Tried:
    """How the tries at a build or a command ended."""

    attempts: int = 0
    adjustments: tuple[Adjustment, ...] = ()
    failure: Failure | None = None

    def to_json(self) -> dict[str, Any]:
        failure = to_json(self.failure or Failure("")) | {"error": self.failure and self.failure.error}
        return {"attempts": self.attempts, "adjustments": to_json(self.adjustments), **failure}


@record
class InstalledPackage:
    name: str
    version: str | None
    status: Literal["loaded", "built", "failed"]
    """`loaded` if its code has loaded on the GPU; `built` if it could only be imported."""
    wheel: str | None = None
    """None for one that was ready-made, editable or there already."""
    cached: bool = False
    tried: Tried = field(default_factory=Tried)
    note: str | None = None
    """Why one that passed is not `loaded`."""

    def to_json(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("name", "version", "status", "wheel", "cached", "note")}
        return own | self.tried.to_json()


@record
class Installation:
    python: str
    packages: tuple[InstalledPackage, ...]
    changes: tuple[Step, ...] = ()
    """Every package that was added or replaced. After a failure there is none."""
    script: str | None = None
    """The script under which the packages were proven."""

    @property
    def exit_status(self) -> int:
        failures = [package.tried.failure for package in self.packages if package.tried.failure]
        if any(failure.blocks for failure in failures):
            return EXIT_BLOCKED
        return EXIT_FAILED if failures else EXIT_OK

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "python": self.python,
            "packages": [package.to_json() for package in self.packages],
            "changes": to_json(self.changes),
            "script": self.script,
        }
