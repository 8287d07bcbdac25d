"""What a machine says for and against each cause. The resolver's findings are its only rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field

from cudafix.model.finding import Finding
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.model.versions import major

# A note is no fault. These become one when the log shows the cause beside them.
_CAUSE_OF_NOTE = {
    "toolkit-newer-than-driver": "ptx-too-new-for-driver",
    "exclusive-compute-mode": "exclusive-compute-mode",
    "nvcc-not-installed": "nvcc-not-installed",
    "cpu-only-framework": "cpu-only-framework",
}
_NO_GPU_IN_VIEW = {"no-device": "there is no NVIDIA GPU", "hidden": "CUDA_VISIBLE_DEVICES hides every GPU"}


@record
class Testimony:
    supports: Mapping[str, str] = field(default_factory=dict)
    """The causes that the machine has, each with the fact that shows it."""
    doubts: frozenset[str] = frozenset()


def testimony(host: Host, findings: Iterable[Finding]) -> Testimony:
    supports: dict[str, str] = {}
    for finding in findings:
        if cause := _CAUSE_OF_NOTE.get(finding.id) if finding.severity == "note" else finding.id:
            supports.setdefault(cause, f"On the machine: {finding.message}")
    if state := _NO_GPU_IN_VIEW.get(host.driver.state):
        supports.setdefault("no-gpu-at-build-time", f"On the machine, {state}.")
    elif not host.driver.working_library:
        # A build sees no GPU then too, but the driver is why.
        supports.pop("no-gpu-at-build-time", None)
    return Testimony(supports, frozenset(_doubts(host)) - supports.keys())


def _doubts(host: Host) -> Iterator[str]:
    """The causes that would have been findings. A log may come from elsewhere, so they only move down."""
    driver, torch = host.driver, host.python.torch if host.python else None
    if not host.system.wsl:
        yield "wsl-wrong-libcuda"
    if driver.working_library:
        yield from ("kernel-module-not-loaded", "driver-library-mismatch", "container-driver-not-mounted")
        yield from ("driver-not-installed", "no-gpu-at-build-time", "exclusive-compute-mode")
    if driver.cuda and torch and torch.cuda:
        yield "driver-too-old"
    if driver.cuda and major(driver.cuda) >= 13:
        yield "bundled-ptxas-too-new-for-driver"
    if torch and torch.archs and any(gpu.sm for gpu in driver.usable_gpus):
        yield "torch-build-lacks-gpu-arch"
    if host.toolkits:
        yield "nvcc-not-installed"
    if host.toolkits and all(major(toolkit.version) < 13 for toolkit in host.toolkits):
        yield "cccl-headers-moved"
