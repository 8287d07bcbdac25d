"""Whether the installed build of torch can run on the target."""

from __future__ import annotations

from cudafix.model.arch import Arch
from cudafix.model.python import Torch
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import driver_reads_ptx
from cudafix.resolve.rules.toolchain import driver_shortfall


def uncovered_sms(context: Context, torch: Torch, cuda: str) -> list[int]:
    """The target's GPUs for which torch has no code that they can run."""
    archs = [Arch.parse(name) for name in torch.archs]
    if not archs:
        return []
    can_jit = driver_reads_ptx(context, cuda) is not False
    return [
        sm
        for sm in context.target.sms
        if not any(arch.cubin_runs_on(sm, cuda) or (can_jit and arch.ptx_runs_on(sm)) for arch in archs)
    ]


def torch_cannot_run(context: Context) -> bool:
    """Whether only another build of torch would run on the target's driver and GPUs."""
    torch, target = context.torch, context.target
    if torch is None:
        return False
    if torch.cuda is None:
        return bool(target.gpus or target.driver)
    return bool(driver_shortfall(context, torch.cuda) or uncovered_sms(context, torch, torch.cuda))
