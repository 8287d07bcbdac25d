"""Versions are stored as text and compared through packaging."""

from __future__ import annotations

from functools import cache
from typing import Annotated

from packaging.version import Version

# The annotation is the check that a snapshot's value must pass.
VersionText = Annotated[str, Version]


@cache
def version(text: str) -> Version:
    return Version(text)


@cache
def major(text: str) -> int:
    return version(text).major


@cache
def release(text: str) -> tuple[int, int]:
    """Major and minor: what decides compatibility between CUDA parts."""
    parsed = version(text)
    return parsed.major, parsed.minor


def short(text: str) -> str:
    """`12.4` for `12.4.131`."""
    return "{}.{}".format(*release(text))


def is_in(text: str, specifier: str | None) -> bool:
    """Whether a version meets a specifier such as `>=2.1,<3`. One that cannot be read is taken to."""
    if specifier is None:
        return False
    from packaging.specifiers import SpecifierSet

    try:
        return SpecifierSet(specifier).contains(version(text), prereleases=True)
    except ValueError:
        return True


def matches(text: str, pin: str) -> bool:
    """Whether `text` starts with the numbers of `pin`: 12.4.131 matches 12 and 12.4, not 12.1."""
    wanted = version(pin).release
    return (*version(text).release, 0, 0)[: len(wanted)] == wanted
