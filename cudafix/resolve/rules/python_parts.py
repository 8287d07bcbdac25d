"""Single parts that frameworks compile with at run time: ptxas, nvrtc and nvvm."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from cudafix.model.arch import Arch
from cudafix.model.change import Change
from cudafix.model.finding import Block, Objection
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.libraries import Library, Listing, stem
from cudafix.model.toolchain import Compiler
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context
from cudafix.resolve.repair.commands import package_fix
from cudafix.resolve.rules.archs import cause_of_unknown, sm_names
from cudafix.resolve.rules.toolchain import driver_shortfall


def package_version(context: Context, *names: str) -> str | None:
    packages = context.python.packages if context.python else {}
    return next(filter(None, map(packages.get, names)), None)


def not_installed(context: Context, name: str) -> Block:
    if context.python and name in (context.python.in_container or ()):
        headline = f"{name} is in the container that {context.python.executable} starts, out of cudafix's sight"
        return Block.of("python-in-container", headline, Fix.by_user("run cudafix inside that container"))
    where = context.python.executable if context.python else "any Python that was found"
    return Block.of("framework-not-installed", f"{name} is not installed in {where}", whole_environment(name))


def missing_python_headers(context: Context) -> Iterator[Block]:
    if context.python and context.python.include is None:
        by_hand = Fix.by_user("make the venv from a Python that has its headers (uv, conda)")
        fix = by_hand.or_else(", or ", whole_environment("torch"))
        proof = ("An admin can add them with the python3-dev or python3-devel package.",)
        yield Block.of("python-headers-missing", f"{context.python.executable} has no Python.h", fix, proof)


def unseen_python_headers(context: Context, compiler: Compiler) -> dict[str, str]:
    """What Python.h includes and this compiler does not find unaided, with where each is."""
    wanted = context.python.outside_headers if context.python and compiler.own_sysroot else {}
    return {name: path for name, path in wanted.items() if not (name == "crypt.h" and compiler.own_crypt_header)}


def pip_install(context: Context, *requirements: str, in_place_of: Iterable[str] = ()) -> Fix:
    """The fix that installs these in the served Python, after removing the packages that they are in place of."""
    return package_fix(context.python, Change(remove=tuple(in_place_of), install=requirements))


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
    codes = [code for row in context.tables.releases if major(row.cuda) == cuda for code in row.gpu_codes.split()]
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
    return [tree.lib for tree in context.python.wheels] if context.python else []


def cuda_of(library: Library) -> str:
    """A library's release; only its major if the file's name tells no more."""
    return library.version or library.name.partition(".so.")[2] or "0"


def label(library: Library) -> str:
    return f"{short(library.version)}  {library.path}" if library.version else library.path


def with_builtins(context: Context, nvrtc: Library) -> dict[str, str]:
    """Links that make this nvrtc load: it opens its builtins by name, not beside the target of a link."""
    host = context.host
    listings = [*wheel_folders(context), *host.loader.folders, *(one for kit in host.toolkits for one in kit.libraries)]
    beside = [*named((one for one in listings if one.path == nvrtc.folder), "libnvrtc-builtins")]
    beside += (one for one in host.loader.system if one.folder == nvrtc.folder and "builtins" in one.name)
    return {os.path.basename(library.path): library.path for library in (nvrtc, *beside)}
