"""What is known of particular packages, beyond what the general rules read from any package's files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from cudafix.data import load
from cudafix.model.record import record


@record
class Known:
    """One row of packages.json. Paths are patterns, from the site folder."""

    names: Sequence[str] = ()
    framework: str | None = None
    """The consumer that cannot work without it."""
    essential: Sequence[str] = ()
    """The libraries that it cannot do without. With these given, no others are judged."""
    opens: Sequence[Mapping[str, Any]] = ()
    """Libraries that the part `by` opens at run time. A pattern over the `path` or the `content` of `file` (or of the
    part) either fills in the name that it `gives`, or finds the CUDA major of the `libraries` listed."""
    hosted: Sequence[str] = ()
    """The names of essential libraries that crash if any but the package itself loads them."""
    also_uses: Sequence[str] = ()
    """CUDA libraries that it uses if they are there."""
    preloads: bool | None = None
    """Whether it loads NVIDIA's wheels by their paths. If None, its source is searched for signs of that."""
    imports_torch_in: str | None = None
    """Its releases that import torch if that is installed, and so have torch's libraries."""
    runs_on_cpu: bool = False
    has_kernels: bool = False
    """A build with CUDA has GPU code of its own."""
    same_cuda: bool = False
    """It refuses a torch of another CUDA major."""
    same_minor_in: str | None = None
    """Its releases that refuse another minor too."""
    for_torchs_cuda: str | None = None
    """A pattern that finds the CUDA major and minor in each library's name, where it loads the one for torch's."""
    nearest_cuda_in: str | None = None
    """Its releases that take another of the same major, if there is none for that release."""
    cuda_variable: str | None = None
    """A variable that names the release in torch's place."""
    also_requires: Mapping[str, str] = field(default_factory=dict)
    """Requirements that its metadata leaves out, each with the releases that have it."""
    releases_for_cuda: Mapping[str, str] = field(default_factory=dict)
    """By CUDA major, its releases on PyPI that were built for that one."""


def package_fact(name: str) -> Any:
    return load("packages")[name]


@cache
def _rows() -> dict[str, Known]:
    return {name: Known(**row) for row in package_fact("packages") for name in row["names"]}


@cache
def known(name: str) -> Known:
    """Returns the row of a package, by its canonical name; an empty one if there is none."""
    starred = (row for pattern, row in _rows().items() if "*" in pattern and _matches(name, pattern))
    return _rows().get(name) or next(starred, Known())


def _matches(name: str, pattern: str) -> bool:
    # Compiling a pattern takes longer than all the rest, so most names are turned away first.
    return name.startswith(pattern.partition("*")[0]) and fnmatchcase(name, pattern)
