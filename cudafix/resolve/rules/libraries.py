"""Which copy of a CUDA library goes with a toolkit, and what is wrong with the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import get_args

from cudafix.data.libraries import LIBRARIES, CudaLibrary, own_entries
from cudafix.model.finding import Objection
from cudafix.model.libraries import LibraryCopy, Listing, Need, Source
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release, short, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.archs import sm_names
from cudafix.resolve.rules.eligibility import nodes_to_check

MISSING = "cuda-library-missing"
_NO_END = (999, 0)


def needs_of(context: Context) -> list[Need]:
    """The needs that take more than a toolkit, one for each library."""
    first: dict[str, Need] = {}
    for need in context.request.libraries:
        if LIBRARIES[need.name].role != "base":
            first.setdefault(need.name, need)
    return list(first.values())


def best_copy(context: Context, toolkit: Toolkit, need: Need) -> LibraryCopy | None:
    """The copy of a library that builds with this toolkit are to get; None if none fits."""
    candidates = copies(context, toolkit, LIBRARIES[need.name])
    return next((copy for copy in candidates if copy_objection(context, toolkit, need, copy) is None), None)


def copies(context: Context, toolkit: Toolkit, library: CudaLibrary) -> list[LibraryCopy]:
    """Every copy that the toolkit could be given, whole or not, best first."""
    found = [copy for copy in context.host.libraries if copy.name == library.name]
    found = [copy for copy in found if copy.source != "toolkit" or copy.prefix == toolkit.root]
    found.sort(key=lambda copy: version(copy.version or "0"), reverse=True)
    own = listed_in(toolkit, library)
    if (own.include.names or own.lib.names) and not any(copy.source == "toolkit" for copy in found):
        found.append(own)
    found += wheel_copies(context, library)
    return sorted(found, key=lambda copy: _rank(context, library, copy))


def _rank(context: Context, library: CudaLibrary, copy: LibraryCopy) -> tuple[bool, int]:
    leads = is_torchs(context, copy) if library.ships_with == "nothing" else copy.source == "toolkit"
    return not leads, get_args(Source).index(copy.source)


def is_torchs(context: Context, copy: LibraryCopy) -> bool:
    """Whether a torch that is served loads this copy, so that its extensions can have no other."""
    named, python, torch = context.request.consumers, context.python, context.torch
    if not (python and torch and torch.cuda) or (named and not {"torch", "torch-ext"} & set(named)):
        return False
    return copy.source == "wheel" or copy.prefix == python.prefix


def listed_in(toolkit: Toolkit, library: CudaLibrary) -> LibraryCopy:
    """What the toolkit's own folders hold of a library, which may be nothing."""
    include, lib = _first_holding(library, toolkit.includes), _first_holding(library, toolkit.libraries)
    unnumbered = toolkit.version if library.headers_suffice else None
    found = unnumbered or lib.versions.get(library.main_soname(lib) or "")
    return LibraryCopy(library.name, "toolkit", toolkit.root, include, lib, found)


def _first_holding(library: CudaLibrary, listings: Sequence[Listing]) -> Listing:
    owned = (own_entries(library, listing) for listing in listings)
    return next((listing for listing in owned if listing.names), Listing(""))


def wheel_copies(context: Context, library: CudaLibrary) -> Iterator[LibraryCopy]:
    """The served Python's wheels of a library."""
    for tree in context.wheels:
        include, lib = own_entries(library, tree.include), own_entries(library, tree.lib)
        if not (include.names or lib.names):
            continue
        copy = LibraryCopy(library.name, "wheel", tree.lib.path.rpartition("/")[0], include, lib)
        # Wheels for two CUDA majors overwrite each other in one folder, which is then neither's.
        if len(tree.cuda_majors) == 1:
            cuda = tree.cuda_majors[0]
            installed = context.package_versions.get(library.wheel_for(cuda) or "")
            copy = replace(copy, version=installed or lib.versions.get(library.main_soname(lib) or ""), cuda=str(cuda))
        yield copy


def copy_objection(context: Context, toolkit: Toolkit, need: Need, copy: LibraryCopy) -> Objection | None:
    """Why this copy cannot serve the need under this toolkit; None if it can."""
    library = LIBRARIES[need.name]
    if reason := _lack(library, copy):
        return Objection("completeness", MISSING, reason)
    if reason := _misfit(library, toolkit, need, copy) or _unserved_gpus(context, library, copy):
        return Objection("library", MISSING, reason)
    if copy.glibcxx and not (libstdcxx.systems_have(context, copy.glibcxx) or libstdcxx.enough_for(context, copy)):
        return Objection("libstdc++", "libstdcxx-too-old", f"needs libstdc++.so.6.0.{copy.glibcxx} or newer")
    if copy.source in ("toolkit", "wheel"):
        return None
    for node in nodes_to_check(context, copy.prefix):
        if not any((there.name, there.include.path) == (copy.name, copy.include.path) for there in node.host.libraries):
            return Objection("every-node", "part-missing-on-node", f"was not found on {node.name}")
    return None


def _lack(library: CudaLibrary, copy: LibraryCopy) -> str | None:
    """What a copy lacks to be a whole installation."""
    if absent := [header for header in library.headers if header not in copy.include.names]:
        return f"lacks {', '.join(absent)}"
    if not (library.headers_suffice or library.main_soname(copy.lib)):
        return f"has the headers and no {library.stems[0]}.so"
    if copy.header_version and copy.version and release(copy.header_version) != release(copy.version):
        return f"has the headers of {copy.header_version}"
    if copy.source == "wheel" and copy.cuda is None:
        return "is not the wheel of one CUDA major"
    return None


def _misfit(library: CudaLibrary, toolkit: Toolkit, need: Need, copy: LibraryCopy) -> str | None:
    """Why a whole copy does not go with this toolkit or need."""
    cuda, soname = major(toolkit.version), library.main_soname(copy.lib)
    number = int(soname.partition(".so.")[2].partition(".")[0]) if soname and not library.headers_suffice else cuda
    if copy.cuda and major(copy.cuda) != cuda:
        return f"was built for CUDA {major(copy.cuda)}, not {cuda}"
    if need.major not in (None, number):
        return f"is major {number}, not {need.major}"
    if copy.source in ("toolkit", "wheel"):
        return None
    if library.majors_under(cuda) and number not in library.majors_under(cuda):
        return f"has {soname}, which is not for CUDA {cuda}"
    # It would have to load the libraries that it needs from another release.
    if library.needs and library.ships_with == "toolkit" and copy.cuda and short(copy.cuda) != short(toolkit.version):
        return f"is of CUDA {short(copy.cuda)}, not {short(toolkit.version)}"
    return None


def _unserved_gpus(context: Context, library: CudaLibrary, copy: LibraryCopy) -> str | None:
    limits = [row for row in library.gpu_limits if copy.version and release(row[0]) <= release(copy.version)]
    if not limits:
        return None
    _, lowest, highest = limits[-1]
    unserved = tuple(sm for sm in context.target.sms if not lowest <= sm <= highest)
    return f"does not run on {sm_names(unserved)}" if unserved else None


def unmet_need(context: Context, toolkit: Toolkit, need: Need) -> Need | None:
    """The need itself, or that of a library that it loads, which no copy meets."""
    if best_copy(context, toolkit, need) is None:
        return need
    for other in dependencies(toolkit, need):
        library = LIBRARIES[other.name]
        if not (library.main_soname(listed_in(toolkit, library).lib) or best_copy(context, toolkit, other)):
            return other
    return None


def dependencies(toolkit: Toolkit, need: Need) -> Iterator[Need]:
    """The libraries that this one loads under that toolkit's CUDA."""
    for name in LIBRARIES[need.name].needs:
        if LIBRARIES[name].soname_for(major(toolkit.version)):
            other = Need(name, by=need.name)
            yield from (other, *dependencies(toolkit, other))


def conda_versions(context: Context, need: Need, cuda: int) -> str | None:
    """The versions of its conda package that suit the need, this CUDA major and the GPUs; None if none do."""
    library = LIBRARIES[need.name]
    majors = library.majors_under(cuda)
    if not library.conda_for(cuda) or (majors and need.major not in (None, *majors)):
        return None
    if library.ships_with != "nothing":
        return "*"
    numbers = [need.major] if need.major else majors
    low, high = ((min(numbers), 0), (max(numbers) + 1, 0)) if numbers else ((0, 0), _NO_END)
    if library.gpu_limits:
        spans = [(start, end) for start, end in _spans_for(library, context.target.sms) if start < high and end > low]
        if not spans:
            return None
        low, high = max(low, spans[0][0]), min(high, spans[-1][1])
    return ">={}.{},<{}.{}".format(*low, *high)


def _spans_for(library: CudaLibrary, sms: Sequence[int]) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Each range of a library's releases that runs on all these GPUs, as its first release and the first after it."""
    ranges = pairwise([*(release(since) for since, _, _ in library.gpu_limits), _NO_END])
    for span, (_, lowest, highest) in zip(ranges, library.gpu_limits, strict=True):
        if all(lowest <= sm <= highest for sm in sms):
            yield span
