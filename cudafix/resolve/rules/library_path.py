"""Entries of LD_LIBRARY_PATH that make the wrong library load."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.data.libraries import SHADOWED, is_cuda_library
from cudafix.model.driver import DriverLibrary
from cudafix.model.finding import Finding, Severity, fault
from cudafix.model.libraries import DRIVER_LIBRARY, Library, Listing, first_library, stem
from cudafix.model.record import record
from cudafix.model.versions import release, short, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules.python_parts import wheel_folders

_LIBCUDA = "libcuda.so.1"


@record
class Harm:
    """A folder on LD_LIBRARY_PATH that a finding is about."""

    folder: Listing
    finding: Finding
    what: str
    names: frozenset[str]
    """The entries of the folder that must go; the others stay reachable."""


def _harm(folder: Listing, cause: str, severity: Severity, what: str, names: frozenset[str]) -> Harm:
    return Harm(folder, fault(cause, f"LD_LIBRARY_PATH has {folder.path}, {what}.", severity), what, names)


def wheel_library(context: Context, name: str) -> Library | None:
    return first_library(wheel_folders(context), name)


def harms(context: Context, *, wheels_matter: bool) -> list[Harm]:
    found: list[Harm] = []
    for folder in {folder.path: folder for folder in context.host.loader.on_path(context.env)}.values():
        found += _wrong_driver(context, folder)
        if wheels_matter:
            found += _shadowed_wheels(context, folder)
    return found


def loader_findings(context: Context, *, wheels_matter: bool) -> Iterator[Finding]:
    found = harms(context, wheels_matter=wheels_matter)
    for harm in found:
        yield harm.finding
    if context.libcuda is None or any(_LIBCUDA in harm.names and harm.finding.severity == "error" for harm in found):
        return
    loaded = context.host.loader.find(_LIBCUDA, context.env)
    library = context.host.driver.library_at(loaded.path if loaded else None)
    if library is None:
        cause = "wsl-wrong-libcuda" if context.host.system.wsl else "libcuda-not-on-path"
        yield fault(cause, f"The loader does not find the driver's {context.libcuda.path}.")
    elif not library.works:
        cause, what = _describe(context, library)
        yield fault(cause, f"The loader's cache gives {library.path}, {what}.")


def _wrong_driver(context: Context, folder: Listing) -> Iterator[Harm]:
    paths = (f"{folder.path}/{name}" for name in (_LIBCUDA, "libcuda.so"))
    library = next(filter(None, map(context.host.driver.library_at, paths)), None)
    if library is None or not _is_wrong(context, library):
        return
    cause, what = _describe(context, library)
    loaded = context.host.loader.find(_LIBCUDA, context.env)
    is_loaded = loaded is not None and loaded.folder == folder.path
    has_target = context.host.driver.has_device or not context.target.local
    # Every CUDA library in a stubs folder is a stub.
    all_stubs = folder.path.rstrip("/").endswith("/stubs")
    names = (n for n in folder.names if DRIVER_LIBRARY.match(n) or (all_stubs and is_cuda_library(n)))
    yield _harm(folder, cause, "error" if is_loaded and has_target else "warning", what, frozenset(names))


def _is_wrong(context: Context, library: DriverLibrary) -> bool:
    if library.kind == "stub":
        return True
    if context.libcuda:
        return not library.works
    driver = context.target.driver
    return bool(library.kind == "compat" and library.version and driver) and (
        version(library.version or "0") < version(driver or "0")
    )


def _describe(context: Context, library: DriverLibrary) -> tuple[str, str]:
    if library.kind == "stub":
        return "stub-libcuda-loaded", "whose libcuda is the toolkit's stub, which is only for linking"
    result = f"cuInit fails with {library.status}" if context.libcuda and library.status else "it cannot work"
    what = f"whose libcuda {library.version or ''}".rstrip() + f" does not go with driver {context.target.driver}"
    if context.host.system.wsl:
        return "wsl-wrong-libcuda", f"whose libcuda is not WSL's: {result}"
    return "compat-libcuda-misused", f"{what}: {result}"


def _shadowed_wheels(context: Context, folder: Listing) -> Iterator[Harm]:
    """NVIDIA's wheels find one another through RUNPATH, which loses to LD_LIBRARY_PATH."""
    older = {
        name: (own, copy.version)
        for name, own in folder.versions.items()
        if (copy := wheel_library(context, name)) and copy.version and release(own) < release(copy.version)
    }
    names = frozenset(entry for entry in folder.names if stem(entry) in map(stem, older))
    for name, (own, wheel) in older.items():
        # cuSPARSE needs the nvJitLink of its own CUDA release; the wheel's may be newer than that.
        is_linker = stem(name) == "libnvJitLink"
        runtime = wheel_library(context, name.replace("nvJitLink", "cudart")) if is_linker else None
        if stem(name) in SHADOWED and release(own) < release((runtime and runtime.version) or wheel):
            cause, severity = SHADOWED[stem(name)]
            what = f"whose {stem(name)} {short(own)} loads in place of the wheel's {short(wheel)}"
            yield _harm(folder, cause, severity, what, names)
