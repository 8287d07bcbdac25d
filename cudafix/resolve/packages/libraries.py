"""Libraries that a package needs and the loader would not find, and where the script could take them from."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cudafix.data.libraries import is_cuda_library, library_of_file, with_needs
from cudafix.model.libraries import Library, Listing
from cudafix.model.packages import Distribution, Part
from cudafix.model.versions import major, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules import libstdcxx


def unreached(context: Context, part: Part) -> list[str]:
    """Returns the libraries that a part leaves to the loader, and that the loader would not find."""
    found = context.python.outside_libraries if context.python else ()
    loader = context.host.loader
    return [
        name
        for name in part.outside
        if not (loader.find(name, context.env) if is_cuda_library(name) else name in found)
    ]


def wanting_links(context: Context, packages: Sequence[Distribution]) -> list[Distribution]:
    """Returns the packages that a link might cure. This is far quicker than to judge them all."""
    provided = libstdcxx.glibcxx(libstdcxx.loaded_by_python(context))

    def wants_link(part: Part) -> bool:
        return bool(provided and (part.glibcxx or 0) > provided) or any(map(is_cuda_library, part.outside))

    return [package for package in packages if any(map(wants_link, package.parts))]


def links_for(context: Context, names: Sequence[str], cuda: int | None, also: Sequence[str]) -> dict[str, str]:
    """Returns the links that bring these CUDA libraries within reach; none, unless all are installed.

    A library looks for its companions beside the link, so those are linked too, as are any of `also` that are there.
    """
    folders = list(_folders(context, cuda))
    if not all(any(name in folder.names for folder in folders) for name in names):
        return {}
    owners = {name: library for name in names if (library := library_of_file(name))}
    links: dict[str, str] = {}
    for library in with_needs([*(owner.name for owner in owners.values()), *also]):
        asked = {name for name, owner in owners.items() if owner == library}
        for folder in folders:
            own = [name for name in folder.sonames if library_of_file(name) == library]
            if own and asked <= set(folder.names):
                links |= {name: os.path.join(folder.path, name) for name in (*own, *asked)}
                break
    return links if links.keys() >= set(names) else {}


def _folders(context: Context, cuda: int | None) -> Iterator[Listing]:
    """Yields the folders of CUDA libraries for that major: the environment's own first, the toolkits' last."""
    yield from (tree.lib for tree in context.wheels if cuda is None or cuda in tree.cuda_majors)
    for copy in context.host.libraries:
        if cuda is None or copy.cuda is None or major(copy.cuda) == cuda:
            yield copy.lib
    for toolkit in sorted(context.host.toolkits, key=lambda toolkit: version(toolkit.version), reverse=True):
        if cuda in (None, major(toolkit.version)):
            yield from toolkit.libraries


def newer_libstdcxx(context: Context, glibcxx: int) -> Library | None:
    """Returns a compiler's copy that is new enough, unless the Python has its own, which nothing can outrank."""
    if context.python and context.python.own_libstdcxx:
        return None
    return libstdcxx.newest((compiler.libstdcxx for compiler in context.host.compilers), glibcxx)
