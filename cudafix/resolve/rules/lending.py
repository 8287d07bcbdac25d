"""What a toolkit is lent: the libraries that were asked for, and whatever the wheels already hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cudafix.data.libraries import ASKABLE, LIBRARIES, CudaLibrary, headers_of
from cudafix.model.libraries import Library, LibraryCopy, Listing, Need, stem
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import major
from cudafix.resolve.context import Context
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.libraries import (
    best_copy,
    copies,
    copy_objection,
    dependencies,
    listed_in,
    needs_of,
    wheel_copies,
)

# The rest of what comes with nvcc must be of nvcc's own release.
_LENDABLE = ("cccl", *ASKABLE)


def lent_copies(context: Context, toolkit: Toolkit) -> list[LibraryCopy]:
    """The headers and libraries that builds get on top of the toolkit's own folders, or in place of its pieces."""
    for known, lent in context.lendings:
        if known is toolkit:
            return lent
    asked = needs_of(context)
    needs = {other.name: other for need in asked for other in dependencies(toolkit, need)}
    needs |= {need.name: need for need in asked}
    lent = []
    for library in map(LIBRARIES.__getitem__, _LENDABLE):
        need, own = needs.get(library.name), listed_in(toolkit, library)
        copy = best_copy(context, toolkit, need) if need else _unasked(context, toolkit, library, own)
        if copy and not _lies_in(copy, own):
            lent.append(copy)
    context.lendings.append((toolkit, lent))
    return lent


def _unasked(context: Context, toolkit: Toolkit, library: CudaLibrary, own: LibraryCopy) -> LibraryCopy | None:
    """A copy that can be lent without taking the place of one that builds find today."""
    need, found = Need(library.name), copies(context, toolkit, library)
    whole = [copy for copy in found if library.headers and copy_objection(context, toolkit, need, copy) is None]
    if beside := next((copy for copy in whole if copy.source == "toolkit"), None):
        # No view is made just for a library that the toolkit keeps elsewhere.
        return None if toolkit.self_contained else beside
    if library.ships_with == "nothing":
        has_users_own = any(copy.source in ("named", "system") for copy in whole)
        return None if has_users_own else next((copy for copy in whole if copy.source == "wheel"), None)
    wheels = [copy for copy in wheel_copies(context, library) if copy.cuda == str(major(toolkit.version))]
    if not wheels:
        return None
    if wheels[0] in whole and not (library.newest_wins and own.lib.names):
        return wheels[0]
    include = Listing(wheels[0].include.path, tuple(_beyond(wheels[0].include, own.include)))
    return replace(wheels[0], include=include, lib=Listing("") if own.lib.names else wheels[0].lib)


def _beyond(listing: Listing, own: Listing) -> Iterator[str]:
    return (name for name in listing.names if name not in own.names)


def _lies_in(copy: LibraryCopy, own: LibraryCopy) -> bool:
    """Whether the toolkit's own folders already show all of this copy."""
    is_toolkits = copy.source == "toolkit" and set(copy.include.names) <= set(own.include.names)
    return is_toolkits or not (copy.include.names or copy.lib.names)


def lent_libstdcxx(context: Context, toolkit: Toolkit, compiler: Compiler) -> Library | None:
    """The libstdc++ that a lent library needs, if the compiler links or a machine loads one that is too old for it."""
    copy = max(lent_copies(context, toolkit), key=lambda copy: copy.glibcxx or 0, default=None)
    if not (copy and copy.glibcxx):
        return None
    # conda's compiler links its own release's copy, however new the one that is installed beside it.
    links = (libstdcxx.needed(compiler) or copy.glibcxx) >= copy.glibcxx
    return None if links and libstdcxx.systems_have(context, copy.glibcxx) else libstdcxx.enough_for(context, copy)


def header_listings(context: Context, toolkit: Toolkit) -> list[Listing]:
    """Where builds get their headers. Of two entries with one name, the first counts."""
    return [*(copy.include for copy in lent_copies(context, toolkit)), *toolkit.includes]


def library_listings(context: Context, toolkit: Toolkit) -> list[Listing]:
    """Where builds get their libraries, each library under all its names from one folder."""
    lent = [copy.lib for copy in lent_copies(context, toolkit) if copy.lib.names]
    folders: list[Listing] = []
    taken: set[str] = set()
    for listing in (*lent, *toolkit.libraries):
        folders.append(replace(listing, names=tuple(name for name in listing.names if stem(name) not in taken)))
        taken.update(map(stem, listing.names))
    return folders


def missing_headers(context: Context, toolkit: Toolkit, libraries: Iterable[str]) -> list[str]:
    """These libraries' headers that neither the toolkit nor a lender has."""
    wanted = headers_of(libraries) if major(toolkit.version) >= 11 else ()
    absent = [name for name in wanted if not toolkit.has_header(name)]
    if not absent:
        return []
    folders = header_listings(context, toolkit)
    return [name for name in absent if not any(name in folder.names for folder in folders)]
