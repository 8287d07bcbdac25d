"""The libraries that a package opens at run time. No ELF header names them, so its row says where to look."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from cudafix.data.libraries import LIBRARIES
from cudafix.data.packages import known
from cudafix.probe.libraries import chunks
from cudafix.probe.packages.installed import Installed


def opened_by(package: Installed, path: str) -> list[str]:
    """Returns the names of the libraries that one of the package's own opens."""
    rules = [rule for rule in known(package.name).opens if fnmatchcase(package.relative(path), rule["by"])]
    return [name for rule in rules for groups in _matches(package, path, rule) for name in _names(rule, groups)]


def _matches(package: Installed, path: str, rule: Mapping[str, Any]) -> list[tuple[str, ...]]:
    if "file" in rule:
        named = [file for file in package.recorded if fnmatchcase(file, rule["file"])]
        if not named:
            return []
        path = f"{package.site}/{named[0]}"
    if "content" in rule:
        return matches_in(path, rule["content"])
    return [match.groups() for match in re.finditer(rule["path"], package.relative(path))]


def _names(rule: Mapping[str, Any], groups: tuple[str, ...]) -> Iterator[str]:
    if "gives" in rule:
        yield rule["gives"].format(*map(str.lower, groups))
    for library in rule.get("libraries", ()):
        if name := LIBRARIES[library].soname_for(int(groups[0])):
            yield name


def matches_in(path: str, pattern: str) -> list[tuple[str, ...]]:
    """Returns the groups of each match of a pattern, in the first piece of a file that has any."""
    compiled = re.compile(pattern.encode())
    for chunk in chunks(path):
        if found := [tuple(group.decode() for group in match.groups()) for match in compiled.finditer(chunk)]:
            return found
    return []
