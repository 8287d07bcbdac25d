"""A pixi manifest as data, whether it is a pixi.toml or the [tool.pixi] tables of a pyproject.toml."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cudafix.model.errors import InputError

NAME = "cudafix"
"""Of our feature, and of the environment that has it alone."""
PIXI_TOML, PYPROJECT = "pixi.toml", "pyproject.toml"
ELSEWHERE = "or give --dir another folder."


def parse(text: str, path: str) -> dict[str, Any]:
    try:
        return tomlkit.parse(text.removeprefix("\ufeff")).unwrap()
    except TOMLKitError as error:
        raise InputError(f"{path} is not valid TOML: {error}", f"Correct it, {ELSEWHERE}") from None


def pixi_keys(path: str) -> tuple[str, ...]:
    """The keys that lead to pixi's tables in this file."""
    return ("tool", "pixi") if os.path.basename(path) == PYPROJECT else ()


def pixi_tables(text: str, path: str) -> dict[str, Any]:
    return table_in(parse(text, path), *pixi_keys(path))


def table_in(parent: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """The table at this path of keys; empty if there is none."""
    found: Any = parent
    for name in names:
        found = found.get(name) if isinstance(found, Mapping) else None
    return found if isinstance(found, dict) else {}


def workspace_of(document: Mapping[str, Any]) -> dict[str, Any]:
    return table_in(document, "workspace") or table_in(document, "project")


def channels_of(table: Mapping[str, Any]) -> list[str]:
    listed = table.get("channels")
    entries = listed if isinstance(listed, list) else []
    return [str(entry.get("channel") if isinstance(entry, dict) else entry) for entry in entries]


def features_of(environment: object) -> list[Any]:
    """The list of an environment's features, in either of its spellings."""
    features = environment.get("features") if isinstance(environment, Mapping) else environment
    return features if isinstance(features, list) else []
