"""What keeps one library of a package from loading, or its GPU code from running."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudafix.data.libraries import is_cuda_library
from cudafix.data.packages import known, package_fact
from cudafix.model.binary import Binary, Linking, units_of
from cudafix.model.packages import TORCH, TORCH_LIBRARY, Distribution, Fault, Part
from cudafix.model.versions import major, release, short, version
from cudafix.resolve.binaries import LARGE_LIBRARY, judge
from cudafix.resolve.context import Context
from cudafix.resolve.packages.libraries import links_for, newer_libstdcxx, unreached
from cudafix.resolve.rules import libstdcxx


def load_faults(context: Context, package: Distribution, part: Part) -> Iterator[Fault]:
    """Yields why the loader would refuse the part."""
    if part.unreadable:
        yield Fault("extension-missing-or-unloadable", f"cannot be loaded: {part.unreadable}", part.path)
        return
    missing = unreached(context, part)
    foreign = tuple(name for name in missing if not (is_cuda_library(name) or TORCH_LIBRARY.fullmatch(name)))
    if foreign:
        # It may be a plug-in for another vendor's GPU, of which nothing else can be said.
        yield Fault(
            "extension-missing-or-unloadable", f"needs {_listed(foreign)}, which no folder has", part.path, foreign
        )
        return
    yield from _against_python(context, part)
    yield from _against_torch(context, package, part, [name for name in missing if TORCH_LIBRARY.fullmatch(name)])
    yield from _against_cuda(context, package, part, [name for name in missing if is_cuda_library(name)])
    yield from _against_system(context, part)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _against_python(context: Context, part: Part) -> Iterator[Fault]:
    tag = re.search(r"\.cpython-(\d)(\d+)", part.name)
    if tag and context.python and release(context.python.version) != (int(tag[1]), int(tag[2])):
        message = f"was built for Python {tag[1]}.{tag[2]}, and this is {short(context.python.version)}"
        yield Fault("extension-missing-or-unloadable", message, part.path)


def _against_torch(context: Context, package: Distribution, part: Part, missing: list[str]) -> Iterator[Fault]:
    torch = context.torch
    if missing and package.name == TORCH:
        yield Fault("package-files-damaged", f"has lost {missing[0]}", part.path, tuple(missing))
    elif missing and torch is None:
        yield Fault("package-dependency-missing", "needs torch, which is not installed", part.path, others=(TORCH,))
    elif torch and (missing or TORCH in part.lacks):
        lacked = missing[0] if missing else f"the symbol {part.lacks[TORCH][0]}"
        message = f"was built for another torch or C++ ABI: it needs {lacked}, which torch {torch.version} lacks"
        yield Fault("extension-torch-abi-mismatch", message, part.path, tuple(missing), cuda=part.cuda)


def _against_cuda(context: Context, package: Distribution, part: Part, missing: list[str]) -> Iterator[Fault]:
    row, names = known(package.name), tuple(missing)
    torchs = major(context.torch.cuda) if context.torch and context.torch.cuda else None
    is_of_another = part.links_torch and None not in (torchs, part.cuda) and torchs != part.cuda
    if is_of_another and (missing or row.same_cuda):
        message = f"was built for CUDA {part.cuda}, and torch for CUDA {torchs}"
        yield Fault("mixed-cuda-major-wheels", message, part.path, names, cuda=part.cuda)
    elif missing:
        links = links_for(context, missing, part.cuda, row.also_uses)
        where = "installed, but out of the loader's reach" if links else "not installed"
        if not links:
            names = tuple(name for name in missing if not links_for(context, [name], part.cuda, ())) or names
        message = f"needs {_listed(names)}, which {'is' if len(names) == 1 else 'are'} {where}"
        yield Fault("cuda-library-not-found", message, part.path, names, cuda=part.cuda, links=links)
    for library, symbols in part.lacks.items():
        if library != TORCH:
            message = f"needs the symbol {symbols[0]}, which the installed {library} lacks"
            yield Fault("cuda-library-too-old", message, part.path, (library,), cuda=part.cuda)


def _against_system(context: Context, part: Part) -> Iterator[Fault]:
    glibc = context.target.glibc
    if glibc and part.glibc and version(part.glibc) > version(glibc):
        yield Fault("glibc-too-old", f"needs glibc {part.glibc}, and the target has {glibc}", part.path)
    refusing = package_fact("first_glibc_to_refuse_executable_stack")
    if glibc and part.executable_stack and version(glibc) >= version(refusing):
        yield Fault("executable-stack-refused", f"asks for an executable stack, which glibc {glibc} refuses", part.path)
    loaded = libstdcxx.loaded_by_python(context)
    if part.glibcxx and loaded and part.glibcxx > (provided := libstdcxx.glibcxx(loaded) or part.glibcxx):
        newer = newer_libstdcxx(context, part.glibcxx)
        message = f"needs GLIBCXX_3.4.{part.glibcxx}, and {loaded.path} ends at 3.4.{provided}"
        links = {libstdcxx.NAME: newer.path} if newer else {}
        yield Fault("libstdcxx-too-old", message, part.path, (libstdcxx.NAME,), links=links)


def gpu_fault(context: Context, part: Part) -> Fault | None:
    """Returns why the target cannot run the part's kernels, as `inspect` would say it."""
    if not (part.kernels and context.target.sms):
        return None
    runtime = (f"libcudart.so.{part.cuda}",) if part.cuda else ()
    binary = Binary(part.path, units_of(part.kernels), Linking(runtime))
    outcomes = zip(context.target.sms, judge(binary, context.target, context.tables).outcomes, strict=False)
    failing = {sm: outcome for sm, outcome in outcomes if outcome.verdict == "fails"}
    is_large = sum(binary.units.values()) >= LARGE_LIBRARY
    for outcome in sorted(failing.values(), key=lambda outcome: outcome.in_part):
        reason = outcome.reason[0].lower() + outcome.reason[1:].removesuffix(".")
        if in_part := is_large and outcome.in_part:
            message = f"has some kernels in {part.name} that cannot run: {reason}"
        else:
            built_for = " ".join(dict.fromkeys(code.name for kind in ("cubin", "ptx") for code in binary.counts(kind)))
            message = f"cannot run on {outcome.gpu}: {reason} ({part.name} has {built_for})"
        return Fault(outcome.cause or "", message, part.path, cuda=part.cuda, sms=tuple(failing), in_part=in_part)
    return None


def is_for_certain_gpus(part: Part) -> bool:
    """Whether all its code has a suffix such as `90a`: it is for one GPU by design, and loaded only there."""
    units = units_of(part.kernels)
    return bool(units) and all(code.suffix for unit in units for code in unit)
