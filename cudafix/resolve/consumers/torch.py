"""torch itself: its build must suit the driver and the GPUs, and no variable changes that."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.arch import Arch
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import VERIFY, Action, Fix
from cudafix.model.versions import short
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.repair.torch import torch_replacement
from cudafix.resolve.rules.archs import sm_names
from cudafix.resolve.rules.served_python import not_installed
from cudafix.resolve.rules.site_python import site_torch_first
from cudafix.resolve.rules.toolchain import driver_shortfall
from cudafix.resolve.rules.torch import uncovered_sms


class TorchConsumer(Consumer):
    name = "torch"

    def is_installed(self, context: Context) -> bool:
        return context.torch is not None

    def own_cuda(self, context: Context) -> str | None:
        return context.torch.cuda if context.torch else None

    def obstacles(self, context: Context) -> Iterator[Block]:
        torch = context.torch
        if torch is None:
            absent = not_installed(context, self.name)
            yield absent if absent.cause == "python-in-container" else absent.with_fix(_other_torch(context))
        elif torch.cuda is None:
            headline = f"torch {torch.version} was built {'for ROCm' if torch.rocm else 'without CUDA'}"
            yield Block.of("cpu-only-torch", headline, _other_torch(context))
        elif shortfall := driver_shortfall(context, torch.cuda):
            proof = (f"torch {torch.version} was built with CUDA {short(torch.cuda)}, which {shortfall}.",)
            yield Block.of("driver-too-old", "the driver is too old for this torch", _other_torch(context), proof)
        elif uncovered := uncovered_sms(context, torch, torch.cuda):
            headline = f"torch {torch.version} has no kernels for {sm_names(uncovered)}"
            proof = (f"It was built for {' '.join(torch.archs)}; TORCH_CUDA_ARCH_LIST cannot change that.",)
            fix = _other_torch(context)
            covered = [Arch(sm).dotted for sm in context.target.sms if sm not in uncovered]
            # Among several nodes, the block goes on to name those that can be served apart.
            if covered and len(context.request.nodes) < 2:
                text = f"leave that GPU out, with --gpu {','.join(covered)} or CUDA_VISIBLE_DEVICES"
                fewer = Action("flag", ("cudafix", "emit", "--gpu", ",".join(covered)), drops=("--gpu",))
                fix = Fix(text, fewer).or_else(". To use it too: ", fix)
            yield Block.of("torch-build-lacks-gpu-arch", headline, fix, proof)

    def diagnose(self, context: Context) -> Iterator[Finding]:
        torch = context.torch
        if torch and torch.cuda and not torch.archs:
            message = f"Which GPUs torch {torch.version} was built for could not be read from its files."
            yield Finding.of("torch-archs-unknown", "note", message, VERIFY.worded("Confirm with ", "."))


def _other_torch(context: Context) -> Fix:
    return site_torch_first(context, torch_replacement(context))
