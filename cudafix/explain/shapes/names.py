"""What the readers share: their result, and look-ups in names.json."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping

from cudafix.data import load

Reading = tuple[str, dict[str, str]]
"""The signature that a line is a case of, and the values that a cure needs."""
# As compilers, Python and web pages quote a name.
QUOTE = "['\"`\u2018\u2019\u201c\u201d]"


def key_for(name: str, patterns: Mapping[str, str]) -> str | None:
    return next((key for key, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


def is_compiled(module: str) -> bool:
    """Whether a name, with no dots, is one that extensions have."""
    return module not in sys.stdlib_module_names and bool(
        re.fullmatch(load("explain/names")["compiled_module"], module)
    )
