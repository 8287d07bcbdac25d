"""Packages unpacked beside the served Python, where builds and proofs can import them before anything is installed."""

from __future__ import annotations

import contextlib
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from email.parser import BytesHeaderParser

from packaging.requirements import InvalidRequirement, Requirement

from cudafix.install.wheels.contents import Package, packages_in
from cudafix.install.wheels.installer import Installer
from cudafix.model.change import name_in
from cudafix.model.errors import InputError
from cudafix.model.python import Python
from cudafix.model.record import record
from cudafix.model.versions import short
from cudafix.system.files import make_folder


@record
class Staging:
    installer: Installer
    root: str

    @property
    def site(self) -> str:
        return self.root + self.installer.sites[0]

    @property
    def packages(self) -> dict[str, Package]:
        return {package.name: package for package in packages_in(self.root + site for site in self.installer.sites)}

    def add(self, wheels: Sequence[str]) -> None:
        """Unpack wheel files or pinned releases, each in place of any other copy in the staging folder."""
        for wheel in wheels:
            self.drop(name_in(os.path.basename(wheel).partition("-")[0] if wheel.endswith(".whl") else wheel))
        if wheels:
            self.installer.unpack(wheels, self.root)

    def drop(self, name: str) -> None:
        if package := self.packages.get(name):
            for path in sorted(package.files):
                with contextlib.suppress(OSError):
                    os.unlink(path)
                    os.removedirs(os.path.dirname(path))
            make_folder(self.site)

    def before(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` with the staging folder's packages and programs found first."""
        make_folder(self.site)
        first = {"PYTHONPATH": self.site, "PATH": f"{self.root}{self.installer.python.prefix}/bin"}
        return {**env, **{name: ":".join(filter(None, [entry, env.get(name)])) for name, entry in first.items()}}


@record
class WheelFile:
    path: str
    name: str
    version: str
    requires: tuple[str, ...]
    members: tuple[str, ...]

    @classmethod
    def read(cls, path: str) -> WheelFile:
        try:
            with zipfile.ZipFile(path) as wheel:
                members = tuple(wheel.namelist())
                metadata = next(
                    name for name in members if name.endswith(".dist-info/METADATA") and name.count("/") == 1
                )
                fields = BytesHeaderParser().parsebytes(wheel.read(metadata))
        except (OSError, StopIteration, zipfile.BadZipFile):
            raise InputError(f"{path} is not a wheel that can be read") from None
        return cls(
            path, name_in(fields["Name"]), fields["Version"], tuple(fields.get_all("Requires-Dist", ())), members
        )

    @classmethod
    def read_if_whole(cls, path: str) -> WheelFile | None:
        with contextlib.suppress(InputError):
            return cls.read(path)
        return None

    @property
    def compiles_when_run(self) -> bool:
        """It ships CUDA sources and no compiled code."""
        return any(name.endswith(".cu") for name in self.members) and not any(".so" in name for name in self.members)


def applying(lines: Iterable[str], python: Python, extras: Sequence[str] = ()) -> list[Requirement]:
    """The requirements that hold for this Python with these extras."""
    known = {"python_version": short(python.version), "python_full_version": python.version}
    found = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            raise InputError(f"the package has the requirement {line!r}, which is not valid") from None
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate(known | {"extra": extra}) for extra in ("", *extras)):
            found.append(requirement)
    return found
