"""Compatibility facts, kept as data files that each name their source."""

from __future__ import annotations

import json
import os
from functools import cache
from typing import Any


@cache
def load(name: str) -> Any:
    """The content of one data file. It is shared, so no caller may change it."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}.json"), encoding="utf-8") as file:
        return json.load(file)


def fact(name: str) -> Any:
    """One entry of compatibility.json."""
    return load("compatibility")[name]["value"]
