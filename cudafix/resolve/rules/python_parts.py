"""Single parts that frameworks compile with at run time: ptxas, nvrtc and nvvm."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from cudafix.model.arch import Arch
from cudafix.model.finding import Objection
from cudafix.model.libraries import Library, Listing, stem
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import cause_of_unknown, sm_names
from cudafix.resolve.rules.toolchain import driver_shortfall


def wheel_name(component: str, cuda: str) -> str:
    """NVIDIA's wheel of a component: named for its CUDA major up to 12, and plainly from 13 on."""
    return f"nvidia-{component}" + (f"-cu{major(cuda)}" if major(cuda) < 13 else "")


def cubin_objection(context: Context, cuda: str, codes: Sequence[str]) -> Objection | None:
    """Why a compiler of this release, which gives the driver cubins, cannot serve the target."""
    if shortfall := driver_shortfall(context, cuda):
        return Objection("driver", "driver-too-old", shortfall)
    archs = [Arch.parse(code) for code in codes]
    if unknown := [sm for sm in context.target.sms if archs and not any(arch.cubin_runs_on(sm) for arch in archs)]:
        cause = cause_of_unknown(unknown[0], codes)
        return Objection("gpu-architecture", cause, f"cannot build for {sm_names(unknown)}")
    return None


def major_objection(context: Context, cuda: int) -> Objection | None:
    """Why a framework that is built for this CUDA major cannot serve the target."""
    codes = [code for row in context.tables.releases if major(row.cuda) == cuda for code in row.codes]
    against = cubin_objection(context, str(cuda), codes)
    # A GPU newer than our data is for the framework's own compiler to know.
    return None if against and against.cause == "toolkit-too-old-for-arch" else against


def newest_fitting_major(context: Context) -> int | None:
    """The newest CUDA major that serves the target, of those that frameworks are still built for."""
    majors = sorted({major(row.cuda) for row in context.tables.releases} - {10, 11}, reverse=True)
    return next((cuda for cuda in majors if not major_objection(context, cuda)), None)


def named(listings: Iterable[Listing | None], library: str) -> Iterator[Library]:
    """Each copy of `libnvrtc`, say, in these folders, under the name that it is loaded by."""
    for listing in filter(None, listings):
        yield from filter(None, (listing.library(name) for name in listing.sonames if stem(name) == library))


def wheel_folders(context: Context) -> list[Listing]:
    return [tree.lib for tree in context.wheels]


def is_in_a_wheel(context: Context, library: Library) -> bool:
    return any(library.folder == tree.lib.path for tree in context.wheels)


def known_folders(context: Context) -> list[Listing]:
    """The library folders of the wheels, of LD_LIBRARY_PATH and of the toolkits."""
    of_toolkits = (listing for toolkit in context.host.toolkits for listing in toolkit.libraries)
    return [*wheel_folders(context), *context.host.loader.folders, *of_toolkits]


def cuda_of(library: Library) -> str:
    """A library's release; only its major if the file's name tells no more."""
    return library.version or library.name.partition(".so.")[2] or "0"


def label(library: Library) -> str:
    return f"{short(library.version)}  {library.path}" if library.version else library.path


def with_builtins(context: Context, nvrtc: Library) -> dict[str, str]:
    """Links that make this nvrtc load: it opens its builtins by name, not beside the target of a link."""
    beside = [*named((one for one in known_folders(context) if one.path == nvrtc.folder), "libnvrtc-builtins")]
    beside += (one for one in context.host.loader.system if one.folder == nvrtc.folder and "builtins" in one.name)
    return {os.path.basename(library.path): library.path for library in (nvrtc, *beside)}
