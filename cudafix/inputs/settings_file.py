"""Read the site's settings file, then the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from cudafix.data import load
from cudafix.data.tables import Release, plain_gpu_name
from cudafix.inputs.submit_rules import gpu_rules, omitted_flags, partition_rules
from cudafix.model.arch import Arch
from cudafix.model.errors import InputError
from cudafix.model.json_records import from_json
from cudafix.model.packages import canonical
from cudafix.model.settings import Settings
from cudafix.state.home import user_home
from cudafix.system.files import read_user_text

SITE_FILE = "/etc/cudafix/settings.toml"
_LIMIT = 1 << 20
_LAST_WINS = ("srun_args", "gpu_rules", "partition_rules", "releases")
_VERSION = re.compile(r"(?:cuda[ /_-]?)?v?(\d{1,4}(?:\.\d{1,4}){0,3})(?:\.[x*])?", re.IGNORECASE)


def read_settings(env: Mapping[str, str]) -> Settings:
    settings = Settings()
    for path in _files(env):
        try:
            for key, value in _entries(_parse(path)):
                name, check = _KEYS[key]
                folder = os.path.dirname(path)
                merged = _merged(name, getattr(settings, name), check(key, value, folder, env))
                settings = replace(settings, **{name: merged})
        except InputError as error:
            where = "" if path in error.message else f"settings file {path}: "
            raise InputError(where + error.message, error.hint) from None
    return settings


def _files(env: Mapping[str, str]) -> Iterator[str]:
    """The settings files to read. One that a variable names must be there; one in its usual place need not."""
    home, config = user_home(env), env.get("XDG_CONFIG_HOME", "")
    config = config if os.path.isabs(config) else f"{home}/.config" if home else ""
    usual = {"CUDAFIX_SITE_SETTINGS": SITE_FILE, "CUDAFIX_SETTINGS": config and f"{config}/cudafix/settings.toml"}
    for variable, path in usual.items():
        if env.get(variable):
            yield os.path.abspath(os.path.expanduser(env[variable]))
        elif variable not in env and os.path.exists(path):
            yield path


def _parse(path: str) -> dict[str, Any]:
    import tomlkit

    text = re.sub(r"\r+\n?", "\n", read_user_text(path, "settings file", _LIMIT).strip("\ufeff\x1a\0"))
    try:
        return tomlkit.parse(f"{text}\n").unwrap()
    except (tomlkit.exceptions.TOMLKitError, ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}", 'Text goes in straight quotes: search = ["/opt/apps"]') from None


def _entries(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = above + name.strip().lower().replace("-", "_")
        if key in _KEYS:
            yield key, value
        elif isinstance(value, dict) and any(known.startswith(f"{key}.") for known in _KEYS):
            yield from _entries(value, f"{key}.")
        else:
            import difflib

            close = difflib.get_close_matches(key, _KEYS, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(_KEYS)}."
            raise InputError(f"there is no setting {key}", hint)


def _merged(name: str, earlier: Any, later: Any) -> Any:
    """Two files' values as one, where the later wins. That puts it last for srun and releases, else first."""
    if isinstance(earlier, tuple):
        return (*earlier, *later) if name in _LAST_WINS else (*later, *earlier)
    return earlier | later if isinstance(earlier, dict) else later


def _texts(key: str, value: Any, *_: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if not isinstance(item, str) or not item.strip() or "\0" in item:
            # 12.10 as a TOML number would be read as 12.1.
            raise InputError(f"{key} should be a list of quoted text, and holds {item!r}")
    return tuple(item.strip() for item in items)


def _path(text: str, folder: str, env: Mapping[str, str]) -> str:
    """A path made absolute from the file's own folder. A variable that is not set stays as written."""
    text = re.sub(r"^~(?=/|$)", lambda _: user_home(env) or "~", text)
    text = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda match: env.get(match[1] or match[2]) or match[0], text)
    return os.path.normpath(os.path.join(folder, text))


def _paths(key: str, value: Any, folder: str, env: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(_path(text, folder, env) for text in _texts(key, value))


def _toolkits(key: str, value: Any, folder: str, env: Mapping[str, str]) -> tuple[str, ...]:
    named = []
    for text in _texts(key, value):
        match = _VERSION.fullmatch(text)
        if not match and "/" not in text and not text.startswith("$"):
            raise InputError(f"{key}: {text!r} is neither a version nor a path")
        named.append(match[1] if match else _path(text, folder, env))
    return tuple(named)


def _packages(key: str, value: Any, *_: object) -> tuple[str, ...]:
    return tuple(map(canonical, _texts(key, value)))


def _count(key: str, value: Any, *_: object) -> int:
    if type(value) is not int or not 1 <= value <= 86400:
        raise InputError(f"{key} should be a whole number from 1 to 86400, not {value!r}")
    return value


def _switch(key: str, value: Any, *_: object) -> bool:
    return from_json(bool, value, key)


def _gpus(key: str, value: Any, *_: object) -> dict[str, str]:
    named = from_json(dict[str, str], value, key)
    if not all(map(plain_gpu_name, named)):
        raise InputError(f"{key} has a name with no letter or digit")
    try:
        return {name: Arch(Arch.parse(capability).sm).dotted for name, capability in named.items()}
    except ValueError:
        raise InputError(f'{key} should give each GPU a compute capability, such as "8.6"') from None


def _releases(key: str, value: Any, *_: object) -> tuple[dict[str, Any], ...]:
    """The checked rows for the table of releases. One for a known release needs only what it changes."""
    rows = value if isinstance(value, list) else [value]
    for at, row in enumerate(rows):
        where = f"{key}[{at}]"
        if not isinstance(row, dict) or not re.fullmatch(r"\d+\.\d+", from_json(str, row.get("cuda", ""), where)):
            raise InputError(f'{where} should be a table with a release, such as cuda = "13.4"')
        if unknown := row.keys() - {field.name for field in fields(Release)}:
            raise InputError(f"there is no setting {where}.{min(unknown)}")
        known = {one["cuda"]: one for one in load("releases")["releases"]}.get(row["cuda"], {})
        whole = from_json(Release, known | row, where)
        if not re.fullmatch(r"\d{2,3}[af]?( \d{2,3}[af]?)*", whole.gpu_codes):
            raise InputError(f'{where}.gpu_codes should be like "80 86 90 90a", not {whole.gpu_codes!r}')
    return tuple(rows)


# By its name in the file: the field of Settings, and the check that gives its value.
_KEYS: dict[str, tuple[str, Callable[[str, Any, str, Mapping[str, str]], Any]]] = {
    "search": ("search", _paths),
    "toolkits.prefer": ("preferred_toolkits", _toolkits),
    "toolkits.ban": ("banned_toolkits", _toolkits),
    "modules.enabled": ("use_modules", _switch),
    "modules.names": ("module_names", _texts),
    "packages.ignore": ("ignored_packages", _packages),
    "slurm.srun_args": ("srun_args", _texts),
    "slurm.omit": ("omitted_flags", omitted_flags),
    "slurm.gpus": ("gpu_rules", gpu_rules),
    "slurm.partitions": ("partition_rules", partition_rules),
    "slurm.snapshots": ("site_snapshots", _paths),
    "slurm.queue_wait": ("queue_wait", _count),
    "slurm.snapshot_days": ("snapshot_days", _count),
    "compatibility.gpus": ("gpus", _gpus),
    "compatibility.releases": ("releases", _releases),
}
