"""Put the picked toolkit's headers and libraries in front of another's, which keeps whatever else it holds."""

from __future__ import annotations

import os

from cudafix.data.libraries import LIBRARIES
from cudafix.model.environment import DropFlag, Insert
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import short
from cudafix.resolve.consumer import NOT_IN_A_FLAG
from cudafix.resolve.context import Context
from cudafix.resolve.rules.other_toolkits import Intruder, intruders
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder

# CUDA 13 keeps these in include/cccl, where an older toolkit's would come before them.
_IN_CCCL = ("cub", "cuda", "nv", "thrust")
# nvcc splits the value of -I at commas.
_NOT_IN_A_FOLDER_FLAG = NOT_IN_A_FLAG + ","


def outrank_other_toolkits(context: Context, toolkit: Toolkit, home: str, draft: Draft) -> None:
    firsts: dict[tuple[str, str | None], Intruder] = {}
    for found in intruders(context, toolkit):
        firsts.setdefault((found.variable, found.option), found)
    for found in firsts.values():
        why = f"the files of CUDA {short(found.cuda)} would come before the toolkit's own"
        if found.option is None:
            folder = _copy_of_headers(context, toolkit, home, draft, ":")
            draft.settings.append(Insert(found.variable, folder, why, found.spelling))
            continue
        folder = f"{home}/lib64" if found.option == "-L" else _copy_of_headers(context, toolkit, home, draft)
        ours = f"{found.option} {folder}" if found.option == "-isystem" else found.option + folder
        draft.settings.append(DropFlag(found.variable, found.spelling, why, f"{ours} {found.spelling}"))
    _warn_of_lost_libraries(context, toolkit, home, draft)


def _header_names(toolkit: Toolkit, home: str, draft: Draft) -> set[str]:
    """What `home`/include holds."""
    view = next((folder for folder in draft.folders if folder.path == home), None)
    if view is None:
        return {name for listing in toolkit.includes for name in listing.names}
    return {name.split("/")[1] for name in view.links if name.startswith("include/")}


def _copy_of_headers(
    context: Context, toolkit: Toolkit, home: str, draft: Draft, forbidden: str = _NOT_IN_A_FOLDER_FLAG
) -> str:
    """A second folder of the toolkit's headers. gcc would demote the first, as builds also name it with -isystem."""
    names = _header_names(toolkit, home, draft)
    links = {name: f"{home}/include/cccl/{name}" for name in _IN_CCCL} if "cccl" in names else {}
    links |= {name: f"{home}/include/{name}" for name in names}
    return draft.add(generated_folder(context, "include", links, forbidden=forbidden, user="a compiler's flags"))


def _warn_of_lost_libraries(context: Context, toolkit: Toolkit, home: str, draft: Draft) -> None:
    """Warn of the libraries that builds found under the old CUDA_HOME, and will not under the new."""
    old = context.toolkit_at(context.env.get("CUDA_HOME"))
    if old is None or toolkit.root in (old.root, old.view_of):
        return
    kept = _header_names(toolkit, home, draft)
    had = {*(name for listing in old.includes for name in listing.names), *map(os.path.basename, old.extras)}
    optional = (library for library in LIBRARIES.values() if library.role != "base")
    if lost := [name for library in optional for name in library.headers[:1] if name in had and name not in kept]:
        draft.warn(
            f"CUDA_HOME moves from {old.root} to a toolkit without {', '.join(lost)}. "
            "A build that takes one of those from CUDA_HOME will stop working.",
            "Name the libraries that your builds need with --lib.",
        )
