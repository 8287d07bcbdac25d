"""Import each installed package in a child, and load its GPU code on the device."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cudafix.binary import elf, fatbin
from cudafix.binary.gpu_code import with_file
from cudafix.binary.spans import Malformed, Span
from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.libraries import is_cuda_library
from cudafix.data.packages import known
from cudafix.model.binary import Binary, Unit
from cudafix.model.packages import TORCH, PackageCheck, PackageVerdict, Part
from cudafix.model.plan import Plan
from cudafix.system import child
from cudafix.system.files import read_or_empty, writing
from cudafix.system.templates import template_path
from cudafix.verify.judge import Skipped
from cudafix.verify.resources import usable_cpus, usable_gigabytes
from cudafix.verify.runner import DEFAULT_TIMEOUT, Runner

_GIGABYTES_EACH = 1.5
_NO_KERNEL_IMAGE = 209
_CAUSES = {
    _NO_KERNEL_IMAGE: "extension-built-for-other-arch",
    222: "ptx-too-new-for-driver",
    218: "ptx-too-new-for-driver",
}


def packages_to_check(plan: Plan, *, under_script: bool) -> list[PackageVerdict]:
    """Returns the packages to import, with the faults that will stand. A framework in the plan has its own checks."""
    chosen = []
    for verdict in plan.packages:
        framework = known(verdict.name).framework
        if framework and any(name in plan.consumers for name in FRAMEWORKS[framework].consumers):
            continue
        faults = verdict.lasting_faults if under_script else verdict.faults
        if faults or verdict.modules or verdict.parts:
            chosen.append(replace(verdict, faults=faults))
    return chosen


def check_packages(
    runner: Runner, verdicts: Sequence[PackageVerdict], first_on_path: str | None = None
) -> list[PackageCheck | Skipped]:
    is_exclusive = any(gpu.compute_mode == "exclusive" for gpu in runner.host.driver.usable_gpus)
    room = min(usable_cpus(runner.env), int(usable_gigabytes(runner.env) / _GIGABYTES_EACH))
    workers = 1 if is_exclusive else max(1, room)

    def check(verdict: PackageVerdict) -> PackageCheck | Skipped:
        with runner.options.running(f"import of {verdict.name}"):
            return _on_every_kind(runner, verdict, first_on_path)

    return child.parallel(check, verdicts, workers)


def _on_every_kind(runner: Runner, verdict: PackageVerdict, first_on_path: str | None) -> PackageCheck | Skipped:
    job = _job(verdict, on_gpu=runner.coverage.not_run is None, first_on_path=first_on_path)
    for mask in runner.coverage.masks:
        check = _once(runner, verdict, job, {"CUDA_VISIBLE_DEVICES": mask} if mask else {})
        if check.status != "loaded":
            break
    if verdict.faults:
        # Its files show what a load may not: a kernel that was not tried, or a part that is opened later.
        return replace(check, status="failed", cause=verdict.cause, error=verdict.message, note=None)
    if check.status == "failed" and runner.coverage.not_run and any(part.needs_driver for part in verdict.parts):
        return Skipped(verdict.name, f"it needs the driver, and {runner.coverage.not_run}")
    return check


def _job(verdict: PackageVerdict, *, on_gpu: bool, first_on_path: str | None) -> dict[str, Any]:
    parts = sorted(verdict.parts, key=lambda part: not part.kernels)
    usable = [part for part in parts if on_gpu or not part.needs_driver]
    libraries = [
        {"path": part.path, "module": part.module, "essential": part.essential}
        for part in usable
        if part.name not in known(verdict.name).hosted and _stands_alone(part)
    ]
    before = [TORCH] if any(part.links_torch for part in parts) else []
    return {
        "first_on_path": [first_on_path] if first_on_path else [],
        "modules": [*before, *verdict.modules],
        "libraries": libraries,
        "opens": [name for part in parts if part.essential for name in part.outside if is_cuda_library(name)],
        "code": [(part.path, piece.start, piece.size) for part in parts if on_gpu for piece in _samples(part)],
    }


def _stands_alone(part: Part) -> bool:
    """Whether anyone may load it. A plain library may be a plug-in that takes its symbols from its host."""
    return part.essential or part.links_torch or not part.name.startswith("lib")


def _samples(part: Part) -> list[Span]:
    """Returns the smallest fat binary of each combination of architectures. The driver treats the rest alike."""

    def containers(file: Span) -> Iterator[tuple[Unit, Span]]:
        for section in elf.read_elf(file).fatbins:
            yield from fatbin.read_containers(section)

    try:
        found = with_file(part.path, lambda file: list(containers(file))) if part.kernels else []
    except (Malformed, OSError):
        return []
    smallest = dict(sorted(found, key=lambda container: -container[1].size))
    return [smallest[unit] for unit in Binary(part.path, dict.fromkeys(smallest, 1)).kernel_units]


def _once(runner: Runner, verdict: PackageVerdict, job: Mapping[str, Any], masked: Mapping[str, str]) -> PackageCheck:
    assert runner.plan.python is not None
    name = f"package-{verdict.name}".replace("/", "-")
    folder, log = os.path.join(runner.space.folder, name + "".join(masked.values())), f"{runner.space.logs}/{name}.log"
    with writing(folder):
        os.makedirs(folder)
        with open(f"{folder}/job.json", "w", encoding="utf-8") as file:
            json.dump(job, file)
    command = [runner.plan.python.executable, "-B", template_path("packages/load.py"), f"{folder}/job.json"]
    env = {**runner.env, **masked, "PYTHONSAFEPATH": "", "CUDA_CACHE_DISABLE": "1"}
    with writing(log), open(log, "wb") as output:
        timeout = runner.options.timeout or DEFAULT_TIMEOUT
        result = child.run(runner.under_script(command), env, timeout, cwd=folder, log=output)
    report = json.loads(read_or_empty(f"{folder}/report.json") or "{}")
    check = PackageCheck(verdict.name, verdict.version, "failed")
    if result.timed_out:
        return replace(check, cause="check-timed-out", error=result.failure, log=log)
    if not report or "error" in report:
        causes = runner.diagnose(read_or_empty(log))
        cause = causes[0].id if causes else "extension-missing-or-unloadable"
        return replace(check, cause=cause, error=report.get("error") or result.complaint, log=log)
    os.unlink(log)
    return _on_device(runner, verdict, check, report)


def _on_device(runner: Runner, verdict: PackageVerdict, check: PackageCheck, report: Mapping[str, Any]) -> PackageCheck:
    """Returns what the driver made of the GPU code. A package may hold code for other GPUs beside that for this one."""
    statuses = report.get("statuses", [])
    if 0 in statuses:
        return replace(check, status="loaded")
    for status in filter(_CAUSES.__contains__, statuses):
        return replace(check, cause=_CAUSES[status], error=f"the driver refused all its GPU code, with error {status}")
    if not any(part.kernels for part in verdict.parts):
        return replace(check, status="imported", note="no GPU code to load")
    why = runner.coverage.not_run or report.get("no_device") or f"the driver gave error {max(statuses, default=0)}"
    if runner.options.require_gpu:
        return replace(check, cause="gpu-required", error=f"it was imported, but --require-gpu was given and {why}")
    return replace(check, status="imported", note=why, has_unloaded_code=True)
