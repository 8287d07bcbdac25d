"""Which copy of a library cuda-pathfinder loads, as CuPy 14, numba-cuda and cuda-bindings all do through it.

It asks the wheels, then $CONDA_PREFIX, then the loader, and takes the highest CUDA major that a place has,
whichever major its caller was built for.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cudafix.model.finding import Finding
from cudafix.model.fix import Fix
from cudafix.model.libraries import Library, stem
from cudafix.model.versions import major, short
from cudafix.resolve.context import Context
from cudafix.resolve.rules import python_parts as parts

LEAVE_CONDA = Fix.by_user("conda deactivate, so that CONDA_PREFIX no longer names that environment")


def _major_of(library: Library) -> int:
    return major(parts.cuda_of(library))


def _highest(copies: Iterable[Library]) -> Library | None:
    return max(copies, key=_major_of, default=None)


def own_copy(context: Context, library: str) -> Library | None:
    """The copy of `libnvrtc`, say, that is loaded whatever the script sets."""
    own = context.own_parts
    # With no CONDA_PREFIX, a conda Python's RPATH still puts its own folder ahead of LD_LIBRARY_PATH.
    places = (parts.wheel_folders(context), [own.active_conda_libraries], [own.conda_libraries])
    return next(filter(None, (_highest(parts.named(place, library)) for place in places)), None)


def unavoidable_copy(context: Context, library: str, wanted: int | None) -> Library | None:
    """Its own copy, or else one of a major above `wanted` that the loader finds: no link can go ahead of that."""
    loader = context.host.loader
    system = (copy for copy in loader.system if stem(copy.name) == library and ".so." in copy.name)
    found = _highest([*parts.named(loader.on_path(context.env), library), *system])
    return own_copy(context, library) or (found if found and wanted and _major_of(found) > wanted else None)


def is_from_other_conda(context: Context, library: Library) -> bool:
    """Whether it belongs to an active conda environment that is not the served Python's."""
    own = context.own_parts
    folder = own.active_conda_libraries.path if own.active_conda_libraries else None
    return library == own.active_conda_nvvm or library.folder == folder


def surprises(context: Context, framework: str, wanted: int | None, copies: Iterable[Library]) -> Iterator[Finding]:
    """Findings for the copies that serve the target, but are not those that the framework was installed with."""
    for copy in copies:
        loads = f"{framework} loads {copy.path}" + (f" (CUDA {short(copy.version)})" if copy.version else "")
        is_foreign = wanted is not None and copy.version is not None and _major_of(copy) != wanted
        if is_from_other_conda(context, copy):
            message = f"{loads} from the active conda environment, which outranks the toolkit."
            yield Finding.of("conda-outranks-toolkit", "warning" if is_foreign else "note", message, LEAVE_CONDA)
        elif is_foreign:
            message = f"{loads}, though it is for CUDA {wanted}: cuda-pathfinder does not choose by the caller's major."
            fix = Fix.by_user(f"Install {framework}'s build for CUDA {_major_of(copy)}, or give it a venv of its own.")
            yield Finding.of("mixed-cuda-major-wheels", "warning", message, fix)
