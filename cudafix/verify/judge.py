"""From what a check left behind to its verdict."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from cudafix.data.libraries import is_cuda_library
from cudafix.model.cause import Cause
from cudafix.model.libraries import stem
from cudafix.model.record import record
from cudafix.model.report import Check
from cudafix.system.child import Result
from cudafix.system.files import read_or_empty
from cudafix.verify import reference
from cudafix.verify.checks import CheckSpec
from cudafix.verify.libraries import wrong_answer

Diagnose = Callable[[str], Sequence[Cause]]
_OTHER_LIBRARIES = ("libcuda", "libstdc++", "libnvidia-ptxjitcompiler")
_COMPILER_ERROR = re.compile(r"^.*(?:\berror\b ?:|\bfatal\b *:|cannot find -l|: not found$).*$", re.MULTILINE)


@record
class Skipped:
    """A check of a tool that is not installed."""

    name: str
    reason: str


def judge(
    spec: CheckSpec, folder: str, log: str, result: Result, sizes: Sequence[int], diagnose: Diagnose
) -> Check | Skipped:
    """The result of one check, from its report, its log and the numbers that it wrote."""
    try:
        report = json.loads(read_or_empty(os.path.join(folder, "report.json")))
    except ValueError:
        report = {}
    check = Check(spec.name, "failed", loaded=_loaded(report.get("mapped", ())), tools=report.get("tools", {}), log=log)
    if report.get("skipped"):
        return Skipped(spec.name, report["skipped"])
    if result.timed_out:
        fix = "Run it again when the machine is less busy, or raise --timeout."
        return replace(check, error=result.failure, cause="check-timed-out", fix=fix)
    if not (result.ok and report.get("finished")):
        return _explained(check, read_or_empty(log), result, report.get("stage"), diagnose)
    if not sizes:
        return replace(check, status="built", log=None)
    if spec.library is None:
        return _compared(check, folder, sizes)
    error = wrong_answer(spec.library, folder)
    return _wrong(check, error) if error else replace(check, status="ran", log=None)


def _loaded(mapped: Sequence[str]) -> dict[str, str]:
    loaded: dict[str, str] = {}
    for path in mapped:
        name = os.path.basename(path)
        if is_cuda_library(name) or stem(name) in _OTHER_LIBRARIES:
            # Two copies of one library is itself worth seeing.
            loaded[name if stem(name) in loaded else stem(name)] = path
    return loaded


def _explained(check: Check, output: str, result: Result, stage: str | None, diagnose: Diagnose) -> Check:
    if causes := diagnose(output):
        return replace(check, error=causes[0].evidence, cause=causes[0].id, fix=causes[0].fix, action=causes[0].action)
    first_error = _COMPILER_ERROR.search(output)
    last_line = output.strip().rpartition("\n")[2]
    line = (first_error[0] if first_error else result.failure or last_line).strip() or result.complaint
    if stage == "import":
        fix = "Repair the Python package; CUDA is not the reason."
        return replace(check, error=last_line or line, cause="not-env-framework-import", fix=fix)
    return replace(check, error=line)


def _compared(check: Check, folder: str, sizes: Sequence[int]) -> Check:
    worst = 0.0
    for size in sizes:
        path = os.path.join(folder, f"result-{size}")
        errors = reference.relative_errors(size, _bytes_of(path))
        worst = max(worst, *errors)
        if wrong := sum(error >= reference.TOLERANCE for error in errors):
            how = f"relative error up to {worst:.2g}" if math.isfinite(worst) else "NaN or missing values"
            error = f"{wrong} of {size} bodies differ from the float64 reference ({how})"
            return _wrong(check, error)
    return replace(check, status="ran", relative_error=worst, log=None)


def _wrong(check: Check, error: str) -> Check:
    return replace(check, error=error, cause="wrong-result", fix="Do not trust this toolchain or GPU.")


def _bytes_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
