"""NVIDIA's wheels in a Python's site-packages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.libraries import library_of_file
from cudafix.model.libraries import Listing
from cudafix.model.python import WheelTree
from cudafix.probe.libraries import list_folder
from cudafix.system.files import names_in

_CUDA_PACKAGE = re.compile("|".join(["nvidia-|cuda-|ninja$", *(row.package_pattern for row in FRAMEWORKS.values())]))


def installed_packages(sites: Iterable[str]) -> dict[str, str]:
    """Names and versions from the dist-info folders; the first folder on the path wins."""
    packages: dict[str, str] = {}
    for entry in (entry for site in sites for entry in names_in(site)):
        if match := re.fullmatch(r"([^-]+)-([^-]+)(-py[\d.]+)?\.(dist|egg)-info", entry):
            name = re.sub(r"[_.]+", "-", match[1]).lower()
            if _CUDA_PACKAGE.match(name) and _is_version(match[2]):
                packages.setdefault(name, match[2])
    return packages


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def wheel_trees(sites: Iterable[str], packages: Mapping[str, str]) -> tuple[WheelTree, ...]:
    trees = []
    for site in sites:
        for name in names_in(os.path.join(site, "nvidia")):
            folder = os.path.join(site, "nvidia", name)
            include = list_folder(f"{folder}/include", lambda entry: not entry.startswith("__"))
            lib = list_folder(f"{folder}/lib", lambda entry: entry.startswith("lib"))
            if include.names or lib.names or os.path.isdir(f"{folder}/bin"):
                trees.append(WheelTree(name, _majors(name, packages), include, with_wheel_versions(lib, packages)))
    return tuple(trees)


def _majors(tree: str, packages: Mapping[str, str]) -> tuple[int, ...]:
    """The CUDA majors whose wheels installed into this folder. Two can share, and overwrite, one."""
    if match := re.fullmatch(r"cu(\d+)", tree):
        return (int(match[1]),)
    owner = re.compile(rf"nvidia-{re.escape(tree.replace('_', '-'))}-cu(\d+)")
    return tuple(sorted(int(match[1]) for match in map(owner.fullmatch, packages) if match))


def with_wheel_versions(listing: Listing, packages: Mapping[str, str]) -> Listing:
    """A wheel's libraries carry only a major in their names; the rest is the wheel's version."""
    unified = re.search(r"/nvidia/cu\d+/lib$", listing.path)
    versions = {}
    for name in listing.sonames:
        library = library_of_file(name)
        wheels = library.wheels.items() if library else ()
        # From CUDA 13 on, the toolkit's wheels share one folder and their names have no suffix.
        owners = [wheel for cuda, wheel in wheels if wheel.endswith(f"-cu{cuda}") != bool(unified)]
        major = name.partition(".so.")[2].partition(".")[0]
        for package in owners:
            if packages.get(package, "").startswith(f"{major}."):
                versions[name] = packages[package]
    return replace(listing, versions=versions)
