"""The installed packages that have GPU code or link to torch or CUDA: what their files say, and the verdict on each."""

from __future__ import annotations

import re
from dataclasses import field
from typing import Annotated, Any, Literal

from cudafix.model.record import record
from cudafix.model.versions import VersionText

PACKAGES = "packages"
"""The name of all of them together, as a consumer."""
TORCH = "torch"
TORCH_LIBRARY = re.compile(r"lib(torch(_(cpu|cuda\w*|python))?|c10(_cuda)?)\.so")
_KERNELS = re.compile(r"\d+( (sm_\d{2,3}[af]?(/\d+)?|compute_\d{2,3}[af]?/\d+\.\d+))+")


def canonical(name: str) -> str:
    """Returns a package's name as indexes spell it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _check_kernels(text: str) -> None:
    if not _KERNELS.fullmatch(text):
        raise ValueError(text)


KernelsText = Annotated[str, _check_kernels]
"""How many units have one combination of code: `12 sm_80/13 compute_80/9.0`. As text, it is quick to load."""


@record
class Part:
    """One shared library of a package, together with what it brings in from the environment."""

    path: str
    module: str | None = None
    """The name that it would be imported by, if it is a Python module."""
    essential: bool = False
    """The package is of no use without it. Otherwise it may be a plug-in, or meant for another machine."""
    kernels: tuple[KernelsText, ...] = ()
    has_unread_kernels: bool = False
    cuda: int | None = None
    """The CUDA major of the libraries that it links or opens."""
    links_torch: bool = False
    needs_driver: bool = False
    outside: tuple[str, ...] = ()
    """The libraries that neither its own search path nor its package finds, and that the loader must."""
    loads_after_torch: bool = False
    """Importing torch first would bring in all of those."""
    lacks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A few of the symbols that it needs and would not get, by `torch` or the library that should have them."""
    glibc: VersionText | None = None
    glibcxx: int | None = None
    """The N of the newest GLIBCXX_3.4.N that it needs."""
    executable_stack: bool = False
    unreadable: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@record
class Distribution:
    """One installed package, as read from its files."""

    name: str
    version: str
    site: str
    """The entry of `sys.path` where its metadata lies."""
    metadata: str | None = None
    """Its dist-info or egg-info."""
    installer: str = ""
    source: str | None = None
    """The folder, file or repository that it was installed from, if not an index."""
    editable: bool = False
    requires: tuple[str, ...] = ()
    """The names of the packages that it always requires."""
    modules: tuple[str, ...] = ()
    """The names by which its compiled code is imported."""
    parts: tuple[Part, ...] = ()
    has_cpu_parts: bool = False
    """It has other compiled code too, which has nothing to do with torch or CUDA."""
    uses_torch: bool = False
    without_cuda: bool = False
    """Its kind has GPU code, and this build has none."""
    cuda_release: VersionText | None = None
    """The major, or the release, that torch's CUDA must have for it to be imported."""
    gone: tuple[str, ...] = ()
    """The first few of its files that are missing or corrupt."""
    gone_count: int = 0
    overwritten: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The first few of its files that hold another package's content, by that package."""
    missing_imports: tuple[str, ...] = ()
    """Packages that it requires and imports at once, and that are not installed."""
    unmet: dict[str, str] = field(default_factory=dict)
    """Its requirements on what it imports that are not met, each with the version that is installed."""
    hides: str | None = None
    """The version in the environment itself, where this copy comes from PYTHONPATH or the user's own folder."""
    hidden_by: str | None = None
    """A folder or file of another origin that Python imports in its place."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def links_torch(self) -> bool:
        return any(part.links_torch for part in self.parts)


@record
class Fault:
    """One reason why a package does not work, with what a repair needs to know of it."""

    cause: str
    message: str
    """It reads on from the package's name and version."""
    file: str | None = None
    libraries: tuple[str, ...] = ()
    """The libraries that it lacks, or that lack its symbols."""
    files: tuple[str, ...] = ()
    """Files that are damaged, or a copy that shadows."""
    others: tuple[str, ...] = ()
    """The other packages in it: a twin, a variant, a missing requirement, or one that shadows."""
    cuda: int | None = None
    """The CUDA major that it was built for."""
    sms: tuple[int, ...] = ()
    """The target's GPUs that cannot run its code."""
    in_part: bool = False
    """Only some of a large library's kernels are affected, and the program may never launch those."""
    links: dict[str, str] = field(default_factory=dict)
    """The libraries that the script would bring within reach to cure it."""

    @property
    def by_script(self) -> bool:
        return bool(self.links)


@record
class PackageVerdict:
    name: str
    version: str
    faults: tuple[Fault, ...] = ()
    doubt: str | None = None
    """Why the files cannot tell that it works. It reads on from the name and version."""
    modules: tuple[str, ...] = ()
    """What `verify` imports."""
    parts: tuple[Part, ...] = ()
    """What `verify` loads: its parts, less the plug-ins and variants that are not for this machine."""
    unless_after_torch: tuple[Fault, ...] = ()
    """Libraries out of reach, which harm no program that imports torch first. The script links them all the same."""

    @property
    def verdict(self) -> Literal["ok", "broken", "unknown"]:
        return "broken" if self.faults else "unknown" if self.doubt else "ok"

    @property
    def lasting_faults(self) -> tuple[Fault, ...]:
        """The faults that the script does not cure."""
        return tuple(fault for fault in self.faults if not fault.by_script)

    @property
    def import_faults(self) -> tuple[Fault, ...]:
        """The lasting faults that keep it from being imported, unlike those of its GPU code."""
        return tuple(fault for fault in self.lasting_faults if not fault.sms and fault.cause != "cpu-only-torch")

    @property
    def cured_by_script(self) -> bool:
        return bool(self.faults) and not self.lasting_faults

    @property
    def cause(self) -> str | None:
        return (self.lasting_faults or self.faults)[0].cause if self.faults else None

    @property
    def message(self) -> str | None:
        words = (self.lasting_faults or self.faults)[0].message if self.faults else self.doubt
        return words and f"{self.name} {self.version} {words}."

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "version", "verdict", "cause", "message")}


@record
class PackageCheck:
    """What came of importing a package in a child and loading its GPU code."""

    name: str
    version: str
    status: Literal["loaded", "imported", "failed"]
    cause: str | None = None
    error: str | None = None
    note: str | None = None
    """Why one that was imported is not `loaded`."""
    has_unloaded_code: bool = False
    log: str | None = None
