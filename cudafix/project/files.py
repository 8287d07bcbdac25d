"""Find the files that a project's build is made of."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from cudafix.data.builds import build_fact
from cudafix.model.errors import InputError
from cudafix.system.files import read_user_text

MOST_FILES = 200_000
_LARGEST_BUILD_FILE = 8 << 20
_SOURCE_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".hh", ".hxx", ".inl")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
# What marks a folder as an environment, a build's output or another project, whatever it is called.
_NOT_SOURCE = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "setup.py"}


@dataclass
class Files:
    """Paths from the project's folder, the shallowest first."""

    sources: list[str] = field(default_factory=list)
    cmake: list[str] = field(default_factory=list)
    make: list[str] = field(default_factory=list)


def list_files(root: str) -> Files:
    """The sources and build files, less tests, examples and other projects' code, which a build seldom compiles."""
    found, not_built = Files(), set(build_fact("not_built"))
    for folder, subfolders, names in os.walk(root):
        below = folder[len(root) :].lstrip("/")
        if below and not _NOT_SOURCE.isdisjoint((*subfolders, *names)):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name.lower() not in not_built)
        for name in sorted(names):
            if name.endswith(_SOURCE_SUFFIXES):
                found.sources.append(os.path.join(below, name))
            elif name == "CMakeLists.txt" or name.endswith(".cmake"):
                found.cmake.append(os.path.join(below, name))
            elif name in _MAKEFILES or name.endswith(".mk"):
                found.make.append(os.path.join(below, name))
        if len(found.sources) > MOST_FILES:
            hint = "Name the folder that holds the setup.py or the CMakeLists.txt."
            raise InputError(f"{root} has more than {MOST_FILES:,} source files", hint)
    return found


def read_build_file(root: str, name: str) -> str:
    """A file's text with plain line ends; empty if the project has no such file."""
    path = os.path.join(root, name)
    if not os.path.isfile(path):
        return ""
    return "\n".join(read_user_text(path, "project file", _LARGEST_BUILD_FILE).splitlines())
