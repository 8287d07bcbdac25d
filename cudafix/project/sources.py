"""What a project's C++ and CUDA sources include, and what they use without including it."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cudafix.data.builds import build_fact, lost_includes
from cudafix.data.libraries import CudaLibrary, library_of_header
from cudafix.model.libraries import Need
from cudafix.model.project import Unincluded
from cudafix.model.record import record
from cudafix.project.branches import unconditional
from cudafix.system.files import read_or_empty

_START_OF_FILE = 256 << 10
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(ifdef|ifndef|if|elif|else|endif|include)\b(.*)", re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_TORCH = ("torch/", "ATen/", "c10/", "THC/")
_HOST_SOURCES = (".cpp", ".cc", ".cxx")
_KINDS = {"ifdef": "if", "ifndef": "if", "endif": "end"}


@record
class Sources:
    has_cuda: bool
    includes_cuda: bool
    includes_torch: bool
    hides_torch_from_nvcc: bool
    includes_cccl: bool
    libraries: tuple[Need, ...]
    unincluded: tuple[Unincluded, ...]


def read_sources(root: str, paths: Sequence[str]) -> Sources:
    """What these files ask of the toolchain."""
    includers: dict[str, list[str]] = defaultdict(list)
    # One search for a hint spares most files a search for each name.
    hinting: dict[str, list[str]] = {hint: [] for hint in lost_includes()}
    for path in paths:
        text = _text(root, path)
        for header in _INCLUDE.findall(text):
            includers[header].append(path)
        for hint, found in hinting.items():
            if hint in text:
                found.append(path)
    own = {path.rpartition("/")[2] for path in paths}
    libraries = {header: library_of_header(header) for header in includers if header not in own}
    with_torch = [path for header, found in includers.items() if header.startswith(_TORCH) for path in found]
    included = {header.rpartition("/")[2] for header in includers}
    hosts_own = (path.endswith(_HOST_SOURCES) and path.rpartition("/")[2] not in included for path in with_torch)
    return Sources(
        has_cuda=any(path.endswith(".cu") for path in paths),
        includes_cuda=any(libraries.values()),
        includes_torch=bool(with_torch),
        hides_torch_from_nvcc=bool(with_torch) and all(hosts_own),
        includes_cccl=any(header.startswith(("thrust/", "cub/")) for header in includers),
        libraries=tuple(_needs(root, paths, libraries, includers)),
        unincluded=tuple(_unincluded(root, hinting, includers)),
    )


def _text(root: str, path: str) -> str:
    return read_or_empty(f"{root}/{path}", _START_OF_FILE)


def _needs(
    root: str, paths: Sequence[str], libraries: Mapping[str, CudaLibrary | None], includers: Mapping[str, list[str]]
) -> Iterator[Need]:
    """Each library that not every nvcc has, with the first file that includes it whichever options are on."""
    wanted = {header: library.name for header, library in libraries.items() if library and library.role != "base"}
    naming: dict[str, set[str]] = defaultdict(set)
    for header, name in wanted.items():
        for path in includers[header]:
            naming[path].add(name)
    found: set[str] = set()
    for path in filter(naming.__contains__, paths):
        if not naming[path] <= found:
            for name in filter(None, map(wanted.get, _sure_includes(_text(root, path)))):
                if name not in found:
                    found.add(name)
                    yield Need(name, by=path)


def _sure_includes(text: str) -> Iterator[str]:
    directives = _DIRECTIVE.findall(_COMMENT.sub("", text))
    statements = ((_KINDS.get(word, word), f"!{rest}" if word == "ifndef" else rest) for word, rest in directives)
    return (named.strip().strip('<>"') for named in unconditional(statements))


def _unincluded(
    root: str, hinting: Mapping[str, list[str]], includers: Mapping[str, list[str]]
) -> Iterator[Unincluded]:
    """Each lost header, with the first file that uses its names and reaches it through none of its includes."""
    by_name: dict[str, list[str]] = defaultdict(list)
    for header, paths in includers.items():
        by_name[header.rpartition("/")[2]] += paths
    everything = tuple(build_fact("includes_everything"))
    for lost, paths in ((lost, paths) for hint, paths in hinting.items() if paths for lost in lost_includes()[hint]):
        sources = [lost.header, *lost.also]
        if lost.is_standard:
            sources += (name for name in includers if name.startswith(everything))
        served = _with_includers([path for name in sources for path in includers.get(name, ())], by_name)
        uses = re.compile("|".join(map(re.escape, lost.names))).search
        if path := next((path for path in paths if path not in served and uses(_text(root, path))), None):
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
