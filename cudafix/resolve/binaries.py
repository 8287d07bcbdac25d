"""Whether a binary's GPU code runs on the target, picked as the driver picks it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from cudafix.data import fact
from cudafix.data.libraries import is_cuda_library
from cudafix.data.tables import Tables
from cudafix.model.arch import ORIN, ORIN_UNIFIED, Arch
from cudafix.model.binary import Binary, Code, GpuVerdict, Judged, Problem, Unit
from cudafix.model.fix import SOURCE_THE_SCRIPT, Action, Fix
from cudafix.model.plan import Target
from cudafix.model.versions import major, release

INSUFFICIENT_DRIVER, INVALID_IMAGE, NO_KERNEL_IMAGE, UNSUPPORTED_PTX = 35, 200, 209, 222
# From this size on, a few units without the GPU are more likely meant for other GPUs than forgotten.
LARGE_LIBRARY = 10
_RUNTIME = re.compile(r"libcudart\.so\.([0-9]{1,2})(?:\.[0-9])?|cudart64_(1[0-9])[0-9]?\.dll")


def judge(binary: Binary, target: Target, tables: Tables) -> Judged:
    """What each of the target's GPUs does with the binary, and what would keep it from loading."""
    return Judged(binary, tuple(_outcomes(binary, target, tables)), tuple(_problems(binary, target)))


def _outcomes(binary: Binary, target: Target, tables: Tables) -> list[GpuVerdict]:
    units = {unit: count for unit, count in binary.kernel_units.items() if any(one.kind != "lto" for one in unit)}
    if binary.unreadable:
        return [GpuVerdict(None, "unknown", f"It {binary.unreadable}.")]
    if not units:
        lto = "It holds only LTO IR, which gets its architecture when it is linked."
        return [GpuVerdict(None, "unknown", lto if binary.kernel_units else "It holds no GPU kernels.")]
    if not target.sms:
        return [GpuVerdict(None, "unknown", "The GPU is unknown; name it with --gpu or --host.")]
    outcomes = [_outcome(binary, units, sm, target, tables) for sm in target.sms]
    rebuild = _rebuild(binary, target)
    return [
        one if one.fix or one.verdict in ("runs", "unknown") else replace(one, fix=rebuild.text, action=rebuild.action)
        for one in outcomes
    ]


def _outcome(binary: Binary, units: Mapping[Unit, int], sm: int, target: Target, tables: Tables) -> GpuVerdict:
    """What one kind of GPU does with these units."""
    gpu, total = f"sm_{sm}", sum(units.values())
    used: Counter[Code] = Counter()
    lacking = 0
    for unit, count in units.items():
        if code := _picked(unit, sm, _built_with(unit, target, tables) if sm == ORIN else None):
            used[code] += count
        # Code with a suffix is for one GPU by design, and the program chooses when to launch it.
        elif not all(code.suffix for code in unit):
            lacking += count
    cause = "torch-build-lacks-gpu-arch" if _is_torchs(binary) else "extension-built-for-other-arch"
    if not used:
        return GpuVerdict(gpu, "fails", f"It has no cubin or PTX that {gpu} can run.", NO_KERNEL_IMAGE, cause)
    if refusal := _driver_refusal(binary, used, gpu, target, tables):
        has_cubins = refusal.error == UNSUPPORTED_PTX and any(code.kind == "cubin" for code in used)
        return replace(refusal, in_part=has_cubins)
    # NVIDIA's libraries hold units for each GPU and choose among them.
    if lacking and not is_cuda_library(_library_name(binary)):
        reason = f"{lacking} of its {total} units {'has' if lacking == 1 else 'have'} no code for {gpu}"
        if total >= LARGE_LIBRARY and 2 * lacking < total:
            return GpuVerdict(gpu, "unknown", f"{reason}. The rest runs; those fail with 209 if the program uses them.")
        reason += ", so their kernels cannot be launched."
        return GpuVerdict(gpu, "fails", reason, NO_KERNEL_IMAGE, cause, in_part=True)
    if ptx := _newest_ptx(used):
        reason = f"The driver compiles its {ptx.name} PTX for {gpu} at the first start, which is slow."
        unsure = "" if target.cuda else f" The driver is unknown, and must read {_ptx_label(ptx, tables)}."
        return GpuVerdict(gpu, "jit", reason + unsure)
    others = " Its other units are for other GPUs." if used.total() < total else ""
    return GpuVerdict(gpu, "runs", f"{gpu} runs its {used.most_common(1)[0][0].name} cubins.{others}")


def _built_with(unit: Unit, target: Target, tables: Tables) -> str | None:
    """The release that built a unit. CUDA 13 code that does not tell its minor is taken to be of the driver's."""
    told = (code.release or (_writer(code, tables) if code.kind == "ptx" else None) for code in unit)
    is_cuda_13 = any(code.cuda_major == major(ORIN_UNIFIED) for code in unit)
    return next(filter(None, told), None) or ((target.cuda or ORIN_UNIFIED) if is_cuda_13 else None)


def _picked(unit: Unit, sm: int, cuda: str | None) -> Code | None:
    """The nearest cubin, else the nearest PTX."""
    fitting = [code for code in unit if code.arch.cubin_runs_on(sm, cuda) or code.arch.ptx_runs_on(sm)]
    return max(fitting, key=lambda code: (code.kind == "cubin", code.arch), default=None)


def _newest_ptx(codes: Iterable[Code]) -> Code | None:
    return max((code for code in codes if code.kind == "ptx"), key=lambda code: code.ptx_version, default=None)


def _driver_refusal(
    binary: Binary, used: Iterable[Code], gpu: str, target: Target, tables: Tables
) -> GpuVerdict | None:
    """Why the driver would refuse the code that the GPU picks; None if it would not."""
    ptx, limit, made_with = _newest_ptx(used), _ptx_limit(target, tables), _cuda_major(binary, tables)
    unread = None
    if ptx and limit and ptx.ptx_version > limit:
        unread = f"{gpu} needs its {_ptx_label(ptx, tables)}, and this driver reads up to {limit[0]}.{limit[1]}"
    if made_with and target.cuda and made_with > major(target.cuda):
        reason = f"It was built with CUDA {made_with}, and this driver supports up to {target.cuda}."
        driver = tables.lowest_driver(str(made_with))
        upgrade = f", or move to driver {driver} or newer" if driver else ""
        fix = f"Rebuild it with CUDA {major(target.cuda)}{upgrade}."
        also = f" Also, {unread} (error {UNSUPPORTED_PTX})." if unread else ""
        return GpuVerdict(gpu, "fails", reason + also, INSUFFICIENT_DRIVER, "driver-too-old", fix, Action("user"))
    unpacks_from = fact("first_with_compress_mode")["driver_cuda"]
    if target.cuda and release(target.cuda) < release(unpacks_from) and any(code.zstd for code in used):
        reason = f"Its code is packed with zstd, which only drivers for CUDA {unpacks_from} and later unpack."
        fix = "Rebuild it with nvcc --compress-mode=default, or move to driver 550 or newer."
        return GpuVerdict(gpu, "fails", reason, INVALID_IMAGE, "gpu-code-compression-too-new", fix, Action("user"))
    return GpuVerdict(gpu, "fails", f"{unread}.", UNSUPPORTED_PTX, "ptx-too-new-for-driver") if unread else None


def _cuda_major(binary: Binary, tables: Tables) -> int | None:
    """The CUDA major that built a binary: by its runtime if that is shared, else by its newest code."""
    runtimes = map(_RUNTIME.fullmatch, binary.linking.needed)
    if runtime := next(filter(None, runtimes), None):
        return int(runtime[1] or runtime[2])
    codes = [code for unit in binary.units for code in unit]
    writers = [_writer(code, tables) for code in codes if code.kind == "ptx"]
    return max(filter(None, [*(code.cuda_major for code in codes), *map(major, filter(None, writers))]), default=None)


def _ptx_limit(target: Target, tables: Tables) -> tuple[int, int] | None:
    """The newest PTX version that the target's driver reads."""
    if target.cuda and tables.is_newer_than_data(target.cuda):
        # Since 13.0, a release's PTX has had its own minor and a major that is lower by four.
        return major(target.cuda) - 4, release(target.cuda)[1]
    row = tables.release_of(target.cuda) if target.cuda else None
    return release(row.ptx) if row else None


def _writer(ptx: Code, tables: Tables) -> str | None:
    """The first CUDA release that writes PTX of this version."""
    return next((row.cuda for row in tables.releases if row.ptx == ptx.version), None)


def _ptx_label(ptx: Code, tables: Tables) -> str:
    return f"PTX {ptx.version}" + (f" (CUDA {writer})" if (writer := _writer(ptx, tables)) else "")


def _library_name(binary: Binary) -> str:
    """A binary's file name, with the `lib` that a DLL goes without."""
    name = os.path.basename(binary.path)
    return f"lib{name}" if binary.is_windows else name


def _is_torchs(binary: Binary) -> bool:
    return _library_name(binary).startswith("libtorch_")


def _rebuild(binary: Binary, target: Target) -> Fix:
    """The fix for a binary that lacks code for the target."""
    archs = [Arch(sm) for sm in target.sms]
    names = ", ".join(f"sm_{arch.code}" for arch in archs)
    if os.path.basename(binary.path) == "libtorch_cuda_linalg.so":
        text = f"Only some of torch.linalg uses these kernels. If you meet error 209 there, build torch for {names}."
        return Fix.by_user(text)
    if _is_torchs(binary) or is_cuda_library(_library_name(binary)):
        return Fix.by_user(f"Install a build that covers {names}; no variable changes a built wheel.")
    flags, listed = " ".join(arch.nvcc_flags[0] for arch in archs), ";".join(arch.torch for arch in archs)
    if binary.is_windows:
        return Fix.by_user(
            f"Install a build for {names}, or rebuild it with TORCH_CUDA_ARCH_LIST={listed} or nvcc {flags}"
        )
    gpus = ",".join(arch.dotted for arch in archs)
    script = SOURCE_THE_SCRIPT.text if target.local else f'source "$(cudafix emit --gpu {gpus})"'
    text = f'Rebuild it for {names}: after {script}, with TORCH_CUDA_ARCH_LIST="{listed}", or with nvcc {flags}'
    return Fix.by_user(text)


def _problems(binary: Binary, target: Target) -> Iterator[Problem]:
    """The libraries that would keep the binary from loading."""
    glibc = binary.linking.glibc
    if glibc and target.glibc and release(glibc) > release(target.glibc):
        message = f"It needs glibc {glibc}, and the target has {target.glibc}."
        fix = "Install a build for this glibc, or rebuild it on the target."
        yield _problem("glibc-too-old", "libc.so.6", message, fix)
    for need in binary.needs:
        if need.found is None:
            script = SOURCE_THE_SCRIPT.text
            fix = f"Install it, and put its folder on LD_LIBRARY_PATH; {script} does so for its own toolkit."
            cause = "libstdcxx-too-old" if need.name.startswith("libstdc++") else "cuda-library-not-found"
            message = f"It needs {need.name}, which the loader would not find."
            yield _problem(cause, need.name, message, fix)
        elif need.lacks and need.outranks:
            message = f"It needs {need.lacks[0]}, which {need.found} lacks. That loads in place of {need.outranks}."
            fix = f"Start it with {os.path.dirname(need.outranks)} first on LD_LIBRARY_PATH."
            yield _problem("cuda-library-too-old", need.name, message, fix)
        elif need.lacks:
            message = f"It needs {', '.join(need.lacks)}, which {need.found} does not have."
            fix = "Rebuild it with an older g++, or put its compiler's libstdc++ first on LD_LIBRARY_PATH."
            yield _problem("libstdcxx-too-old", need.name, message, fix)


def _problem(cause: str, library: str, message: str, fix: str) -> Problem:
    return Problem(cause, "error", message, fix, Action("user"), library=library)
