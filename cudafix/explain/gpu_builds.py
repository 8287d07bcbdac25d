"""The way to a package's GPU build, where its CPU build is published apart and is not broken."""

from __future__ import annotations

import re

from cudafix.data import load
from cudafix.data.packages import known
from cudafix.explain.machine import Machine
from cudafix.model.change import Change
from cudafix.model.fix import Fix
from cudafix.model.versions import major


def gpu_build_for(evidence: str, machine: Machine) -> Fix | None:
    """The fix for the package that printed `evidence`; None if it is no such package, or has its GPU build."""
    row = next((row for row in load("explain/gpu_builds")["packages"] if re.search(row["sign"], evidence)), None)
    if row is None:
        return None
    if "how" in row:
        return Fix.by_user(row["how"])
    python = machine.host.python if machine.host else None
    if python and any(package.name == row["gpu"] for package in python.distributions):
        return None
    if machine.package_fix is None:
        return Fix.by_user(f"python -m pip uninstall -y {row['cpu']} && python -m pip install {row['gpu']}")
    cuda = python.torch.cuda if python and python.torch else None
    releases = known(row["gpu"]).releases_for_cuda.get(str(major(cuda)), "") if cuda else ""
    return machine.package_fix(Change(remove=(row["cpu"],), install=(row["gpu"] + releases,)))
