"""From the folders of a Python's search path to the Distributions that are worth a verdict."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.data.libraries import is_cuda_library
from cudafix.data.packages import known, package_fact
from cudafix.model.packages import TORCH, Distribution, Part, canonical
from cudafix.model.python import Python
from cudafix.model.versions import is_in
from cudafix.probe.packages import damage
from cudafix.probe.packages.imports import Imports, imports_of
from cudafix.probe.packages.installed import Installed, installed_on
from cudafix.probe.packages.linker import Linker
from cudafix.probe.packages.opened import matches_in
from cudafix.probe.packages.parts import PartReader, touches_gpu
from cudafix.state.package_cache import Watch
from cudafix.system.files import read_or_empty

_SHOWN_FILES = 3
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[.*?\])?\s*\(?([^;()@]*)\)?(;.*)?")
_NOMINATING = re.compile(r"torch$|nvidia-|cuda-")
_IMPORT_NAMES = {"pillow": "PIL", "pyyaml": "yaml"}


def read_distributions(
    python: Python, machine: str, watch: Watch, all_in: str | None = None
) -> tuple[Distribution, ...]:
    """Returns the packages that have to do with torch or CUDA, and every one in the folder `all_in`."""
    return tuple(sorted(_Environment(python, machine, watch).read(all_in), key=lambda package: package.name))


class _Environment:
    def __init__(self, python: Python, machine: str, watch: Watch) -> None:
        self.python, self.machine, self.watch = python, _ELF_MACHINES.get(machine), watch
        self.linker = Linker(python, watch)
        self.every = installed_on(python.sites, watch)
        self.first = {package.name: package for package in reversed(self.every)}
        self.last = {package.name: package for package in self.every}
        if python.torch and TORCH not in self.first:
            site = os.path.dirname(python.modules[TORCH])
            self.first[TORCH] = Installed(TORCH, python.torch.version, site, None, watch)
        self.lost = damage.overwritten_files(damage.claims_of(self.every), watch)
        paths = (path for package in self.first.values() for path in package.binaries)
        named = {os.path.basename(path): path for path in paths}
        self.elsewhere = {name: path for name, path in named.items() if not is_cuda_library(name)}

    def read(self, all_in: str | None) -> Iterator[Distribution]:
        chosen = {
            name for name, package in self.first.items() if package.site == all_in or self._is_of_interest(package)
        }
        for (_, loser), winners in self.lost.items():
            if chosen & {loser, *winners}:
                chosen |= {loser, *winners}
        return (self._describe(self.first[name]) for name in chosen)

    def _is_of_interest(self, package: Installed) -> bool:
        if known(package.name).names or damage.is_library_wheel(package):
            return True
        if any(touches_gpu(path, self.linker) for path in self._libraries(package)):
            return True
        # What a library that is gone or cut short linked can no longer be read, so the metadata must nominate.
        if any(isinstance(self.linker.elf(path), str) for path in package.binaries):
            return self._imports_torch(package) or any(map(_NOMINATING.match, _requirements(package)))
        return False

    def _imports_torch(self, package: Installed) -> bool:
        return TORCH in imports_of(package, _modules(package, list(package.binaries))).modules

    def _libraries(self, package: Installed) -> list[str]:
        """Returns those that are there, less any that the package carries for other processors."""
        present = [path for path in package.binaries if self.watch.size(path)]
        elves = zip(present, map(self.linker.elf, present), strict=True)
        return [path for path, elf in elves if isinstance(elf, str) or self.machine in (None, elf.machine)]

    def _describe(self, package: Installed) -> Distribution:
        installer = package.read("INSTALLER").strip()
        # conda moves and patches files after the RECORD is written.
        gone = [] if installer == "conda" else damage.gone_files(package, self.watch)
        gone += (path for path in package.binaries if self._is_corrupt(package, path))
        lost = self.lost.get((package.site, package.name), {})
        described = Distribution(
            package.name,
            package.version,
            package.site,
            package.metadata,
            installer,
            source=package.source,
            editable=package.is_editable,
            requires=tuple(_requirements(package)),
            gone=tuple(gone[:_SHOWN_FILES]),
            gone_count=len(gone),
            overwritten={winner: tuple(files[:_SHOWN_FILES]) for winner, files in lost.items()},
            hides=self._hidden_version(package),
        )
        return described if damage.is_library_wheel(package) else self._with_code(described, package)

    def _is_corrupt(self, package: Installed, path: str) -> bool:
        """Whether a library has changed into what cannot be read. A linker script, say, never could be."""
        recorded = package.binaries[path].digest
        is_unreadable = self.watch.size(path) and isinstance(self.linker.elf(path), str)
        return bool(is_unreadable and recorded.startswith("sha256=")) and damage.digest_of(path) != recorded

    def _with_code(self, described: Distribution, package: Installed) -> Distribution:
        row, libraries = known(package.name), self._libraries(package)
        gpu_libraries = [path for path in libraries if touches_gpu(path, self.linker)]
        modules = _modules(package, gpu_libraries) or _modules(package, list(package.binaries))
        if not modules and package.name in row.names and package.name.isidentifier():
            modules = [package.name]
        imports = imports_of(package, modules)
        parts = PartReader(package, row, imports, self.linker, self.elsewhere).read(libraries)
        linked = {name for path in libraries for name in self.linker.linking(path).needed}
        plain = [path for path in libraries if path not in gpu_libraries and os.path.basename(path) not in linked]
        return replace(
            described,
            modules=tuple(modules),
            parts=parts,
            has_cpu_parts=bool(plain),
            uses_torch=TORCH in imports.modules or TORCH in described.requires,
            without_cuda=self._is_without_cuda(package, parts, libraries),
            cuda_release=_cuda_release(package, modules) if row.same_cuda else None,
            missing_imports=tuple(self._missing_imports(package, imports)),
            unmet=self._unmet(package, imports, parts),
            hidden_by=next(filter(None, (self._found_first(package, module) for module in modules)), None),
        )

    def _is_without_cuda(self, package: Installed, parts: Sequence[Part], libraries: Sequence[str]) -> bool:
        elves = [elf for elf in map(self.linker.elf, libraries) if not isinstance(elf, str)]
        if not elves or len(elves) < len(package.binaries) or any(elf.fatbins for elf in elves):
            return False
        sign = package_fact("built_without_cuda")
        return known(package.name).has_kernels or any(
            part.links_torch and matches_in(part.path, sign) for part in parts
        )

    def _missing_imports(self, package: Installed, imports: Imports) -> Iterator[str]:
        for name in _requirements(package):
            module = _import_name(name)
            is_editable = name in self.first and self.first[name].is_editable
            if module in imports.top_level and not is_editable and not self._is_importable(module):
                yield name

    def _is_importable(self, module: str) -> bool:
        for names in map(self.watch.names, self.python.sites):
            if module in names or any(name.startswith(f"{module}.") for name in names):
                return True
        # What an archive on the path holds is not known.
        return any(map(os.path.isfile, self.python.sites))

    def _unmet(self, package: Installed, imports: Imports, parts: Sequence[Part]) -> dict[str, str]:
        used = imports.top_level | {TORCH for part in parts if part.links_torch}
        pins = [(name, pin) for name, pin in _requirements(package).items() if _import_name(name) in used]
        for line, releases in known(package.name).also_requires.items():
            if is_in(package.version, releases) and (match := _REQUIREMENT.fullmatch(line)):
                pins.append((match[1], match[2]))
        versions = {name: self.first[name].version for name, pin in pins if pin and name in self.first}
        return {name + pin: versions[name] for name, pin in pins if name in versions and not is_in(versions[name], pin)}

    def _hidden_version(self, package: Installed) -> str | None:
        hidden = self.last.get(package.name, package)
        inside = f"{self.python.prefix}/"
        is_intruder = hidden.site.startswith(inside) and not package.site.startswith(inside)
        return hidden.version if is_intruder else None

    def _found_first(self, package: Installed, module: str) -> str | None:
        """Returns what Python would import under this name from a folder that comes before the package's own."""
        for site in self.python.sites:
            if site in package.roots:
                return None
            path = f"{site}/{module}"
            if self.watch.has(f"{path}.py") or (self.watch.has(path) and self.watch.has(f"{path}/__init__.py")):
                own = [os.path.realpath(f"{root}/{module}") for root in package.roots]
                return None if os.path.realpath(path) in own else path
        return None


def _requirements(package: Installed) -> dict[str, str]:
    """Returns the versions that it asks of each package. A pin under a marker may not apply, and is left out."""
    matches = filter(None, map(_REQUIREMENT.fullmatch, package.requirements))
    return {canonical(match[1]): "" if match[3] else match[2].replace(" ", "") for match in matches}


def _import_name(name: str) -> str:
    return _IMPORT_NAMES.get(name, name.replace("-", "_"))


def _modules(package: Installed, libraries: Sequence[str]) -> list[str]:
    return sorted(set(filter(None, map(package.module_of, libraries))))


def _cuda_release(package: Installed, modules: Sequence[str]) -> str | None:
    """Returns the CUDA that the package checks torch's against, from the local part of its own version."""
    for path in (f"{root}/{module}/version.py" for root in package.roots for module in modules):
        if found := re.search(r"\+cu(\d\d)(\d)\b", read_or_empty(path)):
            return f"{found[1]}.{found[2]}" if is_in(package.version, known(package.name).same_minor_in) else found[1]
    return None
