"""What the search gives: the set that drew no objection, and its architectures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudafix.model.arch import Arch
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Toolkit

if TYPE_CHECKING:
    from cudafix.resolve.consumer import Consumer


@record
class ArchChoice:
    archs: tuple[Arch, ...]
    reason: str
    kept: bool = False
    """It is the user's own list."""
    jit_only: tuple[int, ...] = ()
    """The target GPUs that get no cubin."""


@record
class Selection:
    consumers: tuple[Consumer, ...] = ()
    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    arch_choice: ArchChoice | None = None

    @property
    def archs(self) -> tuple[Arch, ...]:
        return self.arch_choice.archs if self.arch_choice else ()

    def serves(self, name: str) -> bool:
        return any(consumer.name == name for consumer in self.consumers)
