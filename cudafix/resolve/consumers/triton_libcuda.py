"""Let Triton find a libcuda to link its launcher against, in the way that this release looks for one."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudafix.data.triton import TritonTraits
from cudafix.model import variables
from cudafix.model.finding import Finding, fault
from cudafix.model.generated import FOLDERS
from cudafix.model.plan import GeneratedFile
from cudafix.resolve.context import Context, libcuda_everywhere
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder

_VARIABLE = "TRITON_LIBCUDA_PATH"


def _for_linking(context: Context) -> str | None:
    """The libcuda for Triton to link against. With no driver here, a stub does as well."""
    here = (library.path for library in context.host.driver.libraries if library.kind == "driver")
    stubs = (
        f"{toolkit.stubs}/libcuda.so" for toolkit in context.host.toolkits if toolkit.stubs and not toolkit.view_of
    )
    # A driver that only this machine has would leave a dangling link on the nodes.
    return (
        libcuda_everywhere(context) or (None if context.request.nodes else next(here, None)) or min(stubs, default=None)
    )


def configure(context: Context, traits: TritonTraits, draft: Draft) -> None:
    library = _for_linking(context)
    if library is None:
        draft.leave("there is no libcuda here to point at", _VARIABLE)
        return
    folder = draft.add(generated_folder(context, "libcuda", dict.fromkeys(("libcuda.so", "libcuda.so.1"), library)))
    if traits.libcuda_search == "variable":
        draft.assign("libcuda under both names that Triton links by", TRITON_LIBCUDA_PATH=folder)
    else:
        draft.leave(f"this Triton asks only {traits.libcuda_search}, which gets the answer through PATH", _VARIABLE)
    if traits.libcuda_search == "ldconfig":
        shim = GeneratedFile("ldconfig", "view/ldconfig.sh", {"LIBCUDA": (f"{folder}/libcuda.so",)}, executable=True)
        draft.tool_files.append(shim)
    if traits.libcuda_search == "whereis":
        draft.tools["libcuda.so"] = library
    if traits.opens_unversioned and (driver := libcuda_everywhere(context)):
        draft.runtime.setdefault("libcuda.so", driver)


def faults(context: Context, traits: TritonTraits) -> Iterator[Finding]:
    if context.libcuda is None or traits.libcuda_search == "whereis":
        return
    ldconfig = context.which("ldconfig")
    if traits.libcuda_search == "ldconfig":
        if ldconfig is None:
            yield fault("triton-libcuda-not-found", "This Triton runs ldconfig from PATH, and it is not there.")
        if ldconfig is None or ldconfig.startswith(f"{context.request.home}/{FOLDERS}/"):
            return
    folders, how = _searched(context, traits)
    linkable = [*folders, *variables.link_folders(context.env, context.host.system.machine)]
    # A folder named by the variable is not checked, so then only the linker can object.
    if how != _VARIABLE and not _has(context, folders, traits.needs[0]):
        yield fault("triton-libcuda-not-found", f"Triton looks for {traits.needs[0]} in {how}, and finds none.")
    elif not _has(context, linkable, traits.needs[-1]):
        yield fault("libcuda-not-linkable", f"Triton links against {traits.needs[-1]}, and {how} gives none.")


def _has(context: Context, folders: list[str], name: str) -> bool:
    paths = (f"{folder}/{name}" for folder in folders)
    return any(context.host.has(path) or context.host.driver.library_at(path) for path in paths)


def _searched(context: Context, traits: TritonTraits) -> tuple[list[str], str]:
    """The folders where this Triton looks for libcuda, and what to call them."""
    has_fallbacks = traits.libcuda_search == "variable"
    if has_fallbacks and (named := context.env.get(_VARIABLE)):
        return [os.path.normpath(named)], _VARIABLE
    cached = [os.path.dirname(path) for path in context.host.loader.cached if traits.needs[0] in path]
    if cached or not has_fallbacks:
        return cached, "the ld cache"
    return variables.absolute_entries(context.env, "LD_LIBRARY_PATH"), "the ld cache and LD_LIBRARY_PATH"
