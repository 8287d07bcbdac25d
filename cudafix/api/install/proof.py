"""Whether a package works: by its files first, and then by importing it and loading its GPU code."""

from __future__ import annotations

import re

from cudafix.data.causes import cause_table
from cudafix.model.fix import Action
from cudafix.model.installation import Failure
from cudafix.model.packages import PackageCheck, PackageVerdict
from cudafix.model.project import Project

# What it requires is put in the staging folder after it.
_NOT_YET_KNOWN = ("package-dependency-missing", "package-shadowed")


def unfitness(name: str, verdict: PackageVerdict | None, built_from: Project | None = None) -> Failure | None:
    """Why the files of a staged package show that it would not work on the target.

    With `built_from`, a project that compiles CUDA, it must have GPU code.
    """
    if verdict and (faults := [fault for fault in verdict.lasting_faults if fault.cause not in _NOT_YET_KNOWN]):
        return _failure(f"{name} {verdict.version} {faults[0].message}", faults[0].cause)
    if built_from and built_from.compiles_cuda and not (verdict and any(part.kernels for part in verdict.parts)):
        steering = ", ".join(variable for variable in built_from.reads if re.search("CUDA|GPU|CPU", variable))
        fix = "See in its build files what turns CUDA on" + (f"; they read {steering}." if steering else ".")
        error = f"{name} has CUDA sources, and its wheel has no GPU code"
        return Failure(error, "extension-built-without-cuda", fix, Action("user"))
    return None


def failure_of(check: PackageCheck) -> Failure | None:
    return _failure(check.error or "it does not import", check.cause, check.log) if check.status == "failed" else None


def _failure(error: str, cause: str | None, log: str | None = None) -> Failure:
    # The advice for an installed package is to build it, which is what has just been done.
    if cause is None or cause_table()[cause].needs == "install":
        return Failure(error, cause, log=log)
    return Failure(error, cause, cause_table()[cause].fix, Action("user"), log)
