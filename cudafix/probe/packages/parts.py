"""A package's libraries that have GPU code or link to torch or CUDA, each as a Part."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from cudafix.binary.gpu_code import read_files
from cudafix.data.libraries import library_of_file
from cudafix.data.packages import Known, package_fact
from cudafix.model.binary import Binary, Linking, kernels_text
from cudafix.model.libraries import DRIVER_LIBRARY
from cudafix.model.packages import TORCH, TORCH_LIBRARY, Part
from cudafix.model.versions import is_in, version
from cudafix.probe.packages.imports import Imports
from cudafix.probe.packages.installed import Installed, extension_name
from cudafix.probe.packages.linker import Closure, Linker
from cudafix.probe.packages.opened import opened_by

_SHOWN_SYMBOLS = 3


def touches_gpu(path: str, linker: Linker) -> bool:
    """Whether a library has GPU code or links to torch or CUDA."""
    elf = linker.elf(path)
    if isinstance(elf, str):
        return False
    return bool(elf.fatbins) or any(library_of_file(name) or TORCH_LIBRARY.match(name) for name in elf.linking.needed)


@dataclass
class PartReader:
    package: Installed
    row: Known
    imports: Imports
    linker: Linker
    elsewhere: Mapping[str, str]
    """The libraries of every package, by name, but for CUDA's. Whoever links one imports its package first."""

    def read(self, paths: Sequence[str]) -> tuple[Part, ...]:
        """Returns the parts among a package's libraries. What an essential one links is essential too."""
        essential = [path for path in paths if self._is_essential(path)]
        others = [] if self.row.essential else [path for path in paths if touches_gpu(path, self.linker)]
        chosen = [path for path in paths if path in essential or path in others]
        closures = {path: self._closure(path) for path in chosen}
        linked = {os.path.realpath(file) for path in essential for file in closures[path].files.values()}
        for path in paths:
            if os.path.realpath(path) in linked and touches_gpu(path, self.linker):
                essential.append(path)
                closures.setdefault(path, self._closure(path))
        # NVIDIA's own libraries, where a package bundles them, count only through what links them.
        own = [path for path in closures if not _is_nvidias(os.path.basename(path))]
        return tuple(replace(self._part(path, closures[path], own), essential=path in essential) for path in own)

    def _is_essential(self, path: str) -> bool:
        relative = self.package.relative(path)
        if self.row.essential:
            return any(fnmatchcase(relative, pattern) for pattern in self.row.essential)
        return extension_name(relative) in self.imports.modules

    def _loaded(self, path: str) -> Mapping[str, str]:
        """Returns what is in the process before this library. No one loads an extension of torch without torch."""
        links_torch = any(map(TORCH_LIBRARY.match, self.linker.linking(path).needed))
        has_torch = (
            links_torch or TORCH in self.imports.modules or is_in(self.package.version, self.row.imports_torch_in)
        )
        return self.linker.with_torch if has_torch and self.package.name != TORCH else {}

    def _closure(self, path: str) -> Closure:
        preloads = self.imports.loads_by_path if self.row.preloads is None else self.row.preloads
        own = {os.path.basename(file): file for file in self.package.binaries}
        fallback = {**self.elsewhere, **(self.linker.wheels if preloads else {}), **own}
        return self.linker.closure(path, opened_by(self.package, path), self._loaded(path), fallback)

    def _part(self, path: str, closure: Closure, siblings: Sequence[str]) -> Part:
        linker = self.linker
        for file in closure.files.values():
            if isinstance(why := linker.elf(file), str):
                return Part(path, unreadable=f"{os.path.basename(file)} {why}")
        code = self._gpu_code(path)
        linkings = list(map(linker.linking, closure.files.values()))
        links_torch = any(map(TORCH_LIBRARY.match, closure.asked)) and self.package.name != TORCH
        lacks = dict(linker.lacking_from_cuda(closure, self._loaded(path)))
        if links_torch and (lacking := linker.lacking_from_torch(closure, siblings)):
            lacks[TORCH] = lacking
        return Part(
            path,
            module=extension_name(self.package.relative(path)),
            kernels=tuple(kernels_text(code)),
            has_unread_kernels=code.unreadable is not None,
            cuda=_cuda_major([*linker.linking(path).needed, *closure.opened]) or _cuda_major(closure.outside),
            links_torch=links_torch,
            needs_driver=any(map(DRIVER_LIBRARY.match, closure.asked)),
            outside=tuple(closure.outside),
            loads_after_torch=bool(closure.outside) and linker.with_torch.keys() >= set(closure.outside),
            lacks={name: tuple(lacking[:_SHOWN_SYMBOLS]) for name, lacking in lacks.items()},
            glibc=max(filter(None, (linking.glibc for linking in linkings)), key=version, default=None),
            glibcxx=None if linker.brings_libstdcxx(path) else max(_glibcxx_numbers(linkings), default=None),
            executable_stack=any(linking.executable_stack for linking in linkings),
        )

    def _gpu_code(self, path: str) -> Binary:
        elf = self.linker.elf(path)
        found = read_files([path]).binaries if not isinstance(elf, str) and elf.fatbins else ()
        return found[0] if found else Binary(path)


def _is_nvidias(name: str) -> bool:
    """Whether a file is a CUDA library itself, perhaps renamed as `libnvjpeg-d896b5a1.so.13`."""
    library = library_of_file(name)
    return library is not None and (re.split(r"[-.]", name)[0] in library.stems or library.name == "cudnn")


def _cuda_major(names: Iterable[str]) -> int | None:
    """Returns the one CUDA major that these library names allow, if there is just one."""
    allowed = [set(library.cuda_majors_of(name)) for name in names if (library := library_of_file(name))]
    common = set.intersection(*filter(None, allowed)) if any(allowed) else set()
    return common.pop() if len(common) == 1 else None


def _glibcxx_numbers(linkings: Iterable[Linking]) -> Iterator[int]:
    by_abi = package_fact("glibcxx_of_cxxabi")
    for name in (name for linking in linkings for name in linking.libstdcxx_versions):
        if found := re.fullmatch(r"GLIBCXX_3\.4\.(\d+)", name):
            yield int(found[1])
        elif number := by_abi.get(name.removeprefix("CXXABI_")):
            yield number
