"""What a project declares: its build system, and the torch that it pins."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any

from cudafix.model.errors import InputError
from cudafix.model.project import TorchPin
from cudafix.model.record import record
from cudafix.project.files import read_build_file
from cudafix.project.pins import torch_pin
from cudafix.system.files import names_in

_LISTS = re.compile(r"requirements.*\.(txt|in)|(environment|env|conda).*\.ya?ml")
_SETUPTOOLS = ("setuptools>=40.8",)


@record
class Metadata:
    texts: dict[str, str] = field(default_factory=dict)
    """The files that may hold compiler flags."""
    is_buildable: bool = False
    build_requirements: tuple[str, ...] = _SETUPTOOLS
    backend: str | None = None
    backend_path: tuple[str, ...] = ()
    torch: TorchPin | None = None
    pixi_manifest: str | None = None

    @property
    def is_setuptools(self) -> bool:
        return self.backend is None or self.backend.startswith("setuptools")


def read_metadata(root: str) -> Metadata:
    text = read_build_file(root, "pyproject.toml")
    pyproject = _parse(root, "pyproject.toml", text)
    pixi = _parse(root, "pixi.toml", read_build_file(root, "pixi.toml"))
    system = _table(pyproject, "build-system")
    manifest = "pixi.toml" if pixi else "pyproject.toml" if "pixi" in _table(pyproject, "tool") else None

    lists = {
        name: "\n".join(_requirements(table)) for name, table in (("pixi.toml", pixi), ("pyproject.toml", pyproject))
    }
    lists |= {name: read_build_file(root, name) for name in names_in(root) if _LISTS.fullmatch(name)}
    pins = list(filter(None, (torch_pin(content, name) for name, content in lists.items())))
    backend = system.get("build-backend")
    return Metadata(
        texts={"pyproject.toml": text} if text else {},
        is_buildable=bool(system) or "project" in pyproject,
        build_requirements=_texts(system.get("requires")) or _SETUPTOOLS,
        backend=backend if isinstance(backend, str) else None,
        backend_path=_texts(system.get("backend-path")),
        # The one that says the most; among equals, the first.
        torch=min(pins, key=lambda pin: (not pin.cuda, "==" not in pin.versions), default=None),
        pixi_manifest=manifest and os.path.join(root, manifest),
    )


def _parse(root: str, name: str, text: str) -> dict[str, Any]:
    if not text:
        return {}
    import tomlkit

    try:
        return tomlkit.parse(text).unwrap()
    except (tomlkit.exceptions.TOMLKitError, RecursionError, ValueError) as error:
        raise InputError(f"{os.path.join(root, name)} is not TOML: {error}") from None


def _table(parent: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def _texts(value: object) -> tuple[str, ...]:
    return tuple(item for item in value if isinstance(item, str)) if isinstance(value, list) else ()


def _requirements(value: object, key: str = "") -> Iterator[str]:
    """Every dependency and index of a manifest as a line, whichever tool's table holds it."""
    if isinstance(value, list):
        for item in value:
            yield from _requirements(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            if key.endswith("dependencies") and not isinstance(item, list):
                yield f"{name} {item.get('version', '') if isinstance(item, dict) else item}"
            yield from _requirements(item, name)
    elif isinstance(value, str) and re.search("dependencies|requires|url|index", key):
        yield value
