"""Folders that emit will generate, named by their content."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cudafix.model.digests import fingerprint
from cudafix.model.errors import InputError
from cudafix.model.generated import FOLDERS, TEMPLATES_DIGEST
from cudafix.model.plan import Folder, GeneratedFile
from cudafix.resolve.context import Context

# A folder of links alone owes nothing to the templates, and keeps the name that it has always had.
_NO_TEMPLATE = 2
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
    """A folder of these links and files, named by them and by the templates that the files are made from.

    `forbidden` holds the characters that `user`, which will be given the path, cannot take.
    """
    home = context.request.home
    if character := unusable_character(home, forbidden):
        raise InputError(
            f"cudafix's folder {home} has {_NAMES.get(character, repr(character))} in its path, "
            f"which {user} cannot take",
            "Set CUDAFIX_HOME to a folder with a plain name, for example on scratch.",
        )
    content = fingerprint(TEMPLATES_DIGEST if files else _NO_TEMPLATE, dict(links), files, marker, length=12)
    return Folder(f"{home}/{FOLDERS}/{kind}-{content}", dict(sorted(links.items())), files, dict(marker or {}), kind)
