"""Entries of LD_LIBRARY_PATH that make the wrong library load."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.data.libraries import SHADOWED, is_cuda_library, library_of_file
from cudafix.model.driver import DriverLibrary
from cudafix.model.environment import path_entries
from cudafix.model.finding import Finding, Severity, fault
from cudafix.model.fix import Fix
from cudafix.model.libraries import DRIVER_LIBRARY, Library, Listing, first_library, stem
from cudafix.model.record import record
from cudafix.model.versions import release, short, version
from cudafix.resolve.context import Context, libcuda_everywhere
from cudafix.resolve.rules.python_parts import wheel_folders

LIBCUDA = "libcuda.so.1"
LIBCUDA_NAMES = (LIBCUDA, "libcuda.so")


@record
class Harm:
    """A folder on LD_LIBRARY_PATH that a finding is about."""

    folder: Listing
    finding: Finding
    what: str
    names: frozenset[str]
    """The entries of the folder that must not be loaded."""

    @classmethod
    def of(cls, folder: Listing, cause: str, severity: Severity, what: str, names: frozenset[str]) -> Harm:
        return cls(folder, fault(cause, f"LD_LIBRARY_PATH has {folder.path}, {what}.", severity), what, names)

    @property
    def is_driver(self) -> bool:
        return not self.names.isdisjoint(LIBCUDA_NAMES)

    @property
    def is_whole_folder(self) -> bool:
        """Whether the folder has nothing else that a program could have been linked against."""
        return self.names == set(self.folder.names) and not any(map(is_cuda_library, self.folder.sonames))


def wheel_library(context: Context, name: str) -> Library | None:
    return first_library(wheel_folders(context), name)


def harms(context: Context, *, wheels_matter: bool) -> list[Harm]:
    """Each folder on LD_LIBRARY_PATH with a wrong driver or, if `wheels_matter`, a copy that hides a wheel's."""
    found: list[Harm] = []
    for folder in {folder.path: folder for folder in context.host.loader.on_path(context.env)}.values():
        found += _wrong_driver(context, folder)
        if wheels_matter:
            found += _shadowed_wheels(context, folder)
    return found


def loader_findings(context: Context, *, wheels_matter: bool) -> Iterator[Finding]:
    """The findings of those folders, and of a driver that the loader would miss."""
    found = harms(context, wheels_matter=wheels_matter)
    for harm in found:
        yield harm.finding
    if stub := stub_in_service(context):
        message = f"{stub.path} is the toolkit's stub. With no driver here, it is what lets programs link and start."
        fix = Fix.by_user("On a machine with a GPU, run cudafix emit again.")
        yield Finding.of("stub-libcuda-loaded", "note", message, fix)
    if context.libcuda is None or any(LIBCUDA in harm.names and harm.finding.severity == "error" for harm in found):
        return
    loaded = _on_path(context, LIBCUDA) or context.host.loader.from_system(LIBCUDA)
    library = context.host.driver.library_at(loaded.path if loaded else None)
    if library is None:
        cause = "wsl-wrong-libcuda" if context.host.system.wsl else "libcuda-not-on-path"
        yield fault(cause, f"The loader does not find the driver's {context.libcuda.path}.")
    elif not library.works:
        cause, what = describe_driver(context, library)
        yield fault(cause, f"The loader's cache gives {library.path}, {what}.")


def stub_in_service(context: Context) -> Library | None:
    """The stub on LD_LIBRARY_PATH that stands in for the driver on a machine that has none."""
    loaded = _on_path(context, LIBCUDA)
    library = context.host.driver.library_at(loaded.path if loaded else None)
    return loaded if library and library.kind == "stub" and not is_wrong_driver(context, library) else None


def is_wrong_driver(context: Context, library: DriverLibrary) -> bool:
    """Whether this libcuda would keep programs from a driver that works, here or on the target."""
    if context.libcuda:
        return not library.works
    if library.kind == "stub":
        return not context.target.local
    driver = context.target.driver
    return bool(library.kind == "compat" and library.version and driver and version(library.version) < version(driver))


def describe_driver(context: Context, library: DriverLibrary) -> tuple[str, str]:
    """The cause of a wrong libcuda, and a clause that follows the name of where it comes from."""
    if library.kind == "stub":
        return "stub-libcuda-loaded", "whose libcuda is the toolkit's stub, which is only for linking"
    result = f"cuInit fails with {library.status}" if context.libcuda and library.status else "it cannot work"
    what = f"whose libcuda {library.version or ''}".rstrip() + f" does not go with driver {context.target.driver}"
    if context.host.system.wsl:
        return "wsl-wrong-libcuda", f"whose libcuda is not WSL's: {result}"
    return "compat-libcuda-misused", f"{what}: {result}"


def shadowing(context: Context, name: str, own: str | None) -> tuple[str, Severity, str] | None:
    """The cause, severity and clause, if that version of this library is too old to load in place of the wheel's."""
    row, copy = library_of_file(name), wheel_library(context, name)
    if not (own and row and copy and copy.version and stem(name) in SHADOWED):
        return None
    # cuSPARSE needs the nvJitLink of its own CUDA release; the wheel's may be newer than that.
    runtime = wheel_library(context, name.replace(stem(name), "libcudart")) if row.newest_wins else None
    if release(own) >= min(release(copy.version), release((runtime and runtime.version) or copy.version)):
        return None
    what = f"whose {stem(name)} {short(own)} loads in place of the wheel's {short(copy.version)}"
    cause, severity = SHADOWED[stem(name)]
    return cause, severity, what


def _on_path(context: Context, name: str) -> Library | None:
    return first_library(context.host.loader.on_path(context.env), name)


def _comes_first(context: Context, folder: Listing, name: str) -> bool:
    found = _on_path(context, name)
    return found is not None and found.folder == folder.path


def _wrong_driver(context: Context, folder: Listing) -> Iterator[Harm]:
    paths = (f"{folder.path}/{name}" for name in LIBCUDA_NAMES)
    library = next(filter(None, map(context.host.driver.library_at, paths)), None)
    if library is None or not is_wrong_driver(context, library) or _is_covered_on_nodes(context, folder):
        return
    cause, what = describe_driver(context, library)
    # Every CUDA library in a stubs folder is a stub.
    all_stubs = folder.path.rstrip("/").endswith("/stubs")
    names = (name for name in folder.names if DRIVER_LIBRARY.match(name) or (all_stubs and is_cuda_library(name)))
    has_target = context.host.driver.has_device or not context.target.local
    severity: Severity = "error" if has_target and _comes_first(context, folder, LIBCUDA) else "warning"
    harm = Harm.of(folder, cause, severity, what, frozenset(names))
    if harm.is_whole_folder or any(_no_good_driver_precedes(context, folder, name) for name in LIBCUDA_NAMES):
        yield harm


def _no_good_driver_precedes(context: Context, folder: Listing, name: str) -> bool:
    """Whether the folder's file of this name is loaded, or would be once the wrong ones before it are gone."""
    on_path = context.host.loader.on_path(context.env)
    earlier = (context.host.driver.library_at(f"{other.path}/{name}") for other in on_path[: on_path.index(folder)])
    return name in folder.names and all(is_wrong_driver(context, library) for library in earlier if library)


def _is_covered_on_nodes(context: Context, folder: Listing) -> bool:
    """Whether an earlier entry links to the nodes' libcuda, which this machine lacks."""
    entries, real = path_entries(context.env, "LD_LIBRARY_PATH"), libcuda_everywhere(context)
    earlier = entries[: entries.index(folder.path)]
    return real is not None and real in map(context.host.loader.awaited_drivers.get, earlier)


def _shadowed_wheels(context: Context, folder: Listing) -> Iterator[Harm]:
    """The folder's older copies that the wheels would load: they find one another by RUNPATH, which loses."""
    exposed = {
        library_name(name)
        for name, own in folder.versions.items()
        if (copy := wheel_library(context, name))
        and copy.version
        and release(own) < release(copy.version)
        and name not in _out_of_reach(context)
        and _comes_first(context, folder, name)
    }
    names = frozenset(name for name in folder.names if is_cuda_library(name) and library_name(name) in exposed)
    for name in sorted(names):
        if verdict := shadowing(context, name, folder.versions.get(name)):
            yield Harm.of(folder, *verdict, names)


def library_name(file: str) -> str:
    """The library that a file is one part of: `cudnn` for libcudnn_ops.so.9."""
    row = library_of_file(file)
    return row.name if row else stem(file)


def _out_of_reach(context: Context) -> tuple[str, ...]:
    """The wheels' libraries that LD_LIBRARY_PATH cannot shadow. torch's RPATH does nothing for other frameworks."""
    others = set(context.python.modules if context.python else ()) - {"torch", "triton"}
    return () if others else context.host.loader.by_torch_rpath
