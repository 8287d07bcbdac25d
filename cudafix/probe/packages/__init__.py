"""Read the served Python's packages from their files, importing none of them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from cudafix.data.libraries import is_cuda_library
from cudafix.model.packages import Distribution
from cudafix.model.python import Python
from cudafix.model.variables import absolute_entries, system_library_folders
from cudafix.probe.sources import LD_CACHE
from cudafix.state.package_cache import Watch, cached_distributions, keep_distributions
from cudafix.system.files import read_or_empty
from cudafix.system.stamps import probing_code

_MANY_ENTRIES = 800


def with_packages(
    python: Python, env: Mapping[str, str], machine: str, home: str | None, *, refresh: bool = False
) -> Python:
    """Returns the Python with its distributions. What was read is cached under `home`, if there is one."""
    return _having(python, _distributions(python, machine, home, refresh), env, machine)


def with_folder(python: Python, folder: str, env: Mapping[str, str], machine: str) -> Python:
    """Returns the Python as it would be with the packages of a folder installed in place of its own."""
    from cudafix.probe.packages.reading import read_distributions

    found = read_distributions(replace(python, sites=(folder, *python.sites)), machine, Watch(), all_in=folder)
    replacing = (replace(package, hides=None) if package.site == folder else package for package in found)
    return _having(python, tuple(replacing), env, machine)


def _having(python: Python, found: tuple[Distribution, ...], env: Mapping[str, str], machine: str) -> Python:
    wanted = {name for package in found for part in package.parts for name in part.outside if not is_cuda_library(name)}
    return replace(python, distributions=found, outside_libraries=_found_by_loader(wanted, env, machine))


def _distributions(python: Python, machine: str, home: str | None, refresh: bool) -> tuple[Distribution, ...]:
    key = (python.prefix, python.version, python.sites, machine)
    made_by = probing_code()
    if home and not refresh and (cached := cached_distributions(home, key, made_by)) is not None:
        return cached
    from cudafix.probe.packages.reading import read_distributions

    watch = Watch()
    found = read_distributions(python, machine, watch)
    # A small environment with no GPU code is read as quickly as the cache, and then a plan writes nothing.
    is_large = len(watch.files) + sum(len(watch.names(site)) for site in python.sites) > _MANY_ENTRIES
    if home and (found or is_large):
        keep_distributions(home, key, made_by, found, watch)
    return found


def _found_by_loader(names: set[str], env: Mapping[str, str], machine: str) -> tuple[str, ...]:
    """Returns those of the libraries that LD_LIBRARY_PATH, the default folders or the ld cache give."""
    folders = [*absolute_entries(env, "LD_LIBRARY_PATH"), *system_library_folders(machine)]
    found = {name for name in names if any(os.path.exists(os.path.join(folder, name)) for folder in folders)}
    cache = read_or_empty(LD_CACHE) if names - found else ""
    return tuple(sorted(name for name in names if name in found or f"/{name}\0" in cache))
