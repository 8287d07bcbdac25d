"""The forward-compatibility packages that can be installed, and the GPUs that can use one."""

from __future__ import annotations

import re
from typing import Literal

from cudafix.data import load
from cudafix.data.tables import plain_gpu_name
from cudafix.model.driver import DriverLibrary, Gpu
from cudafix.model.versions import major


def compat_packages() -> list[DriverLibrary]:
    """The libcuda of each package, newest first. It has no path, as it is not installed."""
    rows = load("forward_compat")["packages"]
    return [DriverLibrary("", "compat", row["version"], row["cuda"], branches=tuple(row["branches"])) for row in rows]


def takes_compat(gpu: Gpu) -> Literal["yes", "no", "depends"]:
    """Whether a GPU can use forward compatibility. Most compute capabilities have cards of both kinds."""

    def is_listed(kind: str) -> bool:
        listed = load("forward_compat")[kind]
        return gpu.sm in listed["sms"] or bool(re.search(listed["names"], plain_gpu_name(gpu.name)))

    if is_listed("never"):
        return "no"
    return "yes" if is_listed("data_centre") else "depends"


def models_left_out(cuda: str) -> tuple[str, ...]:
    """Parts of the kernel's names for the GPUs that this release's libcuda would fail on."""
    by_major = load("forward_compat")["models_left_out"]
    return tuple(by_major["13" if major(cuda) >= 13 else "12"])
