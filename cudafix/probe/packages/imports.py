"""What importing a package imports at once, read from its source.

Only statements at the margin count, as no `try` or `if` can guard those.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cudafix.probe.packages.installed import Installed
from cudafix.system.files import read_or_empty

_MOST_FILES = 40
_LONG_STRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
_IMPORT = re.compile(r"\n(?:from +([\w.]+) +import +(\([^)]*\)|.*)|import +(.*))")
_LOADS_BY_PATH = ("CDLL(", "LoadLibrary(", "load_library(", "load_nvidia_dynamic_lib")


@dataclass
class Imports:
    modules: set[str] = field(default_factory=set)
    """Full names, of its own modules and of others'."""
    loads_by_path: bool = False
    """It seems to load the libraries of NVIDIA's wheels itself."""

    @property
    def top_level(self) -> set[str]:
        return {name.partition(".")[0] for name in self.modules}


def imports_of(package: Installed, modules: Iterable[str]) -> Imports:
    """Follows the imports of `modules` through the nearest of the package's own files."""
    pending = list(modules)
    own = {name.partition(".")[0] for name in pending}
    found, files = Imports(set(pending)), 0
    for module in pending:
        source = _source_of(package, module) if module.partition(".")[0] in own else None
        if source is None:
            continue
        text = read_or_empty(source)
        found.loads_by_path |= "nvidia" in text and any(sign in text for sign in _LOADS_BY_PATH)
        parent = module if source.endswith("/__init__.py") else module.rpartition(".")[0]
        for name in _imported(text, parent):
            if name not in found.modules:
                found.modules.add(name)
                pending.append(name)
        files += 1
        if files == _MOST_FILES:
            break
    return found


def _source_of(package: Installed, module: str) -> str | None:
    for root in package.roots:
        path = f"{root}/{module.replace('.', '/')}"
        if package.watch.has(path) and package.watch.has(f"{path}/__init__.py"):
            return f"{path}/__init__.py"
        if package.watch.has(f"{path}.py"):
            return f"{path}.py"
    return None


def _imported(text: str, parent: str) -> Iterator[str]:
    """Yields each name that may be a module, after the packages that hold it."""
    for source, members, plain in _IMPORT.findall("\n" + _LONG_STRING.sub("", text)):
        listed = re.sub(r"#.*|;.*|[()]", "", members or plain).split(",")
        names = [words[0] for item in listed if (words := item.split())]
        if dots := len(source) - len(source.lstrip(".")):
            source = f"{parent.rsplit('.', dots - 1)[0]}.{source[dots:]}".rstrip(".")
        for name in names:
            steps = (f"{source}.{name}" if source else name).split(".")
            yield from (".".join(steps[: depth + 1]) for depth in range(len(steps)))
