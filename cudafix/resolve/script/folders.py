"""Folders that emit will generate, named by their content."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from cudafix.model.errors import InputError
from cudafix.model.json_records import to_json
from cudafix.model.plan import Folder, GeneratedFile
from cudafix.resolve.context import Context

# Raise this when a template under templates/view changes, so that old folders are not reused.
_REVISION = 2
_NAMES = {" ": "a space", "\t": "a tab", "\n": "a line break"}


def unusable_character(path: str, forbidden: str) -> str | None:
    return next((character for character in path if character in forbidden), None)


def generated_folder(
    context: Context,
    kind: str,
    links: Mapping[str, str],
    files: tuple[GeneratedFile, ...] = (),
    marker: Mapping[str, Any] | None = None,
    *,
    forbidden: str = ":",
    user: str = "a search path",
) -> Folder:
    """`forbidden` holds the characters that `user`, which will be given the path, cannot take."""
    home = context.request.home
    if character := unusable_character(home, forbidden):
        raise InputError(
            f"cudafix's folder {home} has {_NAMES.get(character, repr(character))} in its path, "
            f"which {user} cannot take",
            "Set CUDAFIX_HOME to a folder with a plain name, for example on scratch.",
        )
    content = json.dumps([_REVISION, links, to_json(files), marker], sort_keys=True)
    digest = hashlib.sha256(content.encode()).hexdigest()[:12]
    return Folder(f"{home}/folders/{kind}-{digest}", dict(sorted(links.items())), files, dict(marker or {}), kind)
