"""What the steps of one `install` share: the served Python, its installer, and the staging folder."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from cudafix.api.packages import judge_folder
from cudafix.api.plan import Environment, Planned
from cudafix.inputs.options import Options
from cudafix.inputs.wanted import Wishlist
from cudafix.install.building.source import resolve_up_to_a_source
from cudafix.install.building.staging import Staging
from cudafix.install.wheels.contents import Package, packages_in
from cudafix.install.wheels.installer import Installer, InstallerError, Release
from cudafix.model.change import name_in
from cudafix.model.environment import path_entries
from cudafix.model.installation import Wanted
from cudafix.model.packages import PackageVerdict
from cudafix.model.python import Python
from cudafix.model.reporter import Reporter
from cudafix.model.variables import command_paths
from cudafix.system.files import is_program, make_folder, writing

if TYPE_CHECKING:
    from cudafix.api.pixi_wishes import Wishes


@dataclass
class Session:
    options: Options
    """With the served Python named."""
    env: Environment
    reporter: Reporter
    home: str
    installer: Installer
    wishlist: Wishlist
    wishes: Wishes | None = None
    no_binary: bool = False
    wheel_dir: str | None = None

    @property
    def python(self) -> Python:
        return self.installer.python

    @property
    def scratch(self) -> str:
        return self.installer.scratch

    @cached_property
    def staging(self) -> Staging:
        """All that is to be installed."""
        return Staging(self.installer, f"{self.scratch}/staging")

    @cached_property
    def installed(self) -> dict[str, Package]:
        """What the served Python can import now; the first on its path of each name."""
        return {package.name: package for package in reversed(packages_in([*self.python.sites, *self.installer.sites]))}

    @property
    def present(self) -> dict[str, Package]:
        """What it would have with the staging folder installed."""
        return self.installed | self.staging.packages

    @property
    def activated(self) -> dict[str, str]:
        """The environment with the served Python on PATH, as builds run `python` and `pip` by name and mean it."""
        own, path = os.path.dirname(self.python.executable), path_entries(self.env, "PATH")
        return {**self.env, "PATH": ":".join(path if own in path else [own, *path])}

    @property
    def has_ninja(self) -> bool:
        return bool(self.python.ninja) or any(map(is_program, command_paths("ninja", self.env)))

    def builds(self, wanted: Wanted) -> bool:
        """Whether the user wants this built, whatever wheels there are."""
        return self.no_binary or not self.wishlist.no_binary.isdisjoint((":all:", wanted.name))

    def is_its_torch(self, name: str) -> bool:
        return name_in(name) == "torch" and (self.python.torch is not None or "torch" in self.staging.packages)

    def is_met(self, requirement: Requirement, packages: Mapping[str, Package]) -> bool:
        """Whether one of the packages meets it. Only the installer can tell that of extras."""
        package = packages.get(name_in(requirement.name))
        return bool(
            package and not requirement.extras and requirement.specifier.contains(package.version, prereleases=True)
        )

    def is_new(self, release: Release, packages: Mapping[str, Package]) -> bool:
        package = packages.get(release.name)
        return package is None or package.version != release.version

    def offer(self, wheel: str) -> None:
        """Let the resolver see a wheel that was built, as others may require it."""
        with writing(self._offered):
            make_folder(self._offered)
            if not os.path.lexists(link := os.path.join(self._offered, os.path.basename(wheel))):
                os.symlink(wheel, link)

    @property
    def _offered(self) -> str:
        return f"{self.scratch}/offered"

    def resolve(
        self, requirements: Sequence[str], *, alone: bool = False, limits: Sequence[str] = (), sources: bool = False
    ) -> list[Release]:
        """The wheels that the requirements would bring, with torch and the staging folder held as they are.

        With `sources`, the list may have a release with no wheel, and is whole only once that has been built.
        """
        torch = self.present.get("torch")
        hold = [line for line in (*self.wishlist.constraints, *limits) if not (torch and name_in(line) == "torch")]
        hold += (
            f"{package.name}=={package.version}" for package in filter(None, (torch, *self.staging.packages.values()))
        )
        if os.path.isdir(self._offered):
            hold.append(f"--find-links {Path(self._offered).as_uri()}")
        if sources:
            releases = resolve_up_to_a_source(self.installer, requirements, hold)
        else:
            releases = self.installer.resolve(requirements, hold, alone=alone)
        if not alone:
            # uv would fetch again what a venv takes from its base.
            present = self.present
            releases = [release for release in releases if self.is_new(release, present) or not release.has_wheel]
        if self.python.torch and any(release.name == "torch" for release in releases):
            raise InstallerError(f"cannot resolve {' '.join(requirements)} without replacing torch")
        return releases

    def verdicts(self, planned: Planned) -> dict[str, PackageVerdict]:
        """What the files of the staged packages say of them."""
        return {verdict.name: verdict for verdict in judge_folder(self.staging.site, planned, self.env)}
