"""CUDA toolkits and host compilers, as probed."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from cudafix.model.arch import ArchText
from cudafix.model.libraries import Library, Listing
from cudafix.model.record import record
from cudafix.model.versions import VersionText, major

Layout = Literal["standard", "debian", "conda", "wheel", "nvhpc"]
BY_VARIABLE = "a variable"
"""The `found_by` of a ptxas that only a variable leads to."""


@record
class Toolkit:
    root: str
    version: VersionText
    layout: Layout = "standard"
    found_by: str = ""
    programs: dict[str, str] = field(default_factory=dict)
    """What belongs in a standard `bin`, by name, and cicc."""
    includes: tuple[Listing, ...] = ()
    libraries: tuple[Listing, ...] = ()
    libdevice: str | None = None
    libnvvm: Listing | None = None
    stubs: str | None = None
    extras: dict[str, str] = field(default_factory=dict)
    """What else builds reach through CUDA_HOME, by its place in a standard toolkit."""
    gpu_codes: tuple[ArchText, ...] = ()
    standards: tuple[int, ...] = ()
    max_gcc: int | None = None
    max_clang: int | None = None
    part_versions: dict[str, VersionText] = field(default_factory=dict)
    """Of ptxas, cicc and the headers, which can differ from nvcc's in a mixed toolkit."""
    throwing_math: tuple[str, ...] = ()
    """Math functions that its headers declare in a way that newer glibcs contradict."""
    missing: tuple[str, ...] = ()
    """Parts without which nvcc can build nothing."""
    self_contained: bool = True
    """Its root can be CUDA_HOME, and its `bin` go on PATH, with no view."""
    links_unaided: bool = True
    """Its nvcc finds its own libraries."""
    default_compiler: str | None = None
    """The gcc that its nvcc runs in place of the one on PATH."""
    view_of: str | None = None
    """Set on a view made by cudafix: the root of the toolkit behind it."""
    wrapper_archs: tuple[ArchText, ...] = ()
    """What a view's nvcc builds for when it is given no architecture."""
    forces_archs: bool = False
    modules: tuple[str, ...] = ()
    """The modules that give it, in the order of loading."""

    @property
    def nvcc(self) -> str:
        return self.programs["nvcc"]

    def has_header(self, name: str) -> bool:
        return any(name in listing.names for listing in self.includes)


@record
class Nvcc:
    """A file called nvcc, and the toolkit that it leads to."""

    path: str
    kind: Literal["real", "wrapper", "link", "dangling", "broken"]
    toolkit: str | None = None
    detail: str = ""


@record
class Ptxas:
    path: str
    version: VersionText
    gpu_codes: tuple[ArchText, ...] = ()
    found_by: str = ""

    @property
    def is_tritons(self) -> bool:
        return self.found_by == "triton"


@record
class Wrapper:
    """What lies beneath a program that runs a compiler for the user, as mpicxx and Cray's cc do."""

    beneath: str
    steered_by: str | None = None
    """The variable that points it at another compiler: OMPI_CXX, say, or PATH."""
    launcher: str | None = None
    """ccache or its like, if the program is only a link to that."""


@record
class Compiler:
    """One installation's C and C++ drivers. Either may be absent."""

    version: VersionText
    cc: str | None = None
    cxx: str | None = None
    family: Literal["gcc", "clang"] = "gcc"
    origin: Literal["system", "toolset", "conda", "other"] = "system"
    aliases: tuple[str, ...] = ()
    problem: str | None = None
    """Why it cannot compile C++, if it cannot."""
    glibc: VersionText | None = None
    """Of the headers it compiles against."""
    own_sysroot: bool = False
    """It does not read /usr/include."""
    own_crypt_header: bool = False
    """Its own sysroot has the crypt.h that Python 3.8's headers include."""
    libstdcxx_release: int | None = None
    """The gcc major whose C++ headers it uses."""
    libstdcxx: Library | None = None
    modules: tuple[str, ...] = ()
    """The modules that give it, in the order of loading."""
    needed_programs: tuple[str, ...] = ()
    """The binutils that its modules put on PATH."""
    needed_libraries: tuple[str, ...] = ()
    """What its own programs cannot start without, and only its modules put on LD_LIBRARY_PATH."""
    wrappers: dict[str, Wrapper] = field(default_factory=dict)
    """Those of its aliases that only run it, by path."""

    @property
    def major(self) -> int:
        return major(self.version)

    @property
    def label(self) -> str:
        return f"{self.family} {self.version}"

    @property
    def path(self) -> str:
        return self.cxx or self.cc or ""

    def matches(self, other: Compiler) -> bool:
        """Whether the two build alike, as a wrapper and the compiler beneath it do."""
        return (self.label, self.own_sysroot) == (other.label, other.own_sysroot)
