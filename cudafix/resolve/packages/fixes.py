"""The fix for a broken package."""

from __future__ import annotations

from cudafix.model.fix import SOURCE_THE_SCRIPT, Fix
from cudafix.model.packages import PackageVerdict
from cudafix.resolve.context import Context
from cudafix.resolve.repair.remedies import remedy


def fix_for(context: Context, verdict: PackageVerdict) -> Fix:
    """The fix for a broken package: the script, an end to the shadowing, or a change to the packages."""
    if verdict.cured_by_script:
        return SOURCE_THE_SCRIPT
    fault = verdict.lasting_faults[0]
    if fault.cause == "package-shadowed":
        return unshadow(fault.files[0])
    package = next(package for package in context.distributions if package.name == verdict.name)
    assert context.python is not None
    return remedy(context, context.python, package, verdict)


def unshadow(path: str) -> Fix:
    """Returns the fix for a copy at `path` that Python finds first."""
    return Fix.by_user(f"Remove that copy, or take {path} off the path: edit PYTHONPATH, or set PYTHONNOUSERSITE=1.")
