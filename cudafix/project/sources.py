"""What a project's C++ and CUDA sources include, and what they use without including it."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cudafix.data.builds import build_fact, lost_includes
from cudafix.data.libraries import library_of_header
from cudafix.model.libraries import Need
from cudafix.model.project import LostInclude, Unincluded
from cudafix.model.record import record
from cudafix.project.branches import unconditional
from cudafix.system.files import read_or_empty

_START_OF_FILE = 256 << 10
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(ifdef|ifndef|if|elif|else|endif|include)\b(.*)", re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KINDS = {"ifdef": "if", "ifndef": "if", "endif": "end"}


@record
class Sources:
    has_cuda: bool
    includes_cuda: bool
    includes_torch: bool
    includes_cccl: bool
    libraries: tuple[Need, ...]
    unincluded: tuple[Unincluded, ...]


def read_sources(root: str, paths: Sequence[str]) -> Sources:
    """What these files ask of the toolchain. Each is read once."""
    own = set(map(os.path.basename, paths))
    includers: dict[str, list[str]] = defaultdict(list)
    users: dict[LostInclude, list[str]] = defaultdict(list)
    needs: dict[str, Need] = {}
    for path in paths:
        text = read_or_empty(os.path.join(root, path), _START_OF_FILE)
        headers = set(_INCLUDE.findall(text))
        for header in headers:
            includers[sys.intern(header)].append(path)
        for lost in _rows_for(text):
            if lost.header not in headers and any(name in text for name in lost.names):
                users[lost].append(path)
        if any(_library_of(header, own) not in (None, *needs) for header in headers):
            for name in filter(None, (_library_of(header, own) for header in _sure_includes(text))):
                needs.setdefault(name, Need(name, by=path))
    return Sources(
        has_cuda=any(path.endswith(".cu") for path in paths),
        includes_cuda=any(header not in own and library_of_header(header) for header in includers),
        includes_torch=any(header.startswith(("torch/", "ATen/")) for header in includers),
        includes_cccl=any(header.startswith(("thrust/", "cub/")) for header in includers),
        libraries=tuple(needs.values()),
        unincluded=tuple(_unincluded(users, includers)),
    )


def _rows_for(text: str) -> Iterator[LostInclude]:
    """The rows worth a search. One search for a hint spares most files a search for each name."""
    for hint, rows in lost_includes().items():
        if hint in text:
            yield from rows


def _library_of(header: str, own: set[str]) -> str | None:
    """The library that must be installed for this header; None for the project's own, and for what every nvcc has."""
    library = None if header in own else library_of_header(header)
    return library.name if library and library.role != "base" else None


def _sure_includes(text: str) -> Iterator[str]:
    directives = _DIRECTIVE.findall(_COMMENT.sub("", text))
    statements = ((_KINDS.get(word, word), f"!{rest}" if word == "ifndef" else rest) for word, rest in directives)
    return (named.strip().strip('<>"') for named in unconditional(statements))


def _unincluded(users: Mapping[LostInclude, list[str]], includers: Mapping[str, list[str]]) -> Iterator[Unincluded]:
    """Each lost header, with the first file that uses its names and reaches it through none of its includes."""
    by_name: dict[str, list[str]] = defaultdict(list)
    for header, paths in includers.items():
        by_name[os.path.basename(header)] += paths
    everything = tuple(build_fact("includes_everything"))
    for lost, paths in users.items():
        sources = [lost.header, *lost.also]
        if lost.is_standard:
            sources += (name for name in includers if name.startswith(everything))
        served = _with_includers([path for name in sources for path in includers.get(name, ())], by_name)
        if path := next((path for path in paths if path not in served), None):
            yield Unincluded(lost, path)


def _with_includers(paths: list[str], by_name: Mapping[str, list[str]]) -> set[str]:
    """These files, and all that include one of them, however indirectly."""
    reached, followed = set(), set()
    while paths:
        reached.add(path := paths.pop())
        if (name := os.path.basename(path)) not in followed:
            followed.add(name)
            paths += by_name.get(name, ())
    return reached
