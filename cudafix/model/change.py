"""A change to the served Python's packages, and who may make it."""

from __future__ import annotations

import re
from typing import Literal

from cudafix.model.record import record

KeeperKind = Literal["external", "module", "read-only", "conda", "pixi", "uv", "poetry", "pdm", "pipenv"]


@record
class Keeper:
    """Whoever governs a Python's packages, so that cudafix must not write there."""

    kind: KeeperKind
    evidence: str
    """The lock file, manifest, marker, modulefile or folder that shows it."""
    environment: str = ""
    """pixi's name for the environment."""

    @property
    def reason(self) -> str:
        """Why cudafix leaves this Python alone, worded to follow "as"."""
        reasons = {
            "external": f"{self.evidence} marks it as externally managed",
            "module": f"it belongs to the module {self.evidence}",
            "read-only": f"{self.evidence} is read-only",
            "conda": f"conda installed {self.evidence}",
        }
        return reasons.get(self.kind, f"{self.evidence} governs it")


@record
class Change:
    """What to ask of pip or uv."""

    remove: tuple[str, ...] = ()
    """Names."""
    install: tuple[str, ...] = ()
    """Requirements, which are resolved with their dependencies."""
    restore: tuple[str, ...] = ()
    """Installed releases whose files are to be written anew, as `name==version`."""
    hold: tuple[str, ...] = ()
    """Installed releases that the resolver must leave as they are, as `name==version`."""
    seek: str | None = None
    """The package whose metadata may not tell whether a release fits, so that candidates are judged by their files."""

    @property
    def names(self) -> tuple[str, ...]:
        """The packages that it sets out to change."""
        return tuple(dict.fromkeys(map(name_in, (*self.remove, *self.install, *self.restore))))


@record
class Step:
    """One package before and after a resolved change. None stands for absent."""

    name: str
    before: str | None
    after: str | None
    download: int | None = None
    """The size of its wheel, where the index tells it."""


def name_in(requirement: str) -> str:
    """The canonical name of the package that a requirement starts with."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]).lower()
