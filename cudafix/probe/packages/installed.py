"""Which packages are installed on a search path, and which files are each one's."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from cudafix.model.packages import canonical
from cudafix.state.package_cache import Watch
from cudafix.system.files import read_or_empty

SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_METADATA = re.compile(r"([^-]+)(?:-([^-]+)(?:-.*)?)?\.(dist-info|egg-info|egg)")
_LARGEST_RECORD = 64 << 20
_MOST_FOLDERS = 5000


@dataclass(frozen=True)
class Entry:
    """A file as its package's RECORD has it."""

    digest: str = ""
    size: int | None = None


@dataclass
class Installed:
    """A package's metadata. Most packages are of no interest, so each file is read only when asked for."""

    name: str
    spelled_version: str | None
    site: str
    metadata: str | None
    watch: Watch

    def read(self, name: str, limit: int = 1 << 20) -> str:
        return read_or_empty(f"{self.metadata}/{name}", limit) if self.metadata else ""

    @cached_property
    def _headers(self) -> str:
        return (self.read("METADATA") or self.read("PKG-INFO")).replace("\r", "").partition("\n\n")[0]

    @property
    def version(self) -> str:
        found = re.search(r"(?m)^Version: *(\S+)", self._headers)
        return found[1] if found else self.spelled_version or "0"

    @cached_property
    def requirements(self) -> list[str]:
        """Those that no extra guards."""
        listed = re.findall(r"(?m)^Requires-Dist: *(.+)", self._headers)
        listed = listed or self.read("requires.txt").partition("[")[0].split()
        return [line for line in listed if not re.search(r"\bextra *==", line)]

    @cached_property
    def origin(self) -> dict[str, Any]:
        """What pip noted of an install that came from no index."""
        try:
            return dict(json.loads(self.read("direct_url.json")))
        except (TypeError, ValueError):
            return {}

    @property
    def source(self) -> str | None:
        """Where it was installed from, as pip would take that again; None for an index."""
        origin = self.origin
        address, repository = origin.get("url"), origin.get("vcs_info")
        if address and isinstance(repository, dict):
            address = f"{repository.get('vcs')}+{address}@{repository.get('commit_id')}"
        if address and origin.get("subdirectory"):
            address = f"{address}#subdirectory={origin['subdirectory']}"
        return str(address) if address else None

    @cached_property
    def is_editable(self) -> bool:
        if self.metadata and self.metadata.endswith(".egg-info"):
            return self.watch.has(f"{self.site}/setup.py")
        folder = self.origin.get("dir_info") if "direct_url.json" in self._record else None
        return isinstance(folder, dict) and folder.get("editable") is True

    @cached_property
    def _record(self) -> str:
        return self.read("RECORD", _LARGEST_RECORD)

    def _entries(self, lines: Iterable[str]) -> dict[str, Entry]:
        try:
            rows = [row for row in csv.reader(lines) if len(row) == 3 and "\0" not in row[0]]
        except csv.Error:
            return {}
        return {path: Entry(digest, int(size) if size.isdecimal() else None) for path, digest, size in rows}

    @cached_property
    def recorded(self) -> dict[str, Entry]:
        """Every file of its RECORD, by its path from the site folder."""
        return self._entries(self._record.splitlines())

    @cached_property
    def binaries(self) -> dict[str, Entry]:
        """Its shared libraries, by their full paths. Where no RECORD lists them, its folders are searched."""
        lines = [line for line in self._record.splitlines() if ".so" in line] if ".so" in self._record else []
        entries = self._entries(lines).items()
        found = {
            os.path.normpath(f"{self.site}/{path}"): entry for path, entry in entries if SHARED_LIBRARY.search(path)
        }
        if not self._record or self.is_editable:
            found |= dict.fromkeys(self._search(), Entry())
        return found

    @cached_property
    def roots(self) -> list[str]:
        """The folders that its top-level modules lie in."""
        if not (self._record and self.is_editable):
            return [self.site]
        own = [f"{self.site}/{path}" for path in self.recorded if "/" not in path and path.endswith((".pth", ".py"))]
        texts = "\n".join(map(read_or_empty, own))
        # A .pth file names folders; setuptools' finder maps each module to its path.
        mapped = re.findall(r"'(/[^']*)'", "".join(re.findall(r"(?m)^MAPPING\b.*", texts)))
        project = unquote(urlsplit(str(self.origin.get("url", ""))).path)
        folders = [*re.findall(r"(?m)^/.*", texts), *map(os.path.dirname, mapped)] or [project]
        return list(dict.fromkeys([*filter(None, folders), self.site]))

    def _search(self) -> Iterator[str]:
        modules = {line.partition("/")[0] for line in self.read("top_level.txt").split()} or {
            self.name.replace("-", "_")
        }
        pending = []
        for root in self.roots:
            for entry in sorted(self.watch.names(root)):
                if entry in modules:
                    pending.append(f"{root}/{entry}")
                elif entry.endswith(".so") and entry.partition(".")[0] in modules:
                    yield f"{root}/{entry}"
        # The list grows as it is walked. Its bound also ends a loop of links.
        for count, folder in enumerate(pending):
            if count == _MOST_FOLDERS:
                return
            for entry in sorted(self.watch.names(folder)):
                if SHARED_LIBRARY.search(entry):
                    yield f"{folder}/{entry}"
                elif entry.isidentifier() and entry not in ("__pycache__", "build", "include"):
                    pending.append(f"{folder}/{entry}")

    def relative(self, path: str) -> str:
        """Returns the path of one of its files as it would be in a wheel."""
        root = next((root for root in self.roots if path.startswith(f"{root}/")), self.site)
        return path.removeprefix(f"{root}/")

    def module_of(self, path: str) -> str | None:
        """Returns the outermost package that holds a file of its own, or the top-level module that the file is."""
        relative = self.relative(path)
        *folders, name = relative.split("/")
        root = path.removesuffix(relative)
        for depth in range(1, len(folders) + 1):
            if not folders[depth - 1].isidentifier():
                return None
            if self.watch.has(f"{root}{'/'.join(folders[:depth])}/__init__.py"):
                return ".".join(folders[:depth])
        if folders:
            return ".".join(folders) if extension_name(relative) else None
        return extension_name(relative) if not name.startswith("lib") or ".cpython-" in name else None


def extension_name(relative: str) -> str | None:
    """Returns the name that a compiled module at this path would be imported by."""
    found = re.fullmatch(r"([\w/]+)(\.(cpython-[\w-]+|abi3))?\.so", relative, re.ASCII)
    return found[1].replace("/", ".") if found else None


def installed_on(sites: Iterable[str], watch: Watch) -> list[Installed]:
    """Returns the packages of these folders, in the order in which Python would find them."""
    found: list[Installed] = []
    for site in sites:
        # Any install changes the folder's own stamp, even where the names in it stay the same.
        watch.size(site)
        by_name: dict[str, Installed] = {}
        for entry in sorted(watch.names(site)):
            match = _METADATA.fullmatch(os.path.basename(site) if entry == "EGG-INFO" else entry)
            # pip marks with a tilde what it failed to remove, and an egg is read where it is on the path.
            if not match or entry.startswith("~") or entry.endswith(".egg"):
                continue
            package = Installed(canonical(match[1]), match[2], site, f"{site}/{entry}", watch)
            rival = by_name.get(package.name)
            by_name[package.name] = max(rival, package, key=_recency) if rival else package
        found += by_name.values()
    return found


def _recency(package: Installed) -> float:
    """Returns when a package was installed. Of two with one name in one folder, the earlier is a leftover."""
    try:
        return os.stat(f"{package.metadata}/RECORD").st_mtime
    except OSError:
        return 0
