"""Read the settings that tell what a site wants of a job."""

from __future__ import annotations

from typing import Any

from cudafix.inputs.options import parse_srun_args
from cudafix.model.cluster import OWN_FLAGS, SubmitRule
from cudafix.model.errors import InputError
from cudafix.model.json_records import from_json


def omitted_flags(key: str, value: Any, *_: object) -> tuple[str, ...]:
    """The value of an `omit`, where `--gres` is as good as `gres`."""
    names = tuple(text.strip().lower().removeprefix("--") for text in _texts(key, value))
    if unknown := [name for name in names if name not in OWN_FLAGS]:
        raise InputError(f"{key}: cudafix passes no --{unknown[0]}", f"Choose from {', '.join(OWN_FLAGS)}.")
    return names


def partition_rules(key: str, value: Any, *_: object) -> tuple[SubmitRule, ...]:
    return tuple(SubmitRule(*_rule(f"{key}.{name}", table), partition=name) for name, table in _tables(key, value))


def gpu_rules(key: str, value: Any, *_: object) -> tuple[SubmitRule, ...]:
    return tuple(SubmitRule(*_rule(f"{key}.{name}", table), gpu=name) for name, table in _tables(key, value))


def _tables(key: str, value: Any) -> list[tuple[str, dict[str, Any]]]:
    if not isinstance(value, dict) or not all(name.strip() and isinstance(value[name], dict) for name in value):
        raise InputError(f"{key} should have a table for each name", f'Such as [{key}.h100], with srun_args = ["-Ax"].')
    return [(name.strip(), table) for name, table in value.items()]


def _rule(key: str, table: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """One table's arguments, and the flags that it leaves out."""
    values = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    args = parse_srun_args(_texts(f"{key}.srun_args", values.pop("srun_args", [])))
    omit = omitted_flags(f"{key}.omit", values.pop("omit", []))
    if values:
        raise InputError(f"there is no setting {key}.{min(values)}", "The table takes srun_args and omit.")
    return args, omit


def _texts(key: str, value: Any) -> tuple[str, ...]:
    return from_json(tuple[str, ...], [value] if isinstance(value, str) else value, key)
