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
    doubt: Fault | None = None
    """A fault of only some of its kernels."""


def choices(context: Context, package: Distribution, parts: Sequence[Part]) -> list[Choice]:
    families: dict[str, list[Part]] = {}
    for part in parts:
        families.setdefault(part.path if part.essential else re.sub(r"\d+", "#", part.path), []).append(part)
    return [
        min((_choice(context, package, part, has_variants=len(family) > 1) for part in family), key=_badness)
        for family in families.values()
    ]


def _choice(context: Context, package: Distribution, part: Part, *, has_variants: bool) -> Choice:
    faults, of_gpu = tuple(load_faults(context, package, part)), gpu_fault(context, part)
    if of_gpu and not of_gpu.in_part:
        return Choice(part, (*faults, of_gpu), has_variants)
    return Choice(part, faults, has_variants, of_gpu)


def _badness(choice: Choice) -> tuple[int, int]:
    return sum(not fault.by_script for fault in choice.faults), len(choice.faults)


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
        if choice.part.essential or (nothing_loads and not choice.has_variants):
            return True
        if causes.intersection(_OF_TORCH):
            # One build made all of a package's extensions, so one that does not fit speaks for them all.
            return extends_torch and not choice.has_variants
        needs_others = bool(causes & {"extension-missing-or-unloadable", "package-dependency-missing"})
        is_plug_in = needs_others or (choice.has_variants and not choice.part.links_torch)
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
