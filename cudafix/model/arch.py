"""GPU architectures: their spellings, and which code runs on which GPU."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

from cudafix.model.versions import release

_SPELLING = re.compile(r"(?:sm|compute|cc)?[ _-]?(\d{1,2})[._]?(\d)([af]?)")
# Jetson GPUs share a major with desktop parts, but not their machine code.
TEGRA = frozenset({53, 62, 72, 87, 101})
ORIN, ORIN_UNIFIED = 87, "13.2"
"""From this CUDA release on, Orin runs the cubins of the other Ampere GPUs."""


@dataclass(frozen=True, order=True)
class Arch:
    """Code for one architecture: a cubin, PTX, or both. `sm` is 86 for capability 8.6."""

    sm: int
    suffix: str = ""
    cubin: bool = True
    ptx: bool = False

    @staticmethod
    @cache
    def parse(text: str) -> Arch:
        """Read `8.6`, `86`, `sm_86`, `9.0a`, `compute_90` (PTX only) or `8.6+PTX`."""
        word = text.strip().lower()
        match = _SPELLING.fullmatch(word.removesuffix("+ptx"))
        if not match:
            raise ValueError(f"{text!r} is not a GPU architecture")
        virtual = word.startswith("compute")
        return Arch(int(match[1] + match[2]), match[3], not virtual, virtual or word.endswith("+ptx"))

    @property
    def code(self) -> str:
        """As nvcc spells it after `sm_`."""
        return f"{self.sm}{self.suffix}"

    @property
    def dotted(self) -> str:
        return f"{self.sm // 10}.{self.sm % 10}{self.suffix}"

    @property
    def torch(self) -> str:
        """As TORCH_CUDA_ARCH_LIST spells it."""
        return self.dotted + ("+PTX" if self.ptx else "")

    @property
    def cmake(self) -> str:
        """As CUDAARCHS spells it."""
        return self.code + ("-real" if not self.ptx else "" if self.cubin else "-virtual")

    @property
    def nvcc_flags(self) -> tuple[str, ...]:
        kinds = (kind for kind, is_built in (("sm", self.cubin), ("compute", self.ptx)) if is_built)
        return tuple(f"-gencode=arch=compute_{self.code},code={kind}_{self.code}" for kind in kinds)

    def with_ptx(self, ptx: bool) -> Arch:
        return replace(self, ptx=ptx)

    def cubin_runs_on(self, sm: int, cuda: str | None = None) -> bool:
        """Whether the GPU runs this cubin. `cuda` is the release that built it, where that is known."""
        if sm == ORIN and cuda and release(cuda) >= release(ORIN_UNIFIED):
            return self.cubin and self._same_family(sm)
        if self.suffix == "a" or sm in TEGRA or self.sm in TEGRA:
            return self.cubin and sm == self.sm
        return self.cubin and self._same_family(sm)

    def ptx_runs_on(self, sm: int) -> bool:
        """Whether the GPU could JIT this PTX, given a driver that reads its version."""
        if self.suffix == "a":
            return self.ptx and sm == self.sm
        return self.ptx and (self._same_family(sm) if self.suffix == "f" else sm >= self.sm)

    def _same_family(self, sm: int) -> bool:
        return sm // 10 == self.sm // 10 and sm >= self.sm


ArchText = Annotated[str, Arch.parse]
