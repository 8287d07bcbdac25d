"""A change to the served Python's packages, and who may make it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Literal

from cudafix.model.packages import canonical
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
    displace: tuple[str, ...] = ()
    """The names of library wheels that nothing will need, and whose files the new ones overwrite."""
    install: tuple[str, ...] = ()
    """Requirements, which are resolved with their dependencies."""
    restore: tuple[str, ...] = ()
    """Installed releases whose files are to be written anew, as `name==version` or `name @ file://wheel`."""
    hold: tuple[str, ...] = ()
    """Installed releases that the resolver must leave as they are, as `name==version`."""
    seek: str | None = None
    """The package whose metadata may not tell whether a release fits, so that candidates are judged by their files."""
    conda: tuple[str, ...] = ()
    """What `install` comes to for conda, where that takes more than other names."""
    cuda: str | None = None
    """Of a change to another torch: the CUDA release that it was built with."""

    @property
    def names(self) -> tuple[str, ...]:
        """The packages that it sets out to change."""
        return tuple(dict.fromkeys(map(name_in, (*self.remove, *self.install, *self.restore))))


def merged(changes: Iterable[Change]) -> Change:
    """One change that makes all of these. What one removes no other brings back, and what one installs none holds."""
    changes = list(changes)

    def every(field: str, but: Collection[str] = ()) -> tuple[str, ...]:
        words = (word for change in changes for word in getattr(change, field))
        return tuple(word for word in dict.fromkeys(words) if name_in(word) not in but)

    remove = every("remove")
    displace = every("displace", but=remove)
    install = every("install", but=(*remove, *displace))
    restore = every("restore", but=(*remove, *displace))
    return Change(remove, displace, install, restore, hold=every("hold", but=list(map(name_in, install))))


@record
class Step:
    """One package before and after a resolved change. None stands for absent."""

    name: str
    before: str | None
    after: str | None
    download: int | None = None
    """The size of its wheel, where the index tells it."""

    @property
    def verb(self) -> str:
        if self.before is None or self.after is None:
            return "add" if self.after else "remove"
        return "reinstall" if self.before == self.after else "replace"

    @property
    def versions(self) -> str:
        return " -> ".join(dict.fromkeys(filter(None, (self.before, self.after))))


def name_in(requirement: str) -> str:
    """The canonical name of the package that a requirement starts with."""
    return canonical(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


@record
class Repair:
    """What `apply --repair` or `--undo-repair` did to the packages, or would do."""

    commands: tuple[tuple[str, ...], ...] = ()
    """The pip or uv commands that make the same change by hand."""
    steps: tuple[Step, ...] = ()
    applied: bool = False
    dry_run: bool = False
    unmet: tuple[str, ...] = ()
    """Why each repair that the indexes could not supply was left out."""
    failure: str | None = None
    """Why the packages are as they were, though a change was wanted."""

    def done(self) -> Repair:
        return replace(self, applied=True)

    def failed(self, reason: str) -> Repair:
        return replace(self, failure=reason)
