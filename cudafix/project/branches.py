"""Tell the lines that every CUDA build goes through from those behind an option."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

# A condition that holds in any build for CUDA, with any recent toolkit, or that only guards a header.
_ALWAYS = re.compile(
    r"\W*(?:defined\W*)?(?:\w*_)?(?:CUDA|CUDACC__|NVCC__|CUDA(?:Toolkit)?_FOUND|CUDA_COMPILER|cplusplus|linux_*|UNIX)\W*"
    r"|(?:!|NOT ).*|\W*\w*CUDA\w*_VERSION\W*>=? *\d+\W*"
)


def unconditional(statements: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The text of each statement that no option guards. A last `else` counts as the default.

    A statement is a kind and a text: `if` or `elif` with its condition, `else`, `end`, or any other kind.
    """
    taken: list[tuple[bool, bool]] = []  # for each open `if`: whether this branch is taken, and whether any was
    for kind, text in statements:
        if kind in ("if", "elif", "else"):
            was_taken = taken.pop()[1] if kind != "if" and taken else False
            is_taken = not was_taken and (kind == "else" or bool(_ALWAYS.fullmatch(text.strip())))
            taken.append((is_taken, was_taken or is_taken))
        elif kind == "end":
            del taken[-1:]
        elif all(is_taken for is_taken, _ in taken):
            yield text
