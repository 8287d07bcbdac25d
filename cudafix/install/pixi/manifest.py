"""Write our feature into a pixi manifest, leaving every other byte of it as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import tomlkit

from cudafix.install.pixi.document import (
    ELSEWHERE,
    NAME,
    channels_of,
    features_of,
    parse,
    pixi_keys,
    pixi_tables,
    table_in,
    workspace_of,
)
from cudafix.install.pixi.joining import environment_to_join, is_joined, with_our_feature
from cudafix.install.pixi.platforms import declared_platform, subdirs_of
from cudafix.model.digests import digest
from cudafix.model.errors import InputError
from cudafix.model.recipe import Recipe, Requirement
from cudafix.model.record import record
from cudafix.system.templates import render

DEFAULT_CHANNEL = "conda-forge"
DEFAULT_GLIBC = "2.28"
_SIGNATURE = re.compile(r"# written by cudafix apply \((\w+)\)")
# One of our tables, up to its last value. The comments after that introduce whatever comes next.
_OUR_TABLE = re.compile(
    r"^\[(?:tool\.pixi\.)?feature\.cudafix[].].*\n?(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s#[].*\n?)*", re.MULTILINE
)
_COMMENT = re.compile(r"""^(?:[^#"\n]|"(?:[^"\\\n]|\\.)*")*(#[^\r\n]*)""", re.MULTILINE)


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
    document = pixi_tables(existing, path)
    workspace = workspace_of(document)
    if not workspace:
        raise InputError(f"{path} has no [{'.'.join([*pixi_keys(path), 'workspace'])}] table", f"Add one, {ELSEWHERE}")
    channels = tuple(channels) or channels_in_use(document)
    if recipe.joins:
        feature = _joined_feature(recipe, channels, workspace, path)
    else:
        feature = _feature(recipe, channels, declared_platform(workspace, recipe, path))
    if NAME in table_in(document, "feature"):
        text = _replaced(existing, document, _placed(feature, path), path)
    else:
        text = _appended(existing, _placed(feature, path))
    environment = environment_to_join(document) if recipe.joins else environment_of(document, path)
    if environment is None or environment not in table_in(document, "environments"):
        template = "pixi/joined-environment.toml" if recipe.joins else "pixi/environment.toml"
        text = _appended(text, _placed(render(template), path))
    elif recipe.joins:
        text = with_our_feature(text, environment, path)
    _check_rest_is_kept(existing, text, path)
    return Manifest(text, environment or NAME, channels)


def is_signed(text: str) -> bool:
    return _SIGNATURE.search(text) is not None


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
    }
    return _signed("pixi/feature.toml", recipe, values)


def _joined_feature(recipe: Recipe, channels: Sequence[str], workspace: Mapping[str, Any], path: str) -> str:
    """A feature that takes no platform from its environment, and leaves the project's packages their channels."""
    if recipe.platform not in subdirs_of(workspace):
        raise InputError(f"{path} does not list {recipe.platform} among its platforms", f"Add it, {ELSEWHERE}")
    added = (
        f"{{ channel = {_quoted(name)}, priority = -1 }}" if name == DEFAULT_CHANNEL else _quoted(name)
        for name in channels
        if name not in channels_of(workspace)
    )
    return _signed(
        "pixi/joined-feature.toml", recipe, {"CHANNELS": f"[{', '.join(added)}]", "PLATFORM": recipe.platform}
    )


def _signed(template: str, recipe: Recipe, values: dict[str, str]) -> str:
    """The feature with a digest of its content, by which a later run sees whether the user has edited it."""
    values = values | {
        "DEPENDENCIES": "\n".join(map(_dependency, recipe.requirements)),
        "VARIABLES": "\n".join(f"{name} = {_quoted(value)}" for name, value in recipe.variables.items()),
    }
    unsigned = render(template, values | {"DIGEST": ""})
    return render(template, values | {"DIGEST": _signature(parse(unsigned, "the template"))})


def _placed(tables: str, path: str) -> str:
    """The tables under the keys that this file keeps pixi's under."""
    return re.sub(r"(?m)^\[", "[" + "".join(f"{key}." for key in pixi_keys(path)), tables)


def _dependency(requirement: Requirement) -> str:
    spec = _quoted(requirement.version)
    if requirement.build:
        spec = f"{{ version = {spec}, build = {_quoted(requirement.build)} }}"
    return f"{requirement.name} = {spec}"


def _signature(document: Mapping[str, Any]) -> str:
    return digest(json.dumps(document["feature"][NAME], sort_keys=True, default=str), 12)


def channels_in_use(document: Mapping[str, Any]) -> tuple[str, ...]:
    """The channels of an earlier run, else the workspace's own name for conda-forge, which may be a mirror."""
    ours = channels_of(table_in(document, "feature", NAME))
    mirrors = [name for name in channels_of(workspace_of(document)) if name.rstrip("/").endswith(DEFAULT_CHANNEL)]
    if is_joined(document):
        # That feature names only the channels that the workspace lacks.
        ours += mirrors[:1]
    return tuple(ours or mirrors[:1] or [DEFAULT_CHANNEL])


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _appended(text: str, addition: str) -> str:
    newline = _newline(text)
    if not text.endswith("\n"):
        text += newline
    return text + newline + addition.replace("\n", newline)


def _replaced(text: str, document: Mapping[str, Any], feature: str, path: str) -> str:
    signed = _SIGNATURE.search(text)
    if signed is None:
        message = f"{path} already has a feature named {NAME}, which cudafix did not write"
        raise InputError(message, f"Rename it, {ELSEWHERE}")
    if signed[0] in feature:
        return text
    tables = list(_OUR_TABLE.finditer(text))
    if signed[1] != _signature(document) or not tables:
        message = f"the {NAME} feature in {path} was edited, and this request needs another one"
        raise InputError(message, f"Move your changes to a feature of your own and delete that one, {ELSEWHERE}")
    between = (text[before.end() : after.start()] for before, after in pairwise(tables))
    theirs = "".join(part for part in between if part.strip())
    comments = (found for table in tables for found in _COMMENT.findall(table[0]) if not _SIGNATURE.match(found))
    header, _, rest = feature.partition("\n")
    feature = "\n".join([header, *comments, rest])
    return text[: tables[0].start()] + feature.replace("\n", _newline(text)) + theirs + text[tables[-1].end() :]


def environment_of(document: Mapping[str, Any], path: str) -> str | None:
    """The pixi environment that has our feature."""
    environments = table_in(document, "environments")
    having = [name for name, entry in environments.items() if NAME in features_of(entry)]
    if is_joined(document) and environment_to_join(document) in having:
        return environment_to_join(document)
    if NAME in environments and NAME not in having:
        raise InputError(f"{path} already has an environment named {NAME}", f"Rename it, {ELSEWHERE}")
    return next((name for name in (NAME, "default") if name in having), None)


def _check_rest_is_kept(before: str, after: str, path: str) -> None:
    def theirs(text: str) -> tuple[dict[str, Any], ...]:
        """The file, its features and its environments, each with nothing of ours."""
        whole = parse(text, path)
        tables = table_in(whole, *pixi_keys(path))
        features = table_in(tables, "feature") | {NAME: None}
        environments = {"default": [], **table_in(tables, "environments"), NAME: []}
        tables |= {"feature": None, "environments": None}
        lists = {
            name: [feature for feature in features_of(entry) if feature != NAME] for name, entry in environments.items()
        }
        return whole, features, lists

    try:
        is_kept = theirs(after) == theirs(before)
    except InputError:
        is_kept = False
    if not is_kept:
        hint = f"Write its features and environments as [tables] rather than inline, {ELSEWHERE}"
        raise InputError(f"cannot add to {path} without rewriting what is there", hint)
