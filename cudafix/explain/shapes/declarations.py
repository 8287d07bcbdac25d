"""Read whose name a compiler misses."""

from __future__ import annotations

import re

from cudafix.data import load
from cudafix.data.libraries import (
    library_of_symbol,
)
from cudafix.explain.shapes.names import QUOTE, Reading, key_for

_NAME = rf"{QUOTE}?([\w:]+){QUOTE}?"
_SYSTEM_HEADER = re.compile(r"/usr/include/|/include/c\+\+/|/lib/gcc/")


def undeclared_name(line: str) -> Reading | None:
    if _SYSTEM_HEADER.search(line.partition("error")[0]) or not re.search(r"\berror\b", line):
        return None
    if re.search(r"overloaded function\W+atomicAdd", line):
        return "needs-newer-gpu", {}
    name, names = _name_in(line), load("explain/names")
    for cuda, pattern in names["changed_after_cuda"].items():
        if not name and re.search(pattern, line):
            return "gone-from-cuda", {"last_cuda": cuda}
    if last := key_for(name, names["last_cuda"]):
        return "gone-from-cuda", {"name": name, "last_cuda": last}
    if include := key_for(name, names["header"]):
        return "macro-never-included" if name.isupper() else "include-dropped", {"name": name, "header": include}
    if standard := key_for(name, names["standard"]):
        return "newer-standard-name", {"name": name, "std": standard}
    if re.fullmatch(r"thrust::\w+", name):
        return "include-dropped", {}
    if re.fullmatch(names["newer_gpu"], name):
        return "needs-newer-gpu", {}
    if re.fullmatch(names["gone_from_torch"], name):
        return "gone-from-torch", {}
    if re.fullmatch(names["newer_cuda"], name):
        return "newer-toolkit-name", {}
    if re.match(r"CUDNN_|cudnn[A-Z]", name):
        return "name-of-another-cudnn", {}
    return _name_of_a_library(name, line)


def _name_of_a_library(name: str, line: str) -> Reading | None:
    """The reading for a name that CUDA or one of its libraries would declare in another release."""
    if re.match(r"CUDA_[RC]_|CUBLAS(LT)?_|CUSPARSE_|CU_[A-Z]", name):
        return "name-of-another-cuda", {}
    library = library_of_symbol(name)
    # nvcc declares the runtime's names by itself, so there none of them lacks an include.
    if library is None or library.role == "base":
        return ("name-of-another-cuda", {}) if name.startswith("cuda") and library and "is undefined" in line else None
    if re.fullmatch(load("explain/names")["in_every_release"], name):
        return None
    return "name-of-a-newer-library" if library.ships_with == "nothing" else "name-of-another-cuda", {}


def _name_in(line: str) -> str:
    """The name that a compiler misses, with its namespace or class."""
    line = re.sub(r"\bstruct |::THRUST_\w+_NS|::CUB_\w+_NS|::_V_\w+|<[^\"]*>(?=\" has no member)", "", line)
    if found := re.search(rf"{_NAME}\s*has no member\s*(?:named |class )?{_NAME}", line):
        return f"{found[1]}::{found[2]}"
    for pattern in (
        rf"{_NAME}:?\s*(?:is not a member of|in namespace)\s*{_NAME}",
        rf"named {_NAME} in (?:namespace )?{_NAME}",
    ):
        if found := re.search(pattern, line):
            return f"{found[2]}::{found[1].rstrip(':')}"
    found = re.search(
        rf"(?:identifier|type name|incomplete type)\s*{QUOTE}([\w:]+)"
        rf"|{_NAME}:?\s*(?:was not declared|has not been|does not name|undeclared identifier|is not a template)",
        line,
    )
    return (found[1] or found[2]) if found else ""
