"""The NVIDIA driver and its GPUs, as probed."""

from __future__ import annotations

from typing import Literal

from cudafix.model.arch import Arch, ArchText
from cudafix.model.record import record
from cudafix.model.versions import VersionText

CUDA_SUCCESS = 0
CUDA_STUB = 34
CUDA_NO_DEVICE = 100
CUDA_FABRIC_NOT_READY = 802
CUDA_DRIVER_MISMATCH = 803
CUDA_COMPAT_NOT_FOR_DEVICE = 804
CUDA_UNKNOWN = 999

DriverState = Literal[
    "ok",
    "no-device",
    "no-driver",
    "module-not-loaded",
    "library-mismatch",
    "stub",
    "stale-compat",
    "off-path",
    "hidden",
    "failed",
]
BROKEN_STATES = {
    "no-driver": "it has a GPU but no libcuda",
    "module-not-loaded": "its kernel module is not loaded",
    "library-mismatch": "its driver's libraries and kernel module differ in version",
    "failed": "its driver does not start",
}
"""The states that no script can put right, each as it is said of a machine."""


@record
class Gpu:
    name: str
    capability: ArchText | None = None
    index: int = 0
    uuid: str | None = None
    compute_mode: Literal["default", "exclusive", "prohibited"] = "default"
    mig: bool = False
    visible: bool = True
    held: bool = False
    """In exclusive mode, with another process on it."""
    mps: bool = False
    """An MPS server shares it among processes."""

    @property
    def sm(self) -> int | None:
        return Arch.parse(self.capability).sm if self.capability else None


@record
class DriverLibrary:
    """One libcuda, and what `cuInit` said of it with no GPU hidden."""

    path: str
    kind: Literal["driver", "stub", "compat"] = "driver"
    version: VersionText | None = None
    cuda: VersionText | None = None
    status: int | None = None
    """cuInit's result; None if it was not tried, or `error` says why there is none."""
    error: str | None = None
    aliases: tuple[str, ...] = ()
    """Every path by which the loader could reach this file."""
    companions: tuple[str, ...] = ()
    """The driver's libraries in the same folder, which libcuda loads by name."""
    branches: tuple[int, ...] = ()
    """For a compat one: the branches of the kernel's driver that its own note names."""

    @property
    def works(self) -> bool:
        return self.status == CUDA_SUCCESS


@record
class ForwardCompat:
    """A libcuda newer than the kernel's driver. The script uses it only on a machine that it serves."""

    folder: str
    cuda: str
    branches: tuple[int, ...]
    """Those of the kernel's driver that it serves."""
    serves_here: bool = False
    models_left_out: tuple[str, ...] = ()
    """Parts of the names of the GPUs that it would fail on."""
    witnesses: tuple[str, ...] = ()
    """Files that show a served driver, for machines whose kernel does not tell its version."""


@record
class Driver:
    state: DriverState = "no-device"
    """What a program started in the probed environment would meet."""
    version: VersionText | None = None
    cuda: VersionText | None = None
    gpus: tuple[Gpu, ...] = ()
    libraries: tuple[DriverLibrary, ...] = ()
    witness: str | None = None
    """If the kernel does not tell the version, as in some sandboxes: a file that only this version has."""

    @property
    def has_device(self) -> bool:
        return self.state != "no-device"

    @property
    def working_library(self) -> DriverLibrary | None:
        """The kernel module's own libcuda, else a compat one that works."""
        working = [library for library in self.libraries if library.works]
        return min(working, key=lambda library: library.kind == "compat", default=None)

    @property
    def usable_gpus(self) -> tuple[Gpu, ...]:
        """Those left visible; all of them if none is, as that is no choice among them."""
        return tuple(gpu for gpu in self.gpus if gpu.visible) or self.gpus

    def library_at(self, path: str | None) -> DriverLibrary | None:
        return next((found for found in self.libraries if path in (found.path, *found.aliases)), None)
