"""Workspaces that declare glibc and CUDA on their platforms, as pixi 0.71 and later can."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cudafix.model.errors import InputError
from cudafix.model.recipe import Recipe
from cudafix.model.versions import major, version

# In the order in which pixi puts them into a platform's name, which leaves out those at their default.
_DEFAULTS = {"cuda": None, "archspec": None, "glibc": "2.28", "linux": "4.18"}


def declared_platform(workspace: Mapping[str, Any], recipe: Recipe, path: str) -> str | None:
    """The name of the workspace's platform that suits the recipe; None if its platforms are all plain.

    Beside such platforms pixi refuses a [system-requirements] table, so our feature must name one of them.
    """
    listed = workspace.get("platforms")
    if not (isinstance(listed, list) and any(isinstance(entry, dict) for entry in listed)):
        return None
    cuda = str(major(recipe.cuda)) if recipe.frameworks and recipe.cuda else None
    fitting = [entry for entry in _entries(workspace) if _suits(entry, recipe, cuda)]
    if not fitting:
        wanted = {"platform": recipe.platform, "glibc": recipe.glibc, "cuda": cuda}
        entry = ", ".join(f'{key} = "{value}"' for key, value in wanted.items() if value)
        hint = f"Add {{ {entry} }} to its platforms, or give --dir another folder."
        raise InputError(f"{path} declares no platform that suits {recipe.label}", hint)
    # One that asks for no driver also installs on a login node.
    return _name(min(fitting, key=lambda entry: "cuda" in entry))


def subdirs_of(workspace: Mapping[str, Any]) -> list[str]:
    return [entry["platform"] for entry in _entries(workspace)]


def _entries(workspace: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The workspace's platforms, each as a table that says which conda platform it is."""
    listed = workspace.get("platforms")
    if not isinstance(listed, list):
        return []
    return [{"platform": e.get("name"), **e} if isinstance(e, dict) else {"platform": e} for e in listed]


def _suits(entry: Mapping[str, Any], recipe: Recipe, cuda: str | None) -> bool:
    can_be_named = "name" in entry or all(isinstance(entry[key], str) and key[:2] != "__" for key in entry)
    has_cuda = cuda is None or (isinstance(entry.get("cuda"), str) and major(entry["cuda"]) >= major(cuda))
    glibc = version(str(entry.get("glibc", _DEFAULTS["glibc"])))
    # A newer glibc would admit packages that an old target cannot run.
    runs_on_target = recipe.glibc == _DEFAULTS["glibc"] or glibc <= version(recipe.glibc)
    return entry["platform"] == recipe.platform and can_be_named and has_cuda and runs_on_target


def _name(entry: Mapping[str, Any]) -> str:
    declared = (f"{key}-{entry[key]}" for key, default in _DEFAULTS.items() if entry.get(key, default) != default)
    return str(entry.get("name") or "-".join([entry["platform"], *declared]).replace(".", "-").replace("_", "-"))
