"""The served Python: which one it is, and what it has installed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal

from cudafix.data.frameworks import FRAMEWORKS, frameworks_among
from cudafix.model.errors import InputError
from cudafix.model.jit_caches import JIT_CACHES
from cudafix.model.python import OLDEST_SERVED, OwnParts, Python
from cudafix.model.variables import command_paths
from cudafix.probe.libraries import library_at
from cudafix.probe.python.keeper import installer_of, keeper_of
from cudafix.probe.python.locks import stale_locks
from cudafix.probe.python.own_parts import conda_jax_plugin, noexec_folders, own_parts
from cudafix.probe.python.torch import read_torch
from cudafix.probe.python.wheels import installed_packages, wheel_trees
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.answers import ask_python
from cudafix.system.files import is_program, read_or_empty

# find_spec locates a package without running any of it.
_QUESTION = f"""
import os, sysconfig
modules, lacks_setuptools = {{}}, False
if sys.version_info >= {OLDEST_SERVED}:
    from importlib.util import find_spec
    lacks_setuptools = find_spec("setuptools") is None
    for name, others in {[(row.name, row.other_modules) for row in FRAMEWORKS.values()]}:
        spec = find_spec(name) or next(filter(None, map(find_spec, others)), None)
        if spec and spec.origin and spec.submodule_search_locations:
            modules[name] = list(spec.submodule_search_locations)[0]
folders = filter(os.path.isdir, [sys.prefix] + sys.path + list(modules.values()))
answer = dict(
    identities=[(path, os.stat(path).st_dev, os.stat(path).st_ino) for path in folders if os.path.isabs(path)],
    version=tuple(sys.version_info[:3]), executable=sys.executable, path=sys.path, modules=modules,
    prefix=sys.prefix, base=getattr(sys, "base_prefix", sys.prefix), include=sysconfig.get_path("include"),
    lacks_setuptools=lacks_setuptools,
    multiarch=sysconfig.get_config_var("MULTIARCH"), stdlib=sysconfig.get_path("stdlib"),
    purelib=sysconfig.get_path("purelib"))
"""
_HINT = "Give --python the path of an interpreter, or of a venv or conda environment."


def probe_python(env: Mapping[str, str], chosen: str | None, cache: ProbeCache | None = None) -> Python | str | None:
    """Returns the Python to serve; else why the default one cannot be served, or None if there is none."""
    executable, found_by = locate_python(env, chosen)
    if executable is None:
        return None
    answer = _ask(executable, env)
    if not isinstance(answer, str):
        if not _shares_our_files(answer):
            return _wrapper(executable, answer, found_by)
        return _describe(answer, found_by, env, cache or ProbeCache())
    failure = f"the Python of {found_by}, {executable}, cannot be served: {answer}"
    if chosen is not None:
        raise InputError(failure, _HINT)
    return failure


def locate_python(env: Mapping[str, str], chosen: str | None) -> tuple[str | None, str]:
    if chosen is not None:
        if os.path.isdir(chosen):
            places = [os.path.join(os.path.abspath(chosen), "bin", name) for name in ("python", "python3")]
        else:
            places = [os.path.abspath(chosen)] if "/" in chosen else command_paths(chosen, env)
        if executable := next(filter(is_program, places), None):
            return executable, "--python"
        raise InputError(f"--python {chosen}: no Python interpreter is there", _HINT)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.path.isabs(env.get(name, "")) and is_program(f"{env[name]}/bin/python"):
            return os.path.normpath(f"{env[name]}/bin/python"), name
    return next(filter(is_program, command_paths("python3", env)), None), "PATH"


def _ask(executable: str, env: Mapping[str, str]) -> dict[str, Any] | str:
    """Returns the interpreter's answer, or why there is none."""
    reply = ask_python(executable, _QUESTION, env)
    answer: dict[str, Any] | None = reply.answer
    if answer is None:
        result = reply.result
        # Another program's complaint quotes our question.
        return "it is not a Python interpreter" if result.ok or "find_spec(name)" in result.stderr else result.complaint
    if tuple(answer["version"]) < OLDEST_SERVED:
        return "it is {}.{}, and cudafix serves {}.{} or newer".format(*answer["version"][:2], *OLDEST_SERVED)
    return answer


def _shares_our_files(answer: Mapping[str, Any]) -> bool:
    """Whether the folders that the interpreter imports from are the ones that we see at those paths."""
    try:
        seen = ((os.stat(path), identity) for path, *identity in answer["identities"])
        return all([ours.st_dev, ours.st_ino] == identity for ours, identity in seen)
    except OSError:
        return False


def _wrapper(executable: str, answer: Mapping[str, Any], found_by: str) -> Python:
    """A Python that runs in a container, whose paths would mean other files here."""
    prefix, version = os.path.dirname(os.path.dirname(executable)), ".".join(map(str, answer["version"]))
    return Python(executable, version, prefix, "system", found_by, in_container=tuple(answer["modules"]))


def _describe(answer: Mapping[str, Any], found_by: str, env: Mapping[str, str], cache: ProbeCache) -> Python:
    prefix, base, include = answer["prefix"], answer["base"], answer["include"]
    sites = list(dict.fromkeys(filter(os.path.isabs, answer["path"])))
    packages = conda_jax_plugin(prefix) | installed_packages(sites)
    is_conda = os.path.isdir(f"{base}/conda-meta")
    kind: Literal["venv", "conda", "system"] = "venv" if prefix != base else "conda" if is_conda else "system"
    # A wheel's script lands in the bin that is three levels above its site-packages.
    beside = (os.path.normpath(f"{site}/../../../bin/ninja") for site in sites if site.endswith("-packages"))
    ninjas = [f"{prefix}/bin/ninja", *beside]
    wheels, modules = wheel_trees(sites, packages), answer["modules"]
    compiles_at_run_time = any(row.takes_own_parts for row in frameworks_among(modules))
    version = ".".join(map(str, answer["version"]))
    torch = read_torch(modules["torch"], cache) if "torch" in modules else None
    jit_packages = (cache.package for cache in JIT_CACHES)
    return Python(
        executable=answer["executable"],
        version=version,
        prefix=prefix,
        kind=kind,
        found_by=found_by,
        keeper=keeper_of(prefix, base, answer["stdlib"], answer["purelib"], env),
        installer=installer_of(prefix, any(os.path.isdir(f"{site}/pip") for site in sites), env),
        include=include if os.path.isfile(f"{include}/Python.h") else None,
        outside_headers=_outside_headers(include, answer["multiarch"]),
        own_libstdcxx=library_at(f"{base}/lib/libstdc++.so.6") if is_conda else None,
        ninja=next(filter(is_program, ninjas), None),
        packages=packages,
        modules=modules,
        sites=tuple(sites),
        lacks_setuptools=answer["lacks_setuptools"],
        wheels=wheels,
        torch=torch,
        jit_packages=tuple(name for name in jit_packages if any(os.path.isdir(f"{site}/{name}") for site in sites)),
        stale_locks=stale_locks(torch, version, env),
        own_parts=own_parts(prefix if kind == "conda" else None, wheels, packages, sites, env)
        if compiles_at_run_time
        else OwnParts(),
        noexec_folders=noexec_folders(env) if "triton" in modules else {},
    )


def _outside_headers(include: str, multiarch: str | None) -> dict[str, str]:
    """Where the headers are that Python.h needs from elsewhere: Debian's second folder, and 3.8's crypt.h."""
    parent, own = os.path.split(include)
    places = {f"{multiarch}/{own}": [parent]} if multiarch else {}
    if "<crypt.h>" in read_or_empty(f"{include}/Python.h"):
        places["crypt.h"] = ["/usr/include", parent]
    return {name: path for name in places for folder in places[name] if os.path.exists(path := f"{folder}/{name}")}
