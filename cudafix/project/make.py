"""The toolkit that a project's Makefiles name by its path."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cudafix.model.project import ToolkitPath
from cudafix.project.flags import without_comments

_TOOLKIT_PATH = re.compile(
    r"^ *(\w+) *([:?]?)= *(/\S*/cuda(?:[-/]?\d[\d.]*)?)(/(?:bin/nvcc|bin|include|lib64)?/?)? *$", re.MULTILINE
)


def toolkit_paths(texts: Mapping[str, str]) -> Iterator[ToolkitPath]:
    """Each variable that is set to such a path, unless the script's own value would win or the file adds to it."""
    for where, text in texts.items():
        for variable, kind, root, part in _TOOLKIT_PATH.findall(without_comments(text)):
            gives_way = kind == "?" and variable in ("CUDA_HOME", "CUDA_PATH")
            if not (gives_way or re.search(rf"\b{variable}\s*\+=", text)):
                yield ToolkitPath(variable, root, part, where)
