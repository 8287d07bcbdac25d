"""Put our feature into one of a project's own environments, beside its Python and torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomlkit

from cudafix.install.pixi.document import NAME, features_of, pixi_keys, table_in

_TORCH = {"torch", "pytorch", "pytorch-gpu"}


def has_python(document: Mapping[str, Any]) -> bool:
    """Whether the project's own tables ask for Python or torch."""
    features = [table for name, table in table_in(document, "feature").items() if name != NAME]
    return any(_dependencies(table) & {"python", *_TORCH} for table in (document, *features))


def is_joined(document: Mapping[str, Any]) -> bool:
    """Whether our feature is written to be part of an environment of the project's."""
    return "target" in table_in(document, "feature", NAME)


def environment_to_join(document: Mapping[str, Any]) -> str:
    """The environment that has our feature already, else the first whose features bring torch, else the default."""
    environments = {"default": [], **table_in(document, "environments")}
    theirs = {name: features_of(entry) for name, entry in environments.items() if name != NAME}
    ours = (name for name, features in theirs.items() if NAME in features)
    with_torch = (
        name
        for name, features in theirs.items()
        if any(_dependencies(table_in(document, "feature", str(feature))) & _TORCH for feature in features)
    )
    return next(ours, None) or ("default" if _dependencies(document) & _TORCH else next(with_torch, "default"))


def with_our_feature(text: str, environment: str, path: str) -> str:
    """The manifest with our feature in the list of an environment that it declares."""
    bare = text.removeprefix("\ufeff")
    tables: Any = (document := tomlkit.parse(bare))
    for key in (*pixi_keys(path), "environments", environment):
        tables = tables[key]
    if isinstance(tables, Mapping) and "features" not in tables:
        tables["features"] = [NAME]  # type: ignore[index]
    elif NAME not in features_of(tables):
        features_of(tables).append(NAME)
    return text.removesuffix(bare) + document.as_string()


def _dependencies(table: Any) -> set[str]:
    """The names of a feature's conda and PyPI dependencies, on any platform."""
    scopes = (table, *table_in(table, "target").values())
    return {
        name for scope in scopes for kind in ("dependencies", "pypi-dependencies") for name in table_in(scope, kind)
    }
