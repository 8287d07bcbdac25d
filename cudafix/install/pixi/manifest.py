"""Write our feature into a pixi.toml, leaving every other byte of it as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cudafix.install.pixi.platforms import declared_platform
from cudafix.model.digests import digest
from cudafix.model.errors import InputError
from cudafix.model.recipe import Recipe, Requirement
from cudafix.model.record import record
from cudafix.system.templates import render

NAME = "cudafix"
DEFAULT_CHANNEL = "conda-forge"
DEFAULT_GLIBC = "2.28"
_SIGNATURE = re.compile(r"# written by cudafix apply \((\w+)\)")
# One of our tables, up to its last value. The comments after that introduce whatever comes next.
_OUR_TABLE = re.compile(r"^\[feature\.cudafix[].].*\n?(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s#[].*\n?)*", re.MULTILINE)
_COMMENT = re.compile(r"""^(?:[^#"\n]|"(?:[^"\\\n]|\\.)*")*(#[^\r\n]*)""", re.MULTILINE)
_ELSEWHERE = "or give --dir another folder."


@record
class Manifest:
    text: str
    environment: str
    """The pixi environment that has our feature."""
    channels: tuple[str, ...]
    lacks: tuple[str, ...] = ()
    """For one that is kept as it was: what a new one would have besides."""


def compose(recipe: Recipe, channels: Sequence[str], existing: str | None = None, path: str = "pixi.toml") -> Manifest:
    """The manifest that holds the recipe as our feature. `existing` is the text at `path`, if there is one."""
    if existing is None or not existing.strip():
        channels = tuple(channels) or (DEFAULT_CHANNEL,)
        values = {"CHANNELS": _quoted(channels), "PLATFORM": _quoted(recipe.platform)}
        return Manifest(f"{render('pixi/workspace.toml', values)}\n{_feature(recipe, channels)}", "default", channels)
    document = parse(existing, path)
    workspace = table_in(document, "workspace") or table_in(document, "project")
    if not workspace:
        raise InputError(f"{path} has no [workspace] table", f"Add one, {_ELSEWHERE}")
    channels = tuple(channels) or _channels_in_use(document, workspace)
    newline = "\r\n" if "\r\n" in existing else "\n"
    feature = _feature(recipe, channels, declared_platform(workspace, recipe, path))
    if NAME in table_in(document, "feature"):
        text = _replaced(existing, document, feature, newline, path)
    else:
        text = _appended(existing, feature, newline)
    environment = environment_of(document, path)
    if environment is None:
        text = _appended(text, render("pixi/environment.toml"), newline)
    _check_rest_is_kept(document, text, path)
    return Manifest(text, environment or NAME, channels)


def parse(text: str, path: str) -> dict[str, Any]:
    try:
        return tomlkit.parse(text.removeprefix("\ufeff")).unwrap()
    except TOMLKitError as error:
        raise InputError(f"{path} is not valid TOML: {error}", f"Correct it, {_ELSEWHERE}") from None


def is_signed(text: str) -> bool:
    return _SIGNATURE.search(text) is not None


def table_in(parent: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """The table at this path of keys; empty if there is none."""
    found: Any = parent
    for name in names:
        found = found.get(name) if isinstance(found, Mapping) else None
    return found if isinstance(found, dict) else {}


def _quoted(value: str | Sequence[str]) -> str:
    return tomlkit.item(value if isinstance(value, str) else list(value)).as_string()


def _system_requirements(recipe: Recipe) -> str:
    """The table of what differs from pixi's defaults; empty if nothing does, as pixi 0.71 warns of every such table."""
    lines = []
    if recipe.glibc != DEFAULT_GLIBC:
        # pixi otherwise asks for a newer kernel than the distributions with that glibc have.
        lines += [f'libc = {{ family = "glibc", version = {_quoted(recipe.glibc)} }}', 'linux = "3.10"']
    if recipe.frameworks and recipe.cuda:
        lines.append(f"cuda = {_quoted(recipe.cuda.partition('.')[0])}")
    return "\n".join(["", f"[feature.{NAME}.system-requirements]", *lines, ""]) if lines else ""


def _feature(recipe: Recipe, channels: Sequence[str], declared: str | None = None) -> str:
    values = {
        "CHANNELS": _quoted(channels),
        "PLATFORM": _quoted(declared or recipe.platform),
        "SYSTEM": "" if declared else _system_requirements(recipe),
        "DEPENDENCIES": "\n".join(map(_dependency, recipe.requirements)),
        "VARIABLES": "\n".join(f"{name} = {_quoted(value)}" for name, value in recipe.variables.items()),
    }
    unsigned = render("pixi/feature.toml", values | {"DIGEST": ""})
    return render("pixi/feature.toml", values | {"DIGEST": _signature(parse(unsigned, "the template"))})


def _dependency(requirement: Requirement) -> str:
    spec = _quoted(requirement.version)
    if requirement.build:
        spec = f"{{ version = {spec}, build = {_quoted(requirement.build)} }}"
    return f"{requirement.name} = {spec}"


def _signature(document: Mapping[str, Any]) -> str:
    return digest(json.dumps(document["feature"][NAME], sort_keys=True, default=str), 12)


def _channels_in_use(document: Mapping[str, Any], workspace: Mapping[str, Any]) -> tuple[str, ...]:
    """The channels of an earlier run, else the workspace's own name for conda-forge, which may be a mirror."""

    def named(table: Mapping[str, Any]) -> list[str]:
        listed = table.get("channels")
        entries = listed if isinstance(listed, list) else []
        return [str(entry.get("channel") if isinstance(entry, dict) else entry) for entry in entries]

    mirrors = [name for name in named(workspace) if name.rstrip("/").endswith(DEFAULT_CHANNEL)]
    return tuple(named(table_in(document, "feature", NAME)) or mirrors[:1] or [DEFAULT_CHANNEL])


def _appended(text: str, addition: str, newline: str) -> str:
    if not text.endswith("\n"):
        text += newline
    return text + newline + addition.replace("\n", newline)


def _replaced(text: str, document: Mapping[str, Any], feature: str, newline: str, path: str) -> str:
    signed = _SIGNATURE.search(text)
    if signed is None:
        message = f"{path} already has a feature named {NAME}, which cudafix did not write"
        raise InputError(message, f"Rename it, {_ELSEWHERE}")
    if signed[0] in feature:
        return text
    tables = list(_OUR_TABLE.finditer(text))
    if signed[1] != _signature(document) or not tables:
        message = f"the {NAME} feature in {path} was edited, and this request needs another one"
        raise InputError(message, f"Move your changes to a feature of your own and delete that one, {_ELSEWHERE}")
    between = (text[before.end() : after.start()] for before, after in pairwise(tables))
    theirs = "".join(part for part in between if part.strip())
    comments = (found for table in tables for found in _COMMENT.findall(table[0]) if not _SIGNATURE.match(found))
    header, _, rest = feature.partition("\n")
    feature = "\n".join([header, *comments, rest])
    return text[: tables[0].start()] + feature.replace("\n", newline) + theirs + text[tables[-1].end() :]


def environment_of(document: Mapping[str, Any], path: str) -> str | None:
    """The pixi environment that has our feature."""
    environments = table_in(document, "environments")
    for name in (NAME, "default"):
        entry = environments.get(name)
        features = entry.get("features") if isinstance(entry, dict) else entry
        if isinstance(features, list) and NAME in features:
            return name
        if name == NAME and entry is not None:
            raise InputError(f"{path} already has an environment named {NAME}", f"Rename it, {_ELSEWHERE}")
    return None


def _check_rest_is_kept(before: Mapping[str, Any], text: str, path: str) -> None:
    def theirs(document: Mapping[str, Any]) -> dict[str, Any]:
        shared = ("feature", "environments")
        return {**document, **{key: table_in(document, key) | {NAME: None} for key in shared}}

    try:
        is_kept = theirs(parse(text, path)) == theirs(before)
    except InputError:
        is_kept = False
    if not is_kept:
        hint = f"Write its features and environments as [tables] rather than inline, {_ELSEWHERE}"
        raise InputError(f"cannot add to {path} without rewriting what is there", hint)
