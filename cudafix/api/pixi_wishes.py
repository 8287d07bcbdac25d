"""The options of `apply --pixi`, checked."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from cudafix.inputs.options import Options
from cudafix.inputs.values import absolute, split_items
from cudafix.install.pixi.saved_channel import is_channel
from cudafix.install.pixi.workspace import Workspace
from cudafix.model.errors import InputError
from cudafix.model.record import record
from cudafix.resolve.installable.frameworks import Framework, parse_frameworks


@record
class Wishes:
    """The checked values of --dir, --with, --channel and --save-channel."""

    folder: str | None
    frameworks: tuple[Framework, ...]
    channels: tuple[str, ...]
    saved_channel: str | None = None
    joins: bool = False
    """The folder is a pixi project, and the toolchain goes into its own environment."""


def read_wishes(
    folder: str | None, frameworks: Sequence[str], channels: Sequence[str], saved_channel: str | None = None
) -> Wishes:
    # A folder's name may have a comma in it.
    named = (item for text in channels for item in ([text] if is_channel(absolute(text)) else split_items([text])))
    return Wishes(
        _folder("--dir", folder),
        parse_frameworks(split_items(frameworks)),
        tuple(dict.fromkeys(map(_channel, named))),
        _folder("--save-channel", saved_channel),
    )


def with_pixi_project(options: Options, wishes: Wishes) -> tuple[Options, Wishes]:
    """The options and wishes, with --project and --dir standing for each other if they name a pixi project."""
    folder = wishes.folder or (options.project and os.path.realpath(absolute(options.project)))
    if not folder or wishes.frameworks or wishes.saved_channel:
        return options, wishes
    workspace = Workspace("", folder)
    if options.project:
        is_same = os.path.realpath(absolute(options.project)) == folder
        joins = is_same and os.path.isfile(workspace.path(workspace.manifest_name))
    else:
        joins = workspace.is_python_project()
    if not joins:
        return options, wishes
    return replace(options, project=options.project or folder), replace(wishes, folder=folder, joins=True)


def _folder(flag: str, text: str | None) -> str | None:
    if text is None:
        return None
    if not text.strip():
        raise InputError(f"{flag} is empty")
    folder = os.path.realpath(absolute(text))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise InputError(f"{flag} {folder} is not a folder")
    return folder


def _channel(text: str) -> str:
    if re.search(r"://[^/]*@|/t/[^/]+/|\?", text):
        hint = "Store it with pixi auth login, and give the plain address."
        raise InputError("--channel has a password or token in it, which would end up in the manifest", hint)
    if text.startswith((".", "~", "/")) or (text and is_channel(text)):
        return absolute(text)
    if not re.fullmatch(r"[\w.-]+(?:/[\w.-]+)*|\w+://\S+", text):
        raise InputError(f"--channel {text!r} is not a channel's name, address or folder")
    return text
