"""A Jupyter kernel spec. Its `env` could only assign, so the kernel starts through the script."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from cudafix.emit import emit
from cudafix.model.digests import digest
from cudafix.model.errors import BlockedError, InputError
from cudafix.model.plan import Plan
from cudafix.model.python import Python
from cudafix.model.reporter import SILENT, Reporter
from cudafix.model.versions import short
from cudafix.state.home import KERNELS
from cudafix.state.user_files import write_user_file
from cudafix.system import child
from cudafix.system.files import read_or_empty
from cudafix.system.templates import render

SCRIPT = "activate.sh"
_SPEC = "kernel.json"
_FIND_IPYKERNEL = "import importlib.util, sys; sys.exit(importlib.util.find_spec('ipykernel') is None)"


def emit_kernel(plan: Plan, home: str, output: str | None = None, reporter: Reporter = SILENT) -> str:
    """Write the spec and its script into one folder, which Jupyter may copy, and return that."""
    python = plan.python
    if python is None:
        raise BlockedError("there is no Python for the kernel to run", "Name one with --python.")
    label = os.path.basename(python.prefix)
    served = digest(repr((python.prefix, plan.target.driver, plan.target.sms)), 8)
    name = "-".join(["cudafix", *re.findall(r"[a-z0-9]+", label.lower()), served])
    folder = os.path.abspath(output or os.path.join(home, KERNELS, name)).removesuffix(f"/{_SPEC}")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise InputError(f"-o {output} is not a folder", "Give the kernel's own folder, such as kernels/cuda.")
    spec = os.path.join(folder, _SPEC)
    theirs = [path for path in (spec, os.path.join(folder, SCRIPT)) if _is_foreign(path)]
    if theirs:
        raise InputError(f"{theirs[0]} was not written by cudafix", "Give -o a new folder, or remove that file.")
    cuda = f", CUDA {short(plan.toolkit.version)}" if plan.toolkit else ""
    title = f"Python {short(python.version)} ({label}{cuda}, cudafix)"
    emit(plan, home, "sh", os.path.join(folder, SCRIPT), reporter)
    values = {"PYTHON": json.dumps(python.executable), "NAME": json.dumps(title)}
    write_user_file(home, spec, render(f"jupyter/{_SPEC}", values), reporter)
    return folder


def _is_foreign(path: str) -> bool:
    return os.path.exists(path) and not re.search(r'Written by cudafix|"written_by": "cudafix"', read_or_empty(path))


def has_ipykernel(python: Python, env: Mapping[str, str]) -> bool:
    return child.run([python.executable, "-B", "-c", _FIND_IPYKERNEL], env).ok
