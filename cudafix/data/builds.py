"""How projects' builds are steered, and what their sources tend to take for granted."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from cudafix.data import load
from cudafix.model.json_records import from_json
from cudafix.model.project import LostInclude


def build_fact(name: str) -> Any:
    return load("builds")[name]


@cache
def lost_includes() -> dict[str, list[LostInclude]]:
    """The rows, by a text that every one of their names holds."""
    return {hint: [from_json(LostInclude, row) for row in rows] for hint, rows in build_fact("lost_includes").items()}


def role_of(variable: str) -> str | None:
    """What a build's variable steers: `switch`, `archs`, `force_build`, `jobs` or `threads`."""
    return next((role for role, pattern in build_fact("variables").items() if re.fullmatch(pattern, variable)), None)
