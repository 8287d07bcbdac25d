"""The check of a library that was asked for: what its program is told, and whether its answer is right."""

from __future__ import annotations

import math
import os
from typing import Any

from cudafix.data.libraries import CudaLibrary, library_of_file
from cudafix.system.files import read_or_empty

_TOLERANCE = 1e-4


def job_settings(library: CudaLibrary) -> dict[str, Any]:
    links = library.check_links or [stem.removeprefix("lib") for stem in library.stems[:1]]
    owners = filter(None, (library_of_file(f"lib{name}") for name in links))
    links_driver = any(owner.ships_with == "driver" for owner in owners)
    return {"name": library.name, "header": library.headers[0], "links": links, "links_driver": links_driver}


def wrong_answer(library: CudaLibrary, folder: str) -> str | None:
    """How the numbers that its check wrote differ from the table's; None if they agree."""
    expected = list(library.check_answer or ())
    given = [float(word) for word in read_or_empty(os.path.join(folder, "answer")).split()]
    pairs = zip(given, expected, strict=False)
    if len(given) == len(expected) and all(math.isclose(got, due, abs_tol=_TOLERANCE) for got, due in pairs):
        return None
    return f"{library.label} gave {given}, not {expected}"
