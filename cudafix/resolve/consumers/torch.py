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
from cudafix.resolve.rules.python_parts import not_installed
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
            yield not_installed(context, self.name).with_fix(torch_replacement(context))
        elif torch.cuda is None:
            headline = f"torch {torch.version} was built {'for ROCm' if torch.rocm else 'without CUDA'}"
            yield Block.of("cpu-only-torch", headline, torch_replacement(context))
        elif shortfall := driver_shortfall(context, torch.cuda):
            proof = (f"torch {torch.version} was built with CUDA {short(torch.cuda)}, which {shortfall}.",)
            yield Block.of("driver-too-old", "the driver is too old for this torch", torch_replacement(context), proof)
        elif uncovered := uncovered_sms(context, torch, torch.cuda):
            headline = f"torch {torch.version} has no kernels for {sm_names(uncovered)}"
            proof = (f"It was built for {' '.join(torch.archs)}; TORCH_CUDA_ARCH_LIST cannot change that.",)
            fix = torch_replacement(context)
            if covered := [Arch(sm).dotted for sm in context.target.sms if sm not in uncovered]:
                text = f"leave that GPU out, with --gpu {','.join(covered)} or CUDA_VISIBLE_DEVICES"
                fewer = Action("flag", ("cudafix", "emit", "--gpu", ",".join(covered)), drops=("--gpu",))
                fix = Fix(text, fewer).or_else(". To use it too: ", fix)
            yield Block.of("torch-build-lacks-gpu-arch", headline, fix, proof)

    def diagnose(self, context: Context) -> Iterator[Finding]:
        torch = context.torch
        if torch and torch.cuda and not torch.archs:
            message = f"Which GPUs torch {torch.version} was built for could not be read from its files."
            yield Finding.of("torch-archs-unknown", "note", message, VERIFY.worded("Confirm with ", "."))
