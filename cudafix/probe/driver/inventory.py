"""GPUs as nvidia-smi and the kernel report them, for when NVML does not answer."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Literal

from cudafix.model.driver import Gpu
from cudafix.model.record import record
from cudafix.model.variables import command_paths
from cudafix.probe.locations import matching
from cudafix.system import child
from cudafix.system.files import is_program, read_or_empty

NVML_MISMATCH = 18
# JetPack 5 gives its own release, such as 35.4.1, which says nothing of a driver branch.
_VERSION = r"(?<![\d.])\d{3}(?:\.\d+)+"
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


@record
class Inventory:
    version: str | None = None
    cuda: str | None = None
    gpus: tuple[Gpu, ...] = ()
    status: int | None = None
    """NVML's own result; None if it could not be asked."""


@record
class Kernel:
    version: str | None
    gpus: tuple[Gpu, ...]
    has_device_files: bool
    has_card: bool


def driver_version(text: object) -> str | None:
    match = re.search(_VERSION, text) if isinstance(text, str) else None
    return match[0] if match else None


def read_kernel(root: str) -> Kernel:
    # The second line is about the compiler.
    version = driver_version(read_or_empty(os.path.join(root, "proc/driver/nvidia/version")).partition("\n")[0])
    reports = map(read_or_empty, matching(root, "proc/driver/nvidia/gpus/*/information"))
    models = [model[1].strip() for model in (re.search(r"Model:(.*)", text) for text in reports) if model]
    cards = (
        device
        for device in matching(root, "sys/bus/pci/devices/*")
        if read_or_empty(f"{device}/vendor", 6) == _NVIDIA_VENDOR
        and read_or_empty(f"{device}/class", 4) == _DISPLAY_CLASS
    )
    return Kernel(
        version,
        tuple(Gpu(model, None, index) for index, model in enumerate(models)),
        has_device_files=bool(matching(root, "dev/nvidia[0-9]*")),
        has_card=any(cards),
    )


def ask_nvidia_smi(env: Mapping[str, str], root: str) -> Inventory:
    places = [*command_paths("nvidia-smi", env), os.path.join(root, "usr/lib/wsl/lib/nvidia-smi")]
    program = next(filter(is_program, places), None)
    if program is None:
        return Inventory()
    fields = "name,uuid,driver_version,compute_mode"
    answer = child.run([program, f"--query-gpu={fields},compute_cap", "--format=csv,noheader"], env)
    if "compute_cap" in answer.stdout + answer.stderr:
        # Drivers before 510 have no such field.
        answer = child.run([program, f"--query-gpu={fields}", "--format=csv,noheader"], env)
    if not answer.ok:
        return Inventory(status=NVML_MISMATCH if "version mismatch" in answer.stdout else answer.status)
    lines = ([cell.strip() for cell in line.split(",")] for line in answer.stdout.splitlines())
    rows = [row for row in lines if len(row) >= 4]
    gpus = tuple(_smi_gpu(index, row) for index, row in enumerate(rows))
    return Inventory(driver_version(rows[0][2]) if rows else None, gpus=gpus, status=0)


def _smi_gpu(index: int, row: list[str]) -> Gpu:
    name, uuid, _, mode_text = row[:4]
    mode: Literal["default", "exclusive", "prohibited"] = "default"
    if mode_text.lower().startswith(("exclusive", "prohibited")):
        mode = "exclusive" if mode_text.lower().startswith("exclusive") else "prohibited"
    capability = row[-1] if re.fullmatch(r"[1-9]\d?\.\d", row[-1]) else None
    return Gpu(name, capability, index, uuid, mode)
