"""A view: any toolkit layout presented as a standard one, with what it lacks lent to it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from cudafix.data.libraries import LIBRARIES, is_cuda_library
from cudafix.model.libraries import Listing, stem
from cudafix.model.plan import Folder, GeneratedFile
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import short
from cudafix.resolve.context import Context
from cudafix.resolve.project.needs import forces_archs, with_projects_variants
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.archs import driver_reads_ptx
from cudafix.resolve.rules.lending import header_listings, lent_copies, lent_libstdcxx, library_listings
from cudafix.resolve.script.folders import generated_folder, unusable_character
from cudafix.resolve.script.libraries import stub_folder


def forbidden_characters(selection: Selection) -> tuple[str, str]:
    """What the pickiest consumer cannot take in a build path, and who that is."""
    strictest = max(
        (one for one in selection.consumers if one.needs_toolkit or one.needs_compiler),
        key=lambda consumer: len(consumer.forbidden_characters),
    )
    return strictest.forbidden_characters, strictest.build_tool


def view_reason(context: Context, selection: Selection, toolkit: Toolkit) -> str | None:
    """Why the toolkit cannot be used where it lies; None if it can."""
    if forces_archs(context, toolkit):
        return "its nvcc replaces the architectures that a build asks for"
    if driver_reads_ptx(context, toolkit.version) is False:
        return "its nvcc builds cubins when given no architecture, as the driver cannot read its PTX"
    if not toolkit.self_contained:
        return "it gives the toolkit the standard layout that builds expect"
    if unusable_character(toolkit.root, forbidden_characters(selection)[0]):
        return "build tools cannot take the toolkit's own path"
    if lent := lent_copies(context, toolkit):
        return f"it adds {', '.join(copy.name for copy in lent)} to the toolkit"
    return next(filter(None, (consumer.view_reason(context, toolkit) for consumer in selection.consumers)), None)


def make_view(context: Context, selection: Selection, toolkit: Toolkit) -> Folder:
    """The folder of links that shows the toolkit in the standard layout, with a wrapper for nvcc if need be."""
    made_stubs = stub_folder(context, toolkit)
    stubs = made_stubs.path if made_stubs else toolkit.stubs
    links = {
        **toolkit.extras,
        **{f"bin/{name}": path for name, path in toolkit.programs.items() if name != "cicc"},
        **_merged("include", header_listings(context, toolkit)),
        **_libraries("lib64", library_listings(context, toolkit)),
        **_libraries("nvvm/lib64", [toolkit.libnvvm] if toolkit.libnvvm else []),
        # nvcc's profile says lib or lib64, depending on who packaged it.
        "lib": "lib64",
        **_targets(toolkit),
        "nvvm/bin/cicc": toolkit.programs["cicc"],
        "nvvm/libdevice": toolkit.libdevice or "",
        **({"lib64/stubs": stubs} if stubs else {}),
    }
    files = []
    if selection.compiler and (newer := lent_libstdcxx(context, toolkit, selection.compiler)):
        links |= dict.fromkeys(("lib64/libstdc++.so", "lib64/libstdc++.so.6"), newer.path)
        for script in _linker_scripts(context, toolkit, selection.compiler):
            del links[script.name]
            files.append(script)
    if toolkit.layout == "debian":
        # Debian's own profile names /usr, and relies on the compiler reading /usr/include.
        links.pop("bin/nvcc.profile", None)
        files.append(GeneratedFile("bin/nvcc.profile", "view/nvcc.profile"))
    force = forces_archs(context, toolkit)
    wrapped = selection.archs if force or driver_reads_ptx(context, toolkit.version) is False else ()
    wrapped = with_projects_variants(context, toolkit, wrapped)
    if wrapped:
        links["bin/nvcc.real"] = links.pop("bin/nvcc")
        values = {
            "FLAGS": tuple(flag for arch in wrapped for flag in arch.nvcc_flags),
            "SINGLE": (f"-arch=sm_{wrapped[0].code}",),
            "LTO": tuple(f"-gencode=arch=compute_{arch.code},code=lto_{arch.code}" for arch in wrapped),
            "COUNT": (str(len(wrapped)),),
            "FORCE": ("yes" if force else "no",),
        }
        files.append(GeneratedFile("bin/nvcc", "view/nvcc.sh", values, executable=True))
    marker = {"toolkit": toolkit.root, "archs": [arch.torch for arch in wrapped], "force": force}
    forbidden, user = forbidden_characters(selection)
    kind = f"cuda-{short(toolkit.version)}"
    return generated_folder(context, kind, links, tuple(files), marker, forbidden=forbidden, user=user)


def _linker_scripts(context: Context, toolkit: Toolkit, compiler: Compiler) -> Iterator[GeneratedFile]:
    """What -l finds in place of each lent library that the compiler's own libstdc++ is too old for.

    conda's gcc looks in its own folder before LIBRARY_PATH, so a libstdc++.so there would not be enough.
    """
    for copy in lent_copies(context, toolkit):
        soname = LIBRARIES[copy.name].main_soname(copy.lib)
        if soname and (copy.glibcxx or 0) > (libstdcxx.needed(compiler) or 0):
            yield GeneratedFile(f"lib64/{stem(soname)}.so", "view/with_libstdcxx.ld", {"SONAME": (soname,)})


def _targets(toolkit: Toolkit) -> dict[str, str]:
    """The toolkit's targets/ARCH folder, which builds name with -I. nvcc then looks there, so it leads to the view."""
    folders = (re.search(r"/(targets/[^/]+)/include$", listing.path) for listing in toolkit.includes[:1])
    parts = {"include": "include", "lib": "lib64", "bin": "bin", "nvvm": "nvvm"}
    return {f"{found[1]}/{name}": f"../../{part}" for found in folders if found for name, part in parts.items()}


def _merged(into: str, listings: Iterable[Listing]) -> dict[str, str]:
    links: dict[str, str] = {}
    for listing in listings:
        for name in listing.names:
            links.setdefault(f"{into}/{name}", os.path.join(listing.path, name))
    return links


def _libraries(into: str, listings: Sequence[Listing]) -> dict[str, str]:
    """Links to the libraries, each also under the unversioned name that -l needs."""
    links = _merged(into, listings)
    for part in listings:
        for name in filter(is_cuda_library, part.sonames):
            links.setdefault(f"{into}/{stem(name)}.so", name)
    return links
