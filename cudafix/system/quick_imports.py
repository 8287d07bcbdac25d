"""Import a module with two file-system calls in place of six.

Most of the calls of a repeated `plan` are Python's own, and on a network file system each is a round trip.
"""

from __future__ import annotations

import os
import sys
from functools import cache, cached_property, partial
from importlib import machinery
from importlib.util import spec_from_file_location
from types import ModuleType

source_status = cache(os.stat)
"""The status of a source file as this process first saw it."""


class _Loader(machinery.SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, float]:
        status = source_status(path)
        return {"mtime": status.st_mtime, "size": status.st_size}

    def get_data(self, path: str) -> bytes:
        # `open` asks twice for the file's status.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(partial(os.read, descriptor, 1 << 16), b""))
        finally:
            os.close(descriptor)


class _Finder(machinery.FileFinder):
    """Lists its folder once, where Python's finder asks before each import whether the folder has changed."""

    @cached_property
    def _entries(self) -> dict[str, str]:
        """The rest of each entry's name, by its stem; `?` where several share the stem."""
        entries: dict[str, str] = {}
        for name in os.listdir(self.path) if os.access(self.path, os.R_OK) else ():
            stem, _, rest = name.partition(".")
            entries[stem] = "?" if stem in entries else rest
        return entries

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        stem = fullname.rpartition(".")[2]
        if stem not in self._entries:
            return None
        rest, path = self._entries[stem], f"{self.path}/{stem}"
        if rest == "py" or (rest == "" and os.path.isfile(f"{path}/__init__.py")):
            source = f"{path}.py" if rest else f"{path}/__init__.py"
            return spec_from_file_location(fullname, source, loader=_Loader(fullname, source))
        return super().find_spec(fullname, target)


def install() -> None:
    """For the command alone: a program that imports cudafix may add modules while it runs."""
    loaders = (
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, _Finder.path_hook(*loaders))
    sys.path_importer_cache.clear()
