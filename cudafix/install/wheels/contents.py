"""Which files each installed package owns, and so which files a change takes away and brings."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from cudafix.model.change import name_in
from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.system.files import names_in, read_or_empty

_LIMIT = 256 << 20


@record
class Package:
    name: str
    version: str
    metadata: str
    """Its dist-info or egg-info."""

    @cached_property
    def files(self) -> frozenset[str]:
        """The paths that its installer recorded, and all of its metadata, whether or not they still exist."""
        site = os.path.dirname(self.metadata)
        rows = csv.reader(read_or_empty(f"{self.metadata}/RECORD", _LIMIT).splitlines())
        paths = [os.path.join(site, row[0]) for row in rows if row]
        legacy = read_or_empty(f"{self.metadata}/installed-files.txt", _LIMIT).splitlines()
        paths += (os.path.join(self.metadata, name) for name in legacy)
        paths += (os.path.join(folder, name) for folder, _, names in os.walk(self.metadata) for name in names)
        if not os.path.isdir(self.metadata):
            paths.append(self.metadata)
        return frozenset(map(os.path.normpath, paths))


@record
class Swap:
    """The files that one change takes away and brings."""

    sites: tuple[str, ...]
    old: frozenset[str]
    new: dict[str, str]
    """The unpacked copy of each new file, by the path that it is to have."""


def packages_in(sites: Iterable[str]) -> list[Package]:
    """Every package with metadata in these folders. A name comes twice if two releases claim to be there."""
    found = []
    for site in dict.fromkeys(map(os.path.realpath, sites)):
        for entry in names_in(site):
            stem, extension = os.path.splitext(entry)
            if extension in (".dist-info", ".egg-info"):
                name, _, rest = stem.partition("-")
                found.append(Package(name_in(name), rest.partition("-")[0], os.path.join(site, entry)))
    return found


def condas_among(packages: Sequence[Package], prefix: str) -> list[Package]:
    """The packages that conda installed, by its own records. One that pip has since replaced is not among them."""
    records = [name for name in names_in(f"{prefix}/conda-meta") if name.endswith(".json")]
    owned: set[str] = set()
    for name in records:
        try:
            files = json.loads(read_or_empty(f"{prefix}/conda-meta/{name}", _LIMIT))["files"]
        except (KeyError, TypeError, ValueError):
            continue
        owned.update(part for path in files if "-info" in path for part in path.split("/"))
    return [
        package
        for package in packages
        if os.path.basename(package.metadata) in owned
        or read_or_empty(f"{package.metadata}/INSTALLER").strip() == "conda"
    ]


def swap_for(prefix: str, sites: Sequence[str], root: str, remove: Collection[str] = ()) -> Swap:
    """The swap that installs what is unpacked below `root`, and uninstalls the packages named in `remove`."""
    root = os.path.realpath(root)
    unpacked = packages_in(root + site for site in sites)
    real_sites = {site: os.path.realpath(site) for site in sites}
    new = {}
    for copy in (path for package in unpacked for path in package.files if os.path.isfile(path)):
        path = copy.removeprefix(root)
        # As packages_in gives it, where lib64 or the prefix is a link.
        site = next((site for site in sites if path.startswith(f"{site}/")), None)
        folder, real = (site, real_sites[site]) if site else (prefix, os.path.realpath(prefix))
        new[real + path.removeprefix(folder)] = copy
    names = {*remove, *(package.name for package in unpacked)}
    installed = packages_in(sites)
    leaving = {path for package in installed if package.name in names for path in package.files}
    # pip would delete a file that another package also owns, and so damage that one.
    staying = {path for package in installed if package.name not in names for path in package.files}
    old = frozenset(path for path in leaving - staying if os.path.islink(path) or os.path.isfile(path))
    _refuse_outside([*old, *new], [os.path.realpath(prefix), *real_sites.values()])
    return Swap(tuple(real_sites.values()), old, new)


def _refuse_outside(paths: Iterable[str], roots: Sequence[str]) -> None:
    """Raise if a path lies outside the environment, or a linked folder leads out of it, maybe into another one."""
    # A site-packages has its scripts and data three folders up, which for the user's own is not in the prefix.
    above = (os.path.normpath(f"{root}/../../..") for root in roots[1:])
    inside = tuple(os.path.join(root, "") for root in (*roots, *above))
    for folder in sorted(set(map(os.path.dirname, paths))):
        if not os.path.join(os.path.realpath(folder), "").startswith(inside):
            raise CudafixError(
                f"{folder} leads out of the environment, to {os.path.realpath(folder)}; nothing was changed"
            )
