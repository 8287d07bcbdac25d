"""The tables that settings can amend: CUDA releases with their drivers and PTX, and GPUs by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from cudafix.data import load
from cudafix.model.arch import Arch
from cudafix.model.record import record
from cudafix.model.settings import Settings
from cudafix.model.versions import VersionText, major, release, short


@record
class Release:
    """One row of releases.json."""

    cuda: VersionText
    driver: VersionText
    ptx: VersionText
    gpu_codes: str
    max_gcc: int
    max_clang: int
    max_standard: int
    conda_max_gcc: int | None = None
    has_toolkit: bool = True

    @property
    def codes(self) -> tuple[str, ...]:
        """The architectures that it builds for."""
        return tuple(self.gpu_codes.split())


@record
class Tables:
    releases: tuple[Release, ...]
    """Oldest first."""
    own_gpus: tuple[tuple[str, str], ...] = ()
    """The settings' GPUs, each as a pattern for its name and a compute capability."""

    def capability_of(self, gpu_name: str) -> str | None:
        """`8.9` for `NVIDIA GeForce RTX 4090` or `rtx_4090`; None for a name that we do not know."""
        name = plain_gpu_name(gpu_name)
        patterns = (*self.own_gpus, *load("gpus")["patterns"])
        return next((capability for pattern, capability in patterns if re.search(pattern, name)), None)

    def release_of(self, cuda: str) -> Release | None:
        return next((row for row in self.releases if release(row.cuda) == release(cuda)), None)

    def codes_of(self, cuda: str) -> tuple[str, ...]:
        """The architectures that a release builds for; none for a release that we do not know."""
        row = self.release_of(cuda)
        return row.codes if row else ()

    def oldest_gpu(self, cuda: str) -> int:
        """The lowest architecture that a release builds for; 0 for a release that we do not know."""
        return min((Arch.parse(code).sm for code in self.codes_of(cuda)), default=0)

    @property
    def newest_toolkits(self) -> list[Release]:
        """The releases that have a toolkit, newest first."""
        return [row for row in reversed(self.releases) if row.has_toolkit]

    def is_newer_than_data(self, cuda: str) -> bool:
        return release(cuda) > release(self.releases[-1].cuda)

    def cuda_of_driver(self, driver: str) -> str | None:
        """The newest release that a driver's branch supports; None if it is older than them all."""
        supported = [row.cuda for row in self.releases if major(row.driver) <= major(driver)]
        return supported[-1] if supported else None

    def lowest_driver(self, cuda: str) -> int | None:
        """The first driver branch that runs this release's cubins."""
        row = next((row for row in self.releases if major(row.cuda) == major(cuda)), None)
        return major(row.driver) if row else None

    def reads_ptx(self, driver_cuda: str, cuda: str) -> bool:
        """Whether a driver can JIT the PTX that a release writes."""
        if release(cuda) <= release(driver_cuda):
            return True
        writer, reader = self.release_of(cuda), self.release_of(driver_cuda)
        return writer is not None and reader is not None and writer.ptx == reader.ptx

    def ptx_label(self, cuda: str) -> str:
        """`PTX 8.7`, or `CUDA 14.0's PTX` for a release that we do not know."""
        row = self.release_of(cuda)
        return f"PTX {row.ptx}" if row else f"CUDA {short(cuda)}'s PTX"


@cache
def shipped_tables() -> Tables:
    """The tables as cudafix ships them, for where no settings apply."""
    return Tables(_merged(load("releases")["releases"]))


def tables_for(settings: Settings) -> Tables:
    """The shipped tables with the settings' rows laid over them."""
    if not (settings.releases or settings.gpus):
        return shipped_tables()
    gpus = tuple((rf"\b{plain_gpu_name(name)}\b", capability) for name, capability in settings.gpus.items())
    return Tables(_merged([*load("releases")["releases"], *settings.releases]), gpus)


def _merged(rows: Iterable[Mapping[str, Any]]) -> tuple[Release, ...]:
    by_release: dict[tuple[int, int], dict[str, Any]] = {}
    for row in rows:
        by_release.setdefault(release(row["cuda"]), {}).update(row)
    return tuple(Release(**by_release[key]) for key in sorted(by_release))


def plain_gpu_name(gpu_name: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", gpu_name.lower()))


def runs_cubins(driver_cuda: str, cuda: str) -> bool:
    """Whether a driver runs a release's cubins. From CUDA 11 on, it runs those of its whole major."""
    if major(cuda) < 11:
        return release(cuda) <= release(driver_cuda)
    return major(cuda) <= major(driver_cuda)
