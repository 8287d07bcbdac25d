"""Which GPU architectures to build for, and whether a given list would run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from cudafix.data import fact
from cudafix.model.arch import Arch
from cudafix.model.finding import Objection
from cudafix.model.plan import Target
from cudafix.model.python import Torch
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import short
from cudafix.resolve.context import Context
from cudafix.resolve.records import ArchChoice

_RULE = "gpu-architecture"


def sm_names(sms: Iterable[int]) -> str:
    return ", ".join(f"sm_{sm}" for sm in sms)


def driver_reads_ptx(context: Context, cuda: str) -> bool | None:
    """Whether the target's driver reads this release's PTX; None if the driver is unknown."""
    return context.tables.reads_ptx(context.target.cuda, cuda) if context.target.cuda else None


def parse_torch_list(text: str, torch: Torch | None) -> tuple[Arch, ...]:
    """Read TORCH_CUDA_ARCH_LIST as strictly as torch does; ValueError names the item it would refuse."""
    text = text.replace(" ", ";")
    for name, archs in (torch.named_archs if torch else {}).items():
        text = text.replace(name, archs)
    parsed = []
    for item in text.split(";"):
        try:
            arch = Arch.parse(item)
        except ValueError:
            raise ValueError(item) from None
        if arch.torch != item or not torch_accepts(torch, arch):
            raise ValueError(item)
        parsed.append(arch)
    return tuple(parsed)


def torch_accepts(torch: Torch | None, arch: Arch) -> bool:
    return not (torch and torch.accepted_archs) or arch.dotted in torch.accepted_archs


def parse_cmake_list(text: str, toolkit: Toolkit) -> tuple[Arch, ...]:
    """Read CUDAARCHS; ValueError names the item that CMake would refuse."""
    if text in ("all", "all-major"):
        plain = _plain_archs(toolkit)
        return _with_ptx_on_last([arch for arch in plain if text == "all" or arch.sm % 10 == 0 or arch == plain[0]])
    parsed = []
    for item in filter(None, text.split(";")):
        code, _, kind = item.partition("-")
        if not code.rstrip("af").isdecimal() or kind not in ("", "real", "virtual"):
            raise ValueError(item)
        arch = Arch.parse(code)
        parsed.append(Arch(arch.sm, arch.suffix, cubin=kind != "virtual", ptx=kind != "real"))
    return tuple(parsed)


def default_archs(toolkit: Toolkit) -> tuple[Arch, ...]:
    """What its nvcc builds when it is given no architecture."""
    if toolkit.wrapper_archs:
        return tuple(map(Arch.parse, toolkit.wrapper_archs))
    plain = _plain_archs(toolkit)
    return _with_ptx_on_last([arch for arch in plain if arch.sm == 52] or plain[:1])


def visible_archs(context: Context) -> list[Arch]:
    """What a build that asks the GPU would get."""
    return sorted({Arch(gpu.sm) for gpu in context.host.driver.gpus if gpu.visible and gpu.sm})


def list_objection(archs: Sequence[Arch], toolkit: Toolkit | None, context: Context) -> Objection | None:
    """Why building this list with this toolkit would not give code that runs on the target."""
    if toolkit and toolkit.gpu_codes and (unknown := [one for one in archs if one.code not in toolkit.gpu_codes]):
        reason = f"asks for sm_{unknown[0].code}, which nvcc {short(toolkit.version)} cannot build"
        return Objection(_RULE, cause_of_unknown(unknown[0].sm, toolkit.gpu_codes), reason)
    for sm in _without_cubin(archs, context.target):
        if not any(arch.ptx_runs_on(sm) for arch in archs):
            return Objection(_RULE, "arch-list-misses-gpu", f"gives no code that runs on sm_{sm}")
        if toolkit and driver_reads_ptx(context, toolkit.version) is False:
            reason = f"leaves sm_{sm} only {_unreadable(toolkit, context)}"
            return Objection("ptx-version", "ptx-too-new-for-driver", reason)
    return None


def choose_archs(context: Context, toolkit: Toolkit, accepts: Callable[[Arch], bool]) -> ArchChoice | Objection:
    """What the toolkit is to build for: the user's list if that works, else the nearest for each GPU."""
    target = context.target
    if kept := _kept_choice(context, toolkit, accepts):
        return kept
    buildable = list(filter(accepts, _plain_archs(toolkit)))
    readable = driver_reads_ptx(context, toolkit.version)
    if not target.sms:
        return _main_archs(context, buildable, bool(readable))
    chosen: dict[int, Arch] = {}
    for sm in target.sms:
        below = [arch for arch in buildable if arch.sm <= sm]
        if native := [arch for arch in below if arch.cubin_runs_on(sm)]:
            chosen.setdefault(native[-1].sm, native[-1])
        elif not below:
            return Objection(_RULE, "arch-dropped-by-toolkit", f"no longer builds for sm_{sm}")
        elif readable is False:
            reason = f"has no sm_{sm}, and would leave it {_unreadable(toolkit, context)}"
            return Objection("ptx-version", "ptx-too-new-for-driver", reason)
        else:
            chosen[below[-1].sm] = below[-1].with_ptx(True)
    archs = _with_ptx_on_last(sorted(chosen.values())) if readable else tuple(sorted(chosen.values()))
    jit_only = _without_cubin(archs, target)
    reason = f"PTX for {sm_names(jit_only)}" if jit_only else "a cubin for each GPU"
    if readable is False:
        reason += f"; no PTX, as the driver cannot read {context.tables.ptx_label(toolkit.version)}"
    return ArchChoice(archs, reason, jit_only=jit_only)


def working_cmake_list(context: Context, toolkit: Toolkit) -> tuple[Arch, ...]:
    """The present CUDAARCHS if it can be kept; else empty."""
    try:
        archs = parse_cmake_list(context.env.get("CUDAARCHS", ""), toolkit)
    except ValueError:
        return ()
    return _if_working(archs, toolkit, context)


def _kept_choice(context: Context, toolkit: Toolkit, accepts: Callable[[Arch], bool]) -> ArchChoice | None:
    """The user's own list of architectures, if it works with this toolkit."""
    name = "TORCH_CUDA_ARCH_LIST" if context.env.get("TORCH_CUDA_ARCH_LIST") else "CUDAARCHS"
    if name == "CUDAARCHS":
        archs = working_cmake_list(context, toolkit)
    else:
        try:
            archs = _if_working(parse_torch_list(context.env[name], context.torch), toolkit, context)
        except ValueError:
            return None
    if not archs or not all(arch.cubin and accepts(arch) for arch in archs):
        return None
    return ArchChoice(archs, f"{name} works as it is", True, _without_cubin(archs, context.target))


def _if_working(archs: tuple[Arch, ...], toolkit: Toolkit, context: Context) -> tuple[Arch, ...]:
    """The list, less any PTX that the driver cannot read; empty if that would not run on the target."""
    if driver_reads_ptx(context, toolkit.version) is False:
        archs = tuple(arch.with_ptx(False) for arch in archs if arch.cubin)
    return () if list_objection(archs, toolkit, context) else archs


def _main_archs(context: Context, buildable: Sequence[Arch], with_ptx: bool) -> ArchChoice:
    """The choice for an unknown GPU."""
    main = [arch for arch in buildable if arch.sm in fact("main_archs")] or list(buildable[-1:])
    in_torch = {Arch.parse(name).sm for name in context.torch.archs} if context.torch else set()
    archs = [arch for arch in main if arch.sm in in_torch] or main
    reason = "the GPU is unknown, so the main ones of the toolkit" + (" and torch" if in_torch else "")
    return ArchChoice(_with_ptx_on_last(archs) if with_ptx else tuple(archs), reason)


def _plain_archs(toolkit: Toolkit) -> list[Arch]:
    """The toolkit's architectures that have no suffix, lowest first."""
    return sorted(arch for arch in map(Arch.parse, toolkit.gpu_codes) if not arch.suffix)


def _with_ptx_on_last(archs: Sequence[Arch]) -> tuple[Arch, ...]:
    return (*archs[:-1], *(arch.with_ptx(True) for arch in archs[-1:]))


def _without_cubin(archs: Sequence[Arch], target: Target) -> tuple[int, ...]:
    return tuple(sm for sm in target.sms if not any(arch.cubin_runs_on(sm) for arch in archs))


def cause_of_unknown(sm: int, codes: Iterable[str]) -> str:
    """Why a compiler that builds for `codes` does not know this architecture: it is too old, or too new."""
    lowest = min(Arch.parse(code).sm for code in codes)
    return "arch-dropped-by-toolkit" if sm < lowest else "toolkit-too-old-for-arch"


def _unreadable(toolkit: Toolkit, context: Context) -> str:
    target, label = context.target, context.tables.ptx_label
    return f"{label(toolkit.version)}, and driver {target.driver} reads up to {label(target.cuda or '0')}"
