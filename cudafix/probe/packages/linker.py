"""What the dynamic loader brings in with a library from inside the environment, and which symbols it would lack."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

from cudafix.binary import symbols
from cudafix.binary.elf import Elf, NoSections, read_elf
from cudafix.binary.gpu_code import with_file
from cudafix.binary.spans import Malformed, Span
from cudafix.data.libraries import is_cuda_library, library_of_file, library_of_symbol
from cudafix.model.binary import Linking
from cudafix.model.libraries import DRIVER_LIBRARY
from cudafix.model.packages import TORCH_LIBRARY
from cudafix.model.python import Python
from cudafix.probe.search_folders import search_folders
from cudafix.state.package_cache import Watch

T = TypeVar("T")
_ALWAYS_THERE = re.compile(r"ld-linux|ld64|lib(c|m|mvec|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+|python[\d.]+\w?)\.so")
_TORCH_SYMBOL = re.compile(r"_Z[A-Z]{1,5}(3c10|2at|5torch|6caffe2)\d|_ZN8pybind11.*N(2at|3c10)|aoti_torch_|torch_|THP")
_MAY_BE_CUDAS = ("cu", "nc", "np", "nv", "__cu", "__nv")


def _headers(file: Span) -> Elf:
    try:
        return read_elf(file)
    except NoSections:
        # The loader needs none, so it is no fault; but nothing can be learnt of such a file.
        return Elf((), Linking(), machine=0)


@dataclass
class Closure:
    """A library and all that is loaded with it."""

    files: dict[str, str] = field(default_factory=dict)
    """The paths that this load adds, by the name that each was asked for by."""
    opened: Sequence[str] = ()
    outside: list[str] = field(default_factory=list)
    asked: set[str] = field(default_factory=set)


class Linker:
    """Reads each library of one environment once."""

    def __init__(self, python: Python, watch: Watch) -> None:
        self._watch = watch
        self._torch = python.modules.get("torch")
        # conda's Python has this folder as its RPATH, which serves all that it loads.
        self._interpreters = [python.own_libstdcxx.folder] if python.own_libstdcxx else []
        self._interpreters += [f"{python.prefix}/lib"] if python.kind == "conda" else []
        self.wheels = self._libraries_in(tree.lib.path for tree in python.wheels)
        self.elf = cache(self._elf)
        self._given = cache(self._given_by)
        self._needed = cache(self._needed_by)
        self._folders = cache(self._own_folders)

    def _libraries_in(self, folders: Iterable[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for folder in folders:
            found = {name: f"{folder}/{name}" for name in self._watch.names(folder) if ".so" in name} | found
        return found

    def _read(self, path: str, reader: Callable[[Span], T]) -> T | str:
        self._watch.size(path)
        try:
            return with_file(path, reader)
        except (Malformed, OSError) as error:
            return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)

    def _elf(self, path: str) -> Elf | str:
        """Returns a library's headers, or why they cannot be read."""
        return self._read(path, _headers)

    def linking(self, path: str) -> Linking:
        elf = self.elf(path)
        return Linking() if isinstance(elf, str) else elf.linking

    def _given_by(self, path: str) -> frozenset[bytes] | None:
        given = self._read(path, symbols.given_symbols)
        return None if isinstance(given, str) else given

    def _needed_by(self, path: str) -> list[str]:
        needed = self._read(path, symbols.needed_symbols)
        return [] if isinstance(needed, str) else needed

    def _own_folders(self, path: str) -> list[str]:
        linking, origin = self.linking(path), os.path.dirname(path)
        return list(dict.fromkeys(map(os.path.realpath, search_folders(linking.runpath or linking.rpath, origin))))

    @cached_property
    def with_torch(self) -> dict[str, str]:
        """The libraries that are in the process once torch has been imported, by name."""
        if self._torch is None:
            return {}
        own = self._libraries_in([f"{self._torch}/lib"])
        loaded = dict(own)
        for name in own.keys() & {"libtorch_global_deps.so", "libtorch_python.so"}:
            loaded |= self.closure(own[name], fallback=own | self.wheels).files
        # A library answers to its soname too, which differs where a wheel has renamed the file.
        return {self.linking(path).soname or name: path for name, path in loaded.items()} | loaded

    def closure(
        self,
        path: str,
        opens: Sequence[str] = (),
        loaded: Iterable[str] = (),
        fallback: Mapping[str, str] | None = None,
    ) -> Closure:
        """Follows what a library links and `opens`, but for what is `loaded` already.

        `fallback` has the libraries that its package would load by their paths.
        """
        found, settled = Closure({os.path.basename(path): path}, opens), set(loaded)
        pending: list[tuple[str, Sequence[str], list[str]]] = [(path, opens, self._interpreters)]
        for file, opened, inherited in pending:
            linking = self.linking(file)
            # RPATH also serves the libraries below; RUNPATH, which replaces it, does not.
            folders = [*self._folders(file), *(self._interpreters if linking.runpath else inherited)]
            for name in (*linking.needed, *opened):
                is_new = name not in found.asked and name not in found.files
                found.asked.add(name)
                if not is_new or name in settled or _ALWAYS_THERE.match(name) or DRIVER_LIBRARY.match(name):
                    continue
                places = (os.path.join(folder, name) for folder in folders or ["/"])
                place = next(filter(self._is_there, places), None) or (fallback or {}).get(name)
                if place and self._watch.size(place):
                    found.files[name] = place
                    settled.add(self.linking(place).soname or name)
                    pending.append((place, (), inherited if linking.runpath else folders))
                else:
                    found.outside.append(name)
        return found

    def brings_libstdcxx(self, path: str) -> bool:
        return any(self._is_there(f"{folder}/libstdc++.so.6") for folder in self._folders(path))

    def _is_there(self, path: str) -> bool:
        return self._watch.has(path) and self._watch.size(path) is not None

    def lacking_from_torch(self, closure: Closure, siblings: Iterable[str]) -> list[str]:
        """Returns the symbols of torch that a library needs, and that neither torch nor its own package gives."""
        torchs = [path for name, path in self.with_torch.items() if TORCH_LIBRARY.fullmatch(name)]
        own = [path for path in closure.files.values() if path not in torchs]
        users = [path for path in own if any(map(TORCH_LIBRARY.fullmatch, self.linking(path).needed))]
        wanted = [name for path in users for name in self._needed(path) if _TORCH_SYMBOL.match(name)]
        return self._not_given(wanted, [*torchs, *self.with_torch.values(), *own, *siblings]) if torchs else []

    def lacking_from_cuda(self, closure: Closure, loaded: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """Yields each CUDA library of the environment that lacks symbols which are needed of it, with those."""
        reached = {name: path for name, path in {**closure.files, **loaded}.items() if name in closure.asked}
        givers = [path for name, path in {**loaded, **reached}.items() if is_cuda_library(name)]
        for path in closure.files.values():
            linked = [name for name in self.linking(path).needed if is_cuda_library(name)]
            if not linked or not reached.keys() >= set(linked):
                continue
            by_library = {library.name: name for name in reversed(linked) if (library := library_of_file(name))}
            wanted = [name for name in self._needed(path) if name.startswith(_MAY_BE_CUDAS)]
            lacking: dict[str, list[str]] = {}
            for symbol in self._not_given(wanted, [*map(reached.__getitem__, linked), *givers]):
                if (owner := library_of_symbol(symbol)) and owner.name in by_library:
                    lacking.setdefault(by_library[owner.name], []).append(symbol)
            yield from lacking.items()

    def _not_given(self, wanted: Iterable[str], givers: Iterable[str]) -> list[str]:
        """Returns the symbols that none of these libraries gives; none, if one of them cannot be read."""
        left = list(dict.fromkeys(wanted))
        for path in givers:
            given = self._given(path) if left else None
            if given is None:
                return []
            left = [name for name in left if name.encode() not in given]
        return left
