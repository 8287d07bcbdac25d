"""Who governs the served Python's packages, and which installer it has."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping
from typing import Literal

from cudafix.model.change import Keeper, KeeperKind
from cudafix.model.variables import absolute_entries, command_paths
from cudafix.system.files import is_program, read_or_empty

_LOCK_FILES: dict[str, KeeperKind] = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
}
_YES = "(1|true|yes|on)"
_PIP_INDEX = ("PIP_INDEX_URL", "PIP_NO_INDEX")
_UV_INDEX = ("UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_FIND_LINKS", "UV_CONFIG_FILE")


def keeper_of(prefix: str, base: str, stdlib: str, site: str, env: Mapping[str, str]) -> Keeper | None:
    """What stands against changing this Python with pip, or None. `site` is where pip would install."""
    if prefix == base:
        governed = _pixi(prefix) or _distribution(stdlib, env)
    else:
        governed = _lock_file(prefix, env) or _poetry(prefix, env)
    return governed or _module(prefix, env) or _read_only(site)


def installer_of(prefix: str, has_pip: bool, env: Mapping[str, str]) -> Literal["pip", "uv"]:
    """The installer that the user goes by: uv if it made the environment or there is no pip, else pip."""
    if not any(map(is_program, command_paths("uv", env))):
        return "pip"
    tells_pip, tells_uv = any(map(env.get, _PIP_INDEX)), any(map(env.get, _UV_INDEX))
    if not has_pip or (tells_uv and not tells_pip):
        return "uv"
    # uv reads none of pip's settings.
    if tells_pip and not tells_uv:
        return "pip"
    return "uv" if re.search(r"(?m)^uv *=", read_or_empty(f"{prefix}/pyvenv.cfg")) else "pip"


def _pixi(prefix: str) -> Keeper | None:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        marker = json.loads(read_or_empty(f"{prefix}/conda-meta/pixi"))
        return Keeper("pixi", str(marker["manifest_path"]), str(marker["environment_name"]))
    # Without its marker, by where pixi puts an environment: PROJECT/.pixi/envs/NAME.
    project = os.path.normpath(f"{prefix}/../../..")
    if prefix.startswith(f"{project}/.pixi/") and os.path.isfile(f"{project}/pixi.lock"):
        return Keeper("pixi", project, os.path.basename(prefix))
    return None


def _distribution(stdlib: str, env: Mapping[str, str]) -> Keeper | None:
    """The marker of PEP 668, unless pip is set to override it, as it is in many images."""
    marker = f"{stdlib}/EXTERNALLY-MANAGED"
    if not os.path.isfile(marker) or re.fullmatch(_YES, env.get("PIP_BREAK_SYSTEM_PACKAGES", "").lower()):
        return None
    home = env.get("HOME", "/")
    folders = ("/etc", "/etc/xdg/pip", f"{home}/.pip", f"{env.get('XDG_CONFIG_HOME') or home + '/.config'}/pip")
    files = [env.get("PIP_CONFIG_FILE", ""), *(f"{folder}/pip.conf" for folder in folders)]
    override = re.compile(rf"(?mi)^break[-_]system[-_]packages *[=:] *{_YES}\s*$")
    return None if any(override.search(read_or_empty(path)) for path in files) else Keeper("external", marker)


def _lock_file(prefix: str, env: Mapping[str, str]) -> Keeper | None:
    """The lock file of the project that syncs this venv. Any other venv in a project's folder is the user's own."""
    # pipenv keeps its venvs elsewhere, each with a note of its project.
    projects = [read_or_empty(f"{prefix}/.project").strip()]
    parent = os.path.dirname(prefix)
    if prefix == os.path.join(parent, ".venv"):
        projects.append(parent)
    if chosen := env.get("UV_PROJECT_ENVIRONMENT"):
        projects += (folder for folder in (parent, env.get("PWD", "")) if os.path.join(folder, chosen) == prefix)
    for project in filter(os.path.isabs, projects):
        for name, kind in _LOCK_FILES.items():
            if os.path.isfile(f"{project}/{name}"):
                return Keeper(kind, f"{project}/{name}")
    return None


def _poetry(prefix: str, env: Mapping[str, str]) -> Keeper | None:
    """Poetry's claim on a venv in its own store, which does not say what project it is for."""
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME', '')}/.cache"
    store = env.get("POETRY_VIRTUALENVS_PATH") or f"{env.get('POETRY_CACHE_DIR') or cache + '/pypoetry'}/virtualenvs"
    return Keeper("poetry", "poetry.lock") if os.path.dirname(prefix) == os.path.normpath(store) else None


def _module(prefix: str, env: Mapping[str, str]) -> Keeper | None:
    """The loaded modulefile that names this Python's folder. Those that cudafix wrote serve it, and do not own it."""
    if prefix in ("/", "/usr", "/usr/local"):
        return None
    naming = re.compile(re.escape(prefix) + r"(/bin)?/?(?![\w./-])")
    for path in absolute_entries(env, "_LMFILES_"):
        text = read_or_empty(path)
        if naming.search(text) and "Written by cudafix" not in text:
            return Keeper("module", path)
    return None


def _read_only(site: str) -> Keeper | None:
    while not os.path.exists(site):
        site = os.path.dirname(site)
    # root may write anywhere, but a folder with no write bit was closed on purpose.
    is_open = os.access(site, os.W_OK) and os.stat(site).st_mode & 0o222
    return None if is_open else Keeper("read-only", site)
