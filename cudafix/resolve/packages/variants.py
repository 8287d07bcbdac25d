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
class Variant:
    """One library of a package, with what keeps it from working."""

    part: Part
    faults: tuple[Fault, ...]
    has_siblings: bool
    doubt: Fault | None = None
    """A fault of only some of its kernels."""


def best_variants(context: Context, package: Distribution, parts: Sequence[Part]) -> list[Variant]:
    """The best of each family of libraries whose paths differ only in numbers, as for each CUDA or FFmpeg."""
    families: dict[str, list[Part]] = {}
    for part in parts:
        families.setdefault(part.path if part.essential else re.sub(r"\d+", "#", part.path), []).append(part)
    return [
        min((_judged(context, package, part, has_siblings=len(family) > 1) for part in family), key=_badness)
        for family in families.values()
    ]


def _judged(context: Context, package: Distribution, part: Part, *, has_siblings: bool) -> Variant:
    faults, of_gpu = tuple(load_faults(context, package, part)), gpu_fault(context, part)
    if of_gpu and not of_gpu.in_part:
        return Variant(part, (*faults, of_gpu), has_siblings)
    return Variant(part, faults, has_siblings, of_gpu)


def _badness(variant: Variant) -> tuple[int, int]:
    return sum(not fault.by_script for fault in variant.faults), len(variant.faults)


def decisive(package: Distribution, found: Sequence[Variant]) -> list[Variant]:
    """Returns the failing variants that break the package. Any other may be a plug-in that nobody misses."""
    failing = [variant for variant in found if variant.faults]
    with_kernels = [variant for variant in found if variant.part.kernels]
    extends_torch = package.uses_torch or (
        not package.has_cpu_parts and all(part.links_torch for part in package.parts)
    )
    no_kernel_runs = all(variant.faults for variant in with_kernels)
    nothing_loads = len(failing) == len(found) and not package.has_cpu_parts

    def is_decisive(variant: Variant) -> bool:
        causes = {fault.cause for fault in variant.faults}
        if variant.part.essential or (nothing_loads and not variant.has_siblings):
            return True
        if causes.intersection(_OF_TORCH):
            # One build made all of a package's extensions, so one that does not fit speaks for them all.
            return extends_torch and not variant.has_siblings
        needs_others = bool(causes & {"extension-missing-or-unloadable", "package-dependency-missing"})
        is_plug_in = needs_others or (variant.has_siblings and not variant.part.links_torch)
        return bool(variant.part.kernels) and no_kernel_runs and not is_plug_in

    return list(filter(is_decisive, failing))


def is_expected_to_fail(variant: Variant) -> bool:
    """Whether its only fault is that it was made for another GPU on purpose."""
    return all(fault.sms for fault in variant.faults) and is_for_certain_gpus(variant.part)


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
    named = re.fullmatch(r"(\d\d)(\d)", context.env.get(row.cuda_variable or "", ""))
    if named:
        wanted, by = (int(named[1]), int(named[2])), f"{row.cuda_variable}={named[0]}"
    if wanted in offered:
        return (offered[wanted],)
    fitting = sorted(cuda for cuda in offered if cuda[0] == wanted[0])
    if fitting and not named and is_in(package.version, row.nearest_cuda_in):
        return (offered[max((cuda for cuda in fitting if cuda < wanted), default=fitting[0])],)
    has = ", ".join("{}.{}".format(*cuda) for cuda in sorted(offered))
    return Fault("package-has-no-binary-for-cuda-version", f"has no library for {by}, only for {has}", cuda=wanted[0])
