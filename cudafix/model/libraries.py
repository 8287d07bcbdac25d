"""Folders of headers and shared libraries, and how the dynamic loader picks among them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Literal

from cudafix.model.environment import path_entries
from cudafix.model.record import record
from cudafix.model.versions import VersionText

DRIVER_LIBRARY = re.compile(r"lib(cuda|cudadebugger|dxcore|nvidia-[\w-]+)\.so")
# A major alone, or with the one-digit minor of nvrtc's builtins and of CUDA 11's cudart and nvrtc.
_SONAME = re.compile(r".*\.so\.\d+|lib(cudart|nvrtc).*\.so\.\d+\.\d")


def stem(name: str) -> str:
    """`libcublas` for `libcublas.so.12`: one library under any of its file names."""
    return name.partition(".so")[0]


@record
class Library:
    path: str
    version: VersionText | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]


@record
class Listing:
    """The entries of one folder that matter, with the full version behind each library name."""

    path: str
    names: tuple[str, ...] = ()
    versions: dict[str, VersionText] = field(default_factory=dict)

    def library(self, name: str) -> Library | None:
        return Library(f"{self.path}/{name}", self.versions.get(name)) if name in self.names else None

    @property
    def sonames(self) -> list[str]:
        """The names that programs load by."""
        return [name for name in self.names if _SONAME.fullmatch(name)]


def first_library(listings: Iterable[Listing], name: str) -> Library | None:
    return next(filter(None, (listing.library(name) for listing in listings)), None)


@record
class Need:
    """A row of the table of libraries that builds must be able to include and link."""

    name: str
    major: int | None = None
    """The number in its file's name, as 9 for libcudnn.so.9. For headers alone, the CUDA major."""
    by: str = "--lib"
    """Who asks for it."""


Source = Literal["named", "toolkit", "wheel", "conda", "search", "system", "module"]


@record
class LibraryCopy:
    """One installation of a CUDA library: its own entries of an include folder and of a library folder."""

    name: str
    source: Source
    prefix: str
    include: Listing
    lib: Listing
    version: VersionText | None = None
    header_version: VersionText | None = None
    cuda: VersionText | None = None
    """The CUDA major or release that it was built for, if its files say."""
    found_by: str = ""
    """The variable that names it, or the modules that give it."""
    glibcxx: int | None = None
    """The N of the oldest libstdc++.so.6.0.N that it loads with."""
    libstdcxx: Library | None = None
    """The one that was installed beside it, as conda does."""


@record
class LibraryPick:
    """The copy of a library that a plan serves."""

    name: str
    version: str | None
    source: Source
    path: str


@record
class Preload:
    """A file that LD_PRELOAD names. It answers for its soname, whatever it is called."""

    entry: str
    soname: str
    library: Library


def preload_entries(env: Mapping[str, str]) -> list[str]:
    return re.findall(r"[^: ]+", env.get("LD_PRELOAD", ""))


@record
class Loader:
    """Where the dynamic loader looks, as far as CUDA and C++ libraries go."""

    folders: tuple[Listing, ...] = ()
    """The entries of LD_LIBRARY_PATH that hold any."""
    system: tuple[Library, ...] = ()
    """What the ld cache and the default folders give, in the loader's order."""
    cached: tuple[str, ...] = ()
    """The paths of libcuda in the ld cache alone, which is where Triton looks."""
    preloads: tuple[Preload, ...] = ()
    beside_programs: tuple[Listing, ...] = ()
    """The library folders next to the entries of PATH, where those programs' RUNPATH may lead."""
    private_needs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a library in one of those, the files that only its own RPATH or RUNPATH finds."""
    by_torch_rpath: tuple[str, ...] = ()
    """The CUDA libraries that torch loads whatever LD_LIBRARY_PATH holds."""
    awaited_drivers: dict[str, str] = field(default_factory=dict)
    """The entries of LD_LIBRARY_PATH whose libcuda is a link to a file that this machine lacks, with its path."""

    def preloaded(self, env: Mapping[str, str]) -> list[Preload]:
        by_entry = {preload.entry: preload for preload in self.preloads}
        return [by_entry[entry] for entry in dict.fromkeys(preload_entries(env)) if entry in by_entry]

    def on_path(self, env: Mapping[str, str]) -> list[Listing]:
        by_path = {listing.path: listing for listing in self.folders}
        return [by_path[entry] for entry in path_entries(env, "LD_LIBRARY_PATH") if entry in by_path]

    def from_system(self, name: str) -> Library | None:
        return next((library for library in self.system if library.name == name), None)

    def find(self, name: str, env: Mapping[str, str]) -> Library | None:
        preloaded = (preload.library for preload in self.preloaded(env) if preload.soname == name)
        return next(preloaded, None) or first_library(self.on_path(env), name) or self.from_system(name)
