"""What the served Python takes from the modules that are loaded, and would lack in a job that loads none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cudafix.model.digests import fingerprint
from cudafix.model.environment import users_own
from cudafix.model.errors import CudafixError
from cudafix.model.libraries import DRIVER_LIBRARY, Loader
from cudafix.model.python import ModuleNeeds, Python
from cudafix.model.record import record
from cudafix.model.variables import PYTHON_PATH_VARIABLES, absolute_entries, gained_entries
from cudafix.model.versions import version
from cudafix.probe.libraries import library_version
from cudafix.probe.load_order import linking_of
from cudafix.state import stored
from cudafix.state.home import MODULES
from cudafix.system.stamps import stamps_of

_LIBRARY_PATH = "LD_LIBRARY_PATH"
_BEARING = ("LOADEDMODULES", "PATH", "PYTHONHOME", _LIBRARY_PATH, *PYTHON_PATH_VARIABLES)


@record
class _Entry:
    seen: str
    """A digest of the environment and folders that the needs were read from."""
    needs: ModuleNeeds


def recalled_needs(executable: str | None, env: Mapping[str, str], home: str) -> ModuleNeeds | None:
    """The needs that an earlier run found, if the modules are gone and the Python or the script rests on them."""
    entry = stored.load(_Entry, _path(home, executable)) if executable else None
    if entry is None or not all(map(os.path.exists, entry.needs.libraries)):
        return None
    needs, base = entry.needs, users_own(env)
    folders = absolute_entries(base, _LIBRARY_PATH)
    names = map(os.path.basename, needs.to_start)
    cannot_start = not all(any(os.path.exists(f"{folder}/{name}") for folder in folders) for name in names)
    carried = {path for name in PYTHON_PATH_VARIABLES for path in needs.paths.get(name, ())}
    by_script = {path for name in PYTHON_PATH_VARIABLES for path in gained_entries(name, base, env)}
    return needs if cannot_start or carried & by_script else None


def read_needs(python: Python, loader: Loader, env: Mapping[str, str], home: str, refresh: bool) -> ModuleNeeds | None:
    """The needs of a Python in `env`, which has no script in it; None if it takes nothing from a module."""
    if not env.get("LOADEDMODULES"):
        return None
    from cudafix.probe.modules.tool import find_module_tool

    tool = find_module_tool(env)
    if tool is None:
        return None
    folders = [*python.sites, *absolute_entries(env, _LIBRARY_PATH)]
    seen = fingerprint([env.get(name) for name in _BEARING], stamps_of(folders))
    entry = stored.load(_Entry, _path(home, python.executable))
    if refresh or entry is None or entry.seen != seen:
        # Sticky modules too: a job may start without even those.
        bare = tool.after(env, "--force", "purge")[0] or env
        entry = _Entry(seen, _needs(python, loader, bare, env))
        with contextlib.suppress(CudafixError):
            stored.save(_path(home, python.executable), entry)
    return entry.needs if entry.needs != ModuleNeeds() else None


def _needs(python: Python, loader: Loader, bare: Mapping[str, str], env: Mapping[str, str]) -> ModuleNeeds:
    paths = {}
    for name in PYTHON_PATH_VARIABLES:
        if given := gained_entries(name, bare, env):
            # The user's entries ahead of the modules' come along, or the script would turn their order round.
            entries = absolute_entries(env, name)
            paths[name] = tuple(entries[: entries.index(given[-1]) + 1])
    home = env.get("PYTHONHOME") if env.get("PYTHONHOME") != bare.get("PYTHONHOME") else None
    to_start: list[str] = []
    libraries: list[str] = []
    if folders := gained_entries(_LIBRARY_PATH, bare, env):
        to_start = _needed_from(folders, [os.path.realpath(python.executable)], ())
        objects = list(_shared_objects(python.sites))
        wanted = _needed_from(folders, objects, map(os.path.basename, objects))
        own = os.path.dirname(os.path.dirname(os.path.realpath(python.executable)))
        # libpython of the same version is still another build than the system's.
        to_start = [path for path in to_start if _is_within(path, own) or not _system_serves(loader, path)]
        libraries = [*to_start, *(path for path in wanted if not _system_serves(loader, path))]
    folder = os.path.dirname(python.executable)
    rests_on_modules = libraries or paths or home
    if folder in gained_entries("PATH", bare, env) or (rests_on_modules and python.found_by == "VIRTUAL_ENV"):
        paths["PATH"] = (folder,)
    return ModuleNeeds(tuple(dict.fromkeys(libraries)), tuple(to_start), paths, home)


def _shared_objects(sites: Sequence[str]) -> Iterator[str]:
    """The compiled modules and libraries that can be imported from these folders, or that lie beside them."""
    for site in sites:
        for folder, below, names in os.walk(site):
            # The base Python's own packages are out of a venv's sight, or else among `sites` themselves.
            below[:] = [name for name in below if name not in ("__pycache__", "include", "site-packages")]
            yield from (os.path.join(folder, name) for name in names if name.endswith(".so") or ".so." in name)


def _needed_from(folders: Sequence[str], objects: Sequence[str], own_names: Iterable[str]) -> list[str]:
    """The libraries in these folders that the objects need, however indirectly. The driver's are never among them."""
    settled, found, unread = set(own_names), [], list(objects)
    while unread:
        for name in sorted(set(linking_of(unread.pop()).needed) - settled):
            settled.add(name)
            path = next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), None)
            if path and "/" not in name and not DRIVER_LIBRARY.match(name):
                found.append(path)
                unread.append(path)
    return sorted(found)


def _system_serves(loader: Loader, path: str) -> bool:
    """Whether the system has this library, and no older. Every program would load a copy that the script carried."""
    system = loader.from_system(os.path.basename(path))
    return system is not None and version(library_version(system.path) or "0") >= version(library_version(path) or "0")


def _is_within(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(folder, ""))


def _path(home: str, executable: str) -> str:
    return stored.record_path(home, MODULES, ["python", os.path.dirname(executable)])
