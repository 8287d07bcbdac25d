"""The table of frameworks: all that code outside a framework's own consumer knows of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any

from cudafix.data import load
from cudafix.data.libraries import LIBRARIES
from cudafix.model.packages import PACKAGES
from cudafix.model.record import record
from cudafix.model.variables import COMMON_VARIABLES


@record
class FrameworkRow:
    """One row of frameworks.json."""

    name: str
    """The module that is imported, and the word for `--with`."""
    consumers: Sequence[str]
    package_pattern: str
    """How the names of its wheels start."""
    conda: Mapping[str, Any]
    """What `--with` installs: the fields of a `Framework`."""
    checks: Mapping[str, Mapping[str, Any]]
    """By its name, the fields of each `CheckSpec`."""
    other_modules: Sequence[str] = ()
    """Modules that stand in for it, such as a successor's."""
    variables: Sequence[str] = ()
    """Those of its own that a script sets. A near miss of one is reported."""
    other_variables: Sequence[str] = ()
    read_at_import: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By module, the variables that are read once, so that a later change has no effect."""
    bundled_ptxas: Sequence[str] = ()
    """Patterns below its package's folder."""
    opens_by_name: Sequence[str] = ()
    """Libraries that it finds only through the loader, each after those that it needs."""
    builder: str | None = None
    """Its consumer that runs nvcc, and so asks more of a toolkit and compiler than plain nvcc does."""
    tries_default_home: bool = False
    """It uses /usr/local/cuda when nothing names a toolkit."""
    takes_own_parts: bool = False
    """It compiles with the parts that lie inside its Python's environment."""


FRAMEWORKS = {
    name: FrameworkRow(name, **{"consumers": [name], **row}) for name, row in load("frameworks")["frameworks"].items()
}
CONSUMER_NAMES = (*(name for row in FRAMEWORKS.values() for name in row.consumers), "nvcc", PACKAGES)
# A closed list, so that no token or password can reach a snapshot.
RECORDED_VARIABLES = (
    *COMMON_VARIABLES,
    "BNB_CUDA_VERSION",
    *(name for library in LIBRARIES.values() for name in library.variables),
    *(name for row in FRAMEWORKS.values() for name in (*row.variables, *row.other_variables)),
)


def frameworks_among(names: Iterable[str]) -> list[FrameworkRow]:
    """The rows of those modules or consumers that are frameworks."""
    return [FRAMEWORKS[name] for name in names if name in FRAMEWORKS]
