"""Which of a package's libraries count against it. Healthy packages carry many that are not for this machine."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudafix.data.packages import known
from cudafix.model.packages import Distribution, Fault, Part
from cudafix.model.record import record
from cudafix.model.versions import is_in, release, short
from cudafix.resolve.context import Context
from cudafix.resolve.packages.parts import gpu_fault, is_for_certain_gpus, load_faults

_OF_TORCH = ("extension-torch-abi-mismatch", "mixed-cuda-major-wheels")


@record
class Choice:
    """The best of the libraries whose paths differ only in numbers, such as one for each CUDA or FFmpeg."""

    part: Part
    faults: tuple[Fault, ...]
    has_variants: bool
    essential: bool


def choices(context: Context, package: Distribution, parts: Sequence[Part]) -> list[Choice]:
    families: dict[str, list[Part]] = {}
    for part in parts:
        families.setdefault(part.path if part.essential else re.sub(r"\d+", "#", part.path), []).append(part)
    found = []
    for family in families.values():
        judged = [Choice(part, _faults(context, package, part), len(family) > 1, part.essential) for part in family]
        found.append(min(judged, key=lambda choice: (sum(not f.by_script for f in choice.faults), len(choice.faults))))
    return found


def _faults(context: Context, package: Distribution, part: Part) -> tuple[Fault, ...]:
    return (*load_faults(context, package, part), *filter(None, [gpu_fault(context, part)]))


def decisive(package: Distribution, found: Sequence[Choice]) -> list[Choice]:
    """Returns the failing choices that break the package. Any other may be a plug-in that nobody misses."""
    failing = [choice for choice in found if choice.faults]
    with_kernels = [choice for choice in found if choice.part.kernels]
    extends_torch = package.uses_torch or (
        not package.has_cpu_parts and all(part.links_torch for part in package.parts)
    )
    no_kernel_runs = all(choice.faults for choice in with_kernels)
    nothing_loads = len(failing) == len(found) and not package.has_cpu_parts

    def is_decisive(choice: Choice) -> bool:
        causes = {fault.cause for fault in choice.faults}
        if choice.essential or (nothing_loads and not choice.has_variants):
            return True
        if causes.intersection(_OF_TORCH):
            # One build made all of a package's extensions, so one that does not fit speaks for them all.
            return extends_torch and not choice.has_variants
        is_plug_in = bool(causes & {"extension-missing-or-unloadable", "package-dependency-missing"})
        return bool(choice.part.kernels) and no_kernel_runs and not is_plug_in

    return list(filter(is_decisive, failing))


def is_expected_to_fail(choice: Choice) -> bool:
    """Whether its only fault is that it was made for another GPU on purpose."""
    return all(fault.sms for fault in choice.faults) and is_for_certain_gpus(choice.part)


def parts_in_use(context: Context, package: Distribution) -> tuple[Part, ...] | Fault:
    """Returns the package's parts; of one that picks a library by torch's CUDA, that one, or why there is none."""
    row, torch = known(package.name), context.torch
    if not (row.for_torchs_cuda and package.parts):
        return package.parts
    if torch is None or torch.cuda is None:
        return ()
    matches = ((re.fullmatch(row.for_torchs_cuda, part.name), part) for part in package.parts)
    offered = {(int(match[1]), int(match[2])): part for match, part in matches if match}
    wanted, by = release(torch.cuda), f"torch's CUDA {short(torch.cuda)}"
    fitting = sorted(cuda for cuda in offered if cuda[0] == wanted[0] and is_in(package.version, row.nearest_cuda_in))
    if named := re.fullmatch(r"(\d\d)(\d)", context.env.get(row.cuda_variable or "", "")):
        wanted, fitting, by = (int(named[1]), int(named[2])), [], f"{row.cuda_variable}={named[0]}"
    nearest = max((cuda for cuda in fitting if cuda < wanted), default=next(iter(fitting), wanted))
    if part := offered.get(wanted) or offered.get(nearest):
        return (part,)
    has = ", ".join("{}.{}".format(*cuda) for cuda in sorted(offered))
    return Fault("package-has-no-binary-for-cuda-version", f"has no library for {by}, only for {has}", cuda=wanted[0])
