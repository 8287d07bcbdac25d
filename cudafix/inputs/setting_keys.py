"""The table of settings, and the check of each one's value."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from cudafix.data import load
from cudafix.data.tables import Release, plain_gpu_name
from cudafix.inputs.values import VERSION, parse_srun_args
from cudafix.model.arch import Arch
from cudafix.model.cluster import OWN_FLAGS, SubmitRule
from cudafix.model.errors import InputError
from cudafix.model.json_records import from_json
from cudafix.model.packages import canonical
from cudafix.state.home import user_home

_TOOLKIT_VERSION = re.compile(rf"(?:cuda[ /_-]?)?v?{VERSION}", re.IGNORECASE)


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
        match = _TOOLKIT_VERSION.fullmatch(text)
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


def _omitted_flags(key: str, value: Any, *_: object) -> tuple[str, ...]:
    """The value of an `omit`, where `--gres` is as good as `gres`."""
    names = tuple(text.strip().lower().removeprefix("--") for text in _texts(key, value))
    if unknown := [name for name in names if name not in OWN_FLAGS]:
        raise InputError(f"{key}: cudafix passes no --{unknown[0]}", f"Choose from {', '.join(OWN_FLAGS)}.")
    return names


def _partition_rules(key: str, value: Any, *_: object) -> tuple[SubmitRule, ...]:
    return tuple(SubmitRule(*_rule(f"{key}.{name}", table), partition=name) for name, table in _tables(key, value))


def _gpu_rules(key: str, value: Any, *_: object) -> tuple[SubmitRule, ...]:
    return tuple(SubmitRule(*_rule(f"{key}.{name}", table), gpu=name) for name, table in _tables(key, value))


def _tables(key: str, value: Any) -> list[tuple[str, dict[str, Any]]]:
    if not isinstance(value, dict) or not all(name.strip() and isinstance(value[name], dict) for name in value):
        raise InputError(f"{key} should have a table for each name", f'Such as [{key}.h100], with srun_args = ["-Ax"].')
    return [(name.strip(), table) for name, table in value.items()]


def _rule(key: str, table: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """One table's arguments, and the flags that it leaves out."""
    values = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    args = parse_srun_args(_texts(f"{key}.srun_args", values.pop("srun_args", [])))
    omit = _omitted_flags(f"{key}.omit", values.pop("omit", []))
    if values:
        raise InputError(f"there is no setting {key}.{min(values)}", "The table takes srun_args and omit.")
    return args, omit


# By its name in the file: the field of Settings, and the check that gives its value.
KEYS: dict[str, tuple[str, Callable[[str, Any, str, Mapping[str, str]], Any]]] = {
    "search": ("search", _paths),
    "toolkits.prefer": ("preferred_toolkits", _toolkits),
    "toolkits.ban": ("banned_toolkits", _toolkits),
    "modules.enabled": ("use_modules", _switch),
    "modules.names": ("module_names", _texts),
    "packages.ignore": ("ignored_packages", _packages),
    "slurm.srun_args": ("srun_args", _texts),
    "slurm.omit": ("omitted_flags", _omitted_flags),
    "slurm.gpus": ("gpu_rules", _gpu_rules),
    "slurm.partitions": ("partition_rules", _partition_rules),
    "slurm.snapshots": ("site_snapshots", _paths),
    "slurm.queue_wait": ("queue_wait", _count),
    "slurm.snapshot_days": ("snapshot_days", _count),
    "compatibility.gpus": ("gpus", _gpus),
    "compatibility.releases": ("releases", _releases),
}
