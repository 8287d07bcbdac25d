"""Run a build's script with a torch that reports the target's GPUs, on a machine that has none.

    with_gpus.py 80,90 SCRIPT [ARGUMENT]...

It runs in the served Python, which may be 3.7.
"""

from __future__ import annotations

import runpy
import sys
from types import SimpleNamespace

import torch


def report_gpus(sms: list[int]) -> None:
    def capability(device: object = None) -> tuple[int, int]:
        return divmod(sms[device if isinstance(device, int) else 0], 10)

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(major=major, minor=minor, name=f"sm_{major}{minor}")

    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: len(sms)
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = capability
    torch.cuda.get_device_properties = properties


if __name__ == "__main__":
    report_gpus([int(sm) for sm in sys.argv[1].split(",")])
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
