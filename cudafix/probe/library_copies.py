"""The copies of CUDA libraries that lie outside a toolkit's own folders and outside the wheels."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from cudafix.data.libraries import ASKABLE, LIBRARIES, CudaLibrary, own_entries
from cudafix.model import variables
from cudafix.model.libraries import LibraryCopy, Listing, Source, stem
from cudafix.model.plan import VIEW_MARKER
from cudafix.model.python import Python
from cudafix.model.record import record
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major
from cudafix.probe.libraries import chunks, library_at, list_folder, with_versions
from cudafix.probe.locations import matching
from cudafix.probe.sources import folder_sources
from cudafix.probe.toolkits import headers_release
from cudafix.state.probe_cache import ProbeCache, Sources
from cudafix.system.files import read_or_empty

_SYSTEM_PREFIXES = ("usr/local", "usr")
_SEARCH_PATHS = (*variables.INCLUDE_VARIABLES, "LIBRARY_PATH", "LD_LIBRARY_PATH")
# One pattern each, as a pattern with a fixed start is searched many times faster.
_NAMES_CUDA = tuple(re.compile(start + rb"(1\d)\b") for start in (rb"libcublas\.so\.", rb"\+cuda", rb"tools, release "))
_MEGABYTES_READ = 8
# From the ABI history in GCC's manual. Every system that cudafix serves has the earlier ones.
_FIRST_WITH_CXXABI = {
    "CXXABI_1.3.11": 23,
    "CXXABI_1.3.12": 26,
    "CXXABI_1.3.13": 29,
    "CXXABI_1.3.14": 31,
    "CXXABI_1.3.15": 33,
}


@record
class Place:
    """A prefix that may hold libraries, and how it was come upon."""

    prefix: str
    source: Source
    found_by: str = ""
    owner: str | None = None
    """The root of the toolkit that it is part of."""


def library_places(
    env: Mapping[str, str], searched: Sequence[str], python: Python | None, toolkits: Sequence[Toolkit], root: str
) -> list[Place]:
    """Where libraries are looked for, the most deliberate first."""
    places = [place for toolkit in toolkits for place in _parts_of(toolkit)]
    if python and python.kind == "conda":
        places.append(Place(python.prefix, "conda"))
    places += (Place(prefix, "named", name) for prefix, name in named_prefixes(env))
    places += (Place(prefix, "conda") for prefix in variables.absolute_entries(env, "CONDA_PREFIX"))
    places += (Place(prefix, "search") for prefix in searched)
    places += (Place(os.path.join(root, prefix), "system") for prefix in _SYSTEM_PREFIXES)
    # A wheel's libraries are known from the Python's record, whoever else points at them.
    wheels = {os.path.dirname(tree.lib.path) for tree in python.wheels} if python else set()
    return [place for place in places if place.prefix not in wheels]


def named_prefixes(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The prefixes that a library's own variables or the search paths lead to, each with its variable."""
    for library in LIBRARIES.values():
        for name, below in library.variables.items():
            for folder in variables.absolute_entries(env, name):
                yield os.path.dirname(folder) if below else folder, name
    yield from ((prefix, "CMAKE_PREFIX_PATH") for prefix in variables.absolute_entries(env, "CMAKE_PREFIX_PATH"))
    for name in _SEARCH_PATHS:
        yield from ((os.path.dirname(folder), name) for folder in variables.absolute_entries(env, name))


def _parts_of(toolkit: Toolkit) -> list[Place]:
    """Its root, NVIDIA's installer's CUPTI and the HPC SDK's NCCL."""
    root = toolkit.root
    prefixes = [root, *([f"{root}/extras/CUPTI"] if "extras" in toolkit.extras or toolkit.view_of else [])]
    if toolkit.layout == "nvhpc":
        prefixes += matching(os.path.dirname(os.path.dirname(root)), f"comm_libs/{os.path.basename(root)}/*")
    return [Place(prefix, "toolkit", owner=root) for prefix in prefixes]


def find_copies(places: Iterable[Place], machine: str, cache: ProbeCache) -> tuple[LibraryCopy, ...]:
    """Each library whose headers lie in one of these places. A folder counts once, by the first way to it."""
    first: dict[str, Place] = {}
    for place in places:
        if cache.may_hold(place.prefix, "include") or cache.may_hold(place.prefix, "targets"):
            first.setdefault(cache.real_path(place.prefix), place)

    def copies_in(place: Place) -> tuple[LibraryCopy, ...]:
        question = ("libraries", place.prefix, place.source, place.found_by, place.owner)
        return cache.answer(tuple[LibraryCopy, ...], question, lambda: _copies_in(place, machine))

    return tuple(copy for place in first.values() for copy in copies_in(place))


def _copies_in(place: Place, machine: str) -> tuple[tuple[LibraryCopy, ...], Sources]:
    prefix, multiarch = place.prefix, f"{machine}-linux-gnu"
    if os.path.exists(f"{prefix}/{VIEW_MARKER}"):
        return (), [prefix]
    homes = [prefix, *matching(prefix, "targets/*")]
    includes = [
        list_folder(folder) for folder in (*(f"{home}/include" for home in homes), f"{prefix}/include/{multiarch}")
    ]
    libs = [f"{prefix}/lib/{multiarch}", *(f"{home}/{name}" for home in homes for name in ("lib64", "lib"))]
    copies = []
    for library in map(LIBRARIES.__getitem__, ASKABLE):
        if prefix == place.owner and library.ships_with != "nothing":
            # The toolkit's own record lists it.
            continue
        holding = [listing for listing in includes if library.headers[0] in listing.names]
        if holding:
            # Debian's cudnn.h is a lone link to the folder that has the rest.
            include = max((own_entries(library, listing) for listing in holding), key=lambda own: len(own.names))
            copies.append(_copy(library, place, include, libs))
    folders = [*homes, f"{prefix}/targets", *(listing.path for listing in includes), *(libs if copies else ())]
    return tuple(copies), [
        *(source for folder in folders for source in _seen_through(folder, prefix)),
        *_files_of(copies),
    ]


def _seen_through(folder: str, prefix: str) -> list[str]:
    """The sources of a folder of the prefix; for an absent one, those of the folder that would gain it."""
    is_there = folder == prefix or os.path.lexists(folder)
    return folder_sources(folder, ()) if is_there else _seen_through(os.path.dirname(folder), prefix)


def _files_of(copies: Iterable[LibraryCopy]) -> Iterator[str]:
    """The headers and libraries that the copies' versions and needs were read from."""
    for copy in copies:
        library = LIBRARIES[copy.name]
        headers = (*library.version_macros[:1], library.headers[0], "cuda_runtime_api.h")
        yield from (f"{copy.include.path}/{name}" for name in headers)
        yield from folder_sources(copy.lib.path, copy.lib.names) if copy.lib.names else ()
        yield from (f"{copy.lib.path}/{name}" for name in (*copy.lib.sonames, "libstdc++.so.6") if copy.lib.names)


def _copy(library: CudaLibrary, place: Place, include: Listing, folders: Sequence[str]) -> LibraryCopy:
    declared = _header_version(library, include.path)
    listings = (with_versions(own_entries(library, list_folder(folder))) for folder in folders)
    lib = next((listing for listing in listings if listing.sonames), Listing(""))
    if library.ships_with == "driver":
        lib = Listing("")
    elif declared:
        lib = _of_one_major(lib, major(declared))
    main = library.main_soname(lib)
    return LibraryCopy(
        library.name,
        place.source,
        place.owner or place.prefix,
        include,
        lib,
        version=lib.versions.get(main or "", declared),
        header_version=declared,
        cuda=_built_for(library, lib) if library.ships_with == "nothing" else headers_release(include.path),
        found_by=place.found_by,
        glibcxx=_glibcxx_needed(f"{lib.path}/{main}") if main else None,
        libstdcxx=library_at(f"{lib.path}/libstdc++.so.6") if main and place.source != "system" else None,
    )


def _header_version(library: CudaLibrary, include: str) -> str | None:
    if not library.version_macros:
        return None
    header, *macros = library.version_macros
    text = read_or_empty(f"{include}/{header}") or read_or_empty(f"{include}/{library.headers[0]}")
    numbers = [found[1] for macro in macros if (found := re.search(rf"#define\s+{macro}\s+(\d+)", text))]
    return ".".join(numbers) or None


def _of_one_major(lib: Listing, number: int) -> Listing:
    """The files of the headers' major, where a folder holds several majors of one library."""
    ours = tuple(name for name in lib.names if f".so.{number}." in f"{name}.")
    has_others = any(name not in ours for name in lib.sonames)
    return Listing(lib.path, ours, lib.versions) if ours and has_others else lib


def _built_for(library: CudaLibrary, lib: Listing) -> str | None:
    """The CUDA major that a library with releases of its own was built for, which its name does not tell."""
    for name in (name for name in lib.sonames if stem(name) in library.cuda_named_in):
        for chunk in islice(chunks(f"{lib.path}/{name}"), _MEGABYTES_READ):
            for pattern in _NAMES_CUDA:
                if found := pattern.search(chunk):
                    return found[1].decode()
    return None


def _glibcxx_needed(path: str) -> int | None:
    """The N of the libstdc++.so.6.0.N that first had all the symbol versions that a library asks for."""
    from cudafix.binary.elf import read_elf
    from cudafix.binary.gpu_code import with_file
    from cudafix.binary.spans import Malformed

    try:
        asked = with_file(path, read_elf).linking.libstdcxx_versions
    except (OSError, Malformed):
        return None
    own_numbers = (int(found[1]) for name in asked if (found := re.fullmatch(r"GLIBCXX_3\.4\.(\d+)", name)))
    return max((*own_numbers, *(_FIRST_WITH_CXXABI.get(name, 0) for name in asked)), default=None)


def toolkit_stubs(toolkits: Iterable[Toolkit]) -> tuple[str, ...]:
    """The stubs of the driver's libraries that these toolkits really have."""
    names = [f"{row.stems[0]}.so" for row in LIBRARIES.values() if row.ships_with == "driver"]
    paths = (f"{toolkit.stubs}/{name}" for toolkit in toolkits if toolkit.stubs for name in names)
    return tuple(filter(os.path.exists, paths))
