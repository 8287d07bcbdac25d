"""The verdict on each installed package, from what its files say and what the target is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from cudafix.data.packages import known
from cudafix.model.packages import TORCH, Distribution, Fault, PackageVerdict
from cudafix.model.versions import major, matches, short
from cudafix.resolve.context import Context
from cudafix.resolve.packages.variants import Variant, best_variants, decisive, is_expected_to_fail, parts_in_use


def package_verdicts(context: Context) -> tuple[PackageVerdict, ...]:
    """Returns a verdict on each package that was read and is not ignored."""
    return tuple(verdict_on(context, package) for package in not_ignored(context))


def not_ignored(context: Context) -> list[Distribution]:
    ignored = context.request.settings.ignored_packages
    return [package for package in context.distributions if package.name not in ignored]


def verdict_on(context: Context, package: Distribution) -> PackageVerdict:
    if package.name not in context.verdicts:
        context.verdicts[package.name] = _judge(context, package)
    return context.verdicts[package.name]


def _judge(context: Context, package: Distribution) -> PackageVerdict:
    in_use = parts_in_use(context, package)
    found = [] if isinstance(in_use, Fault) else best_variants(context, package, in_use)
    broken = decisive(package, found)
    if known(package.name).runs_on_cpu and not context.target.gpus:
        broken = [variant for variant in broken if not _lacks_only_cuda(variant)]
    masked = [variant for variant in broken if _works_after_torch(variant)]
    of_parts = [fault for variant in broken if variant not in masked for fault in variant.faults]
    if isinstance(in_use, Fault):
        of_parts.append(in_use)
    unless_after_torch = tuple(fault for variant in masked for fault in variant.faults)
    doubts = (f"{fault.message} unless torch is imported first" for fault in unless_after_torch)
    faults = [*_damage(context, package), *of_parts, *_wrong_build(context, package), *_missing_imports(package)]
    faults = [*_shadowing(context, package, faults), *faults]
    once = {(fault.cause, fault.libraries, fault.others): fault for fault in reversed(faults)}
    return PackageVerdict(
        package.name,
        package.version,
        tuple(fault for fault in faults if once[fault.cause, fault.libraries, fault.others] is fault),
        next(chain(doubts, _doubts(context, package, found)), None),
        package.modules,
        tuple(variant.part for variant in found if variant in broken or not variant.faults),
        unless_after_torch,
    )


def _works_after_torch(variant: Variant) -> bool:
    is_only_out_of_reach = all(fault.cause == "cuda-library-not-found" and fault.by_script for fault in variant.faults)
    return variant.part.loads_after_torch and is_only_out_of_reach


def _lacks_only_cuda(variant: Variant) -> bool:
    return all(fault.cause == "cuda-library-not-found" and not fault.by_script for fault in variant.faults)


def _damage(context: Context, package: Distribution) -> Iterator[Fault]:
    """Yields the faults of files that are gone or overwritten."""
    for other, files in package.overwritten.items():
        winner, first = context.package_named(other), files[0].removeprefix(f"{package.site}/")
        if winner and set(winner.modules) & set(package.modules):
            message = f"and {winner.label} are two builds of one package, installed over each other"
            yield Fault("conflicting-package-variants", message, files=files, others=(other,))
        else:
            message = f"was overwritten by {winner.label if winner else other}, which has its own {first}"
            yield Fault("package-files-damaged", message, files=files, others=(other,))
    if package.gone:
        more = f" and {package.gone_count - 1} more of its files" if package.gone_count > 1 else ""
        message = f"has lost {package.gone[0].removeprefix(f'{package.site}/')}{more}"
        yield Fault("package-files-damaged", message, files=package.gone)


def _missing_imports(package: Distribution) -> Iterator[Fault]:
    if missing := package.missing_imports:
        message = f"imports {' and '.join(missing)}, which {'is' if len(missing) == 1 else 'are'} not installed"
        yield Fault("package-dependency-missing", message, others=missing)


def _wrong_build(context: Context, package: Distribution) -> Iterator[Fault]:
    """Yields the faults of a build that was made for the CPU, or for another CUDA than torch's."""
    torch = context.torch
    cuda = torch.cuda if torch else None
    if package.name == TORCH and torch and not cuda:
        yield Fault("cpu-only-torch", f"was built {'for ROCm' if torch.rocm else 'without CUDA'}")
    # Beside a torch for the CPU, or with no GPU, such a build is the right one.
    if package.without_cuda and (cuda if package.links_torch else context.target.gpus):
        yield Fault("extension-built-without-cuda", "was built without CUDA, and has no GPU code")
    own = package.cuda_release
    if own and cuda and not matches(cuda, own):
        message = f"was built for CUDA {own}, and refuses a torch for CUDA {short(cuda)}"
        yield Fault("mixed-cuda-major-wheels", message, cuda=major(own))


def _shadowing(context: Context, package: Distribution, faults: Sequence[Fault]) -> Iterator[Fault]:
    """Yields the copy that is imported in place of another, where that is what breaks this package."""
    if package.hidden_by:
        message = f"is shadowed: Python imports {package.hidden_by} in its place"
        yield Fault("package-shadowed", message, files=(package.hidden_by,))
    lasting = [fault for fault in faults if not fault.by_script]
    torch = context.package_named(TORCH)
    if lasting and package.hides:
        message = f"in {package.site} shadows the environment's own {package.hides}, and {lasting[0].message}"
        yield Fault("package-shadowed", message, files=(package.site,), others=(package.name,))
    elif torch and torch.hides and any(fault.cause == "extension-torch-abi-mismatch" for fault in lasting):
        message = f"does not fit {torch.label} in {torch.site}, which shadows the environment's own {torch.hides}"
        yield Fault("package-shadowed", message, files=(torch.site,), others=(TORCH,))


def _doubts(context: Context, package: Distribution, found: Sequence[Variant]) -> Iterator[str]:
    """Yields each reason why the files cannot show that the package works."""
    needs_torch = package.name != TORCH and (package.links_torch or package.uses_torch)
    torch = context.package_named(TORCH) if needs_torch else None
    if torch and verdict_on(context, torch).import_faults:
        yield "needs torch, which cannot be imported"
    for requirement, installed in package.unmet.items():
        yield f"asks for {requirement}, and has {installed}"
    for variant in found:
        if variant.faults and not is_expected_to_fail(variant):
            yield f"has a part that may be optional, {variant.part.name}, which {variant.faults[0].message}"
        if variant.part.has_unread_kernels:
            yield f"has GPU code in {variant.part.name} that cannot be read"
        if variant.doubt:
            yield variant.doubt.message
    is_all_gpu_code = found and all(variant.part.needs_driver for variant in found) and not known(package.name).names
    if is_all_gpu_code and not context.host.driver.working_library:
        yield "may need the driver to be imported, and this machine has none"
    if any(variant.part.kernels for variant in found) and not context.target.sms:
        yield "has GPU code, and the GPU is unknown"
