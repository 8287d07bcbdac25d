"""The checked values of `--lib`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cudafix.data.libraries import ASKABLE, LIBRARIES
from cudafix.inputs.values import split_items
from cudafix.model.errors import InputError
from cudafix.model.libraries import Need

_SPELLING = re.compile(r"(?:lib)?([a-z-]+) ?(?:==? ?(\d{1,3})(?:\.[x*])?)?")


def parse_libraries(values: Iterable[str]) -> tuple[Need, ...]:
    """Read `cublas` or `cudnn==8`, each library once."""
    needs: dict[str, Need] = {}
    for need in map(_need, split_items(values)):
        earlier = needs.setdefault(need.name, need)
        if earlier.major is None:
            needs[need.name] = need
        elif need.major not in (None, earlier.major):
            raise InputError(f"--lib names {need.name} twice, with different majors")
    return tuple(needs.values())


def _need(text: str) -> Need:
    spelling = text.lower().replace("_", "-")
    name = re.sub(r"^lib|[^a-z-].*", "", spelling)
    if name not in ASKABLE:
        raise InputError(f"--lib {text!r}: no such library", f"Choose from {', '.join(ASKABLE)}.")
    library = LIBRARIES[name]
    known = sorted({number for cuda in library.conda for number in library.majors_under(int(cuda))})
    match = _SPELLING.fullmatch(spelling)
    # A major above the table's may be a release that came after it.
    if match is None or (match[2] and int(match[2]) < known[0]):
        choices = " or ".join(f"{name}=={number}" for number in known)
        raise InputError(f"--lib {text!r} does not give a major of {library.label}", f"Give {name}, or {choices}.")
    return Need(name, int(match[2]) if match[2] else None)
