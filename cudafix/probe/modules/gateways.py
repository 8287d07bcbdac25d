"""Modules such as `arch/h100`, whose name tells nothing and which uncover further modules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice

from cudafix.system.files import names_in, read_or_empty

_EXTENDS_MODULEPATH = re.compile(r"""^[^#\n]*?(pend[-_]path\W+(-\S+\s+)*MODULEPATH\b|\bmodule\s+use\b)""", re.MULTILINE)
_MOST_FILES, _MOST_GATEWAYS = 10_000, 40
_LARGEST_FILE = 64 << 10


def gateways_in(folder: str) -> list[str]:
    """The files below a folder of MODULEPATH whose text extends MODULEPATH. None is run to find that out."""
    names = islice(_modulefiles(folder), _MOST_FILES)
    found = (name for name in names if _EXTENDS_MODULEPATH.search(read_or_empty(f"{folder}/{name}", _LARGEST_FILE)))
    return list(islice(found, _MOST_GATEWAYS))


def _modulefiles(folder: str) -> Iterator[str]:
    for name in filter(is_listed, names_in(folder)):
        if os.path.isdir(f"{folder}/{name}"):
            versions = filter(is_listed, names_in(f"{folder}/{name}"))
            yield from (f"{name}/{version}" for version in versions if version != "default")
        else:
            yield name


def is_listed(name: str) -> bool:
    """Whether an entry of a folder of modulefiles counts: it is neither hidden nor a backup."""
    return not name.startswith((".", "-")) and not name.endswith("~")
