"""The GPU code in a binary, and whether it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import field
from functools import cache
from typing import Any, Literal

from cudafix.model.arch import Arch
from cudafix.model.errors import EXIT_FAILED, EXIT_OK
from cudafix.model.finding import Finding
from cudafix.model.fix import Action
from cudafix.model.json_records import SCHEMA, UNLISTED, to_json
from cudafix.model.plan import Target
from cudafix.model.record import record

Verdict = Literal["runs", "jit", "unknown", "fails"]
VERDICTS: tuple[Verdict, ...] = ("runs", "jit", "unknown", "fails")
"""From best to worst."""


@record
class Code:
    """One cubin, PTX text or piece of LTO IR."""

    kind: Literal["cubin", "ptx", "lto"]
    sm: int
    suffix: str = ""
    ptx_version: tuple[int, int] = (0, 0)
    cuda_major: int | None = None
    """Of the toolkit that made a cubin, where it says so."""
    empty: bool = False
    """It holds no function, like the cubin that nvcc adds when it links."""
    zstd: bool = False
    """It is packed as --compress-mode packs, which old drivers cannot undo."""
    release: str | None = None
    """Of the toolkit that made a cubin, where its note is within reach."""

    @property
    def arch(self) -> Arch:
        return Arch(self.sm, self.suffix, self.kind == "cubin", self.kind == "ptx")

    @property
    def name(self) -> str:
        return {"cubin": "sm_", "ptx": "compute_", "lto": "lto_"}[self.kind] + self.arch.code

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.ptx_version)


Unit = tuple[Code, ...]
"""The same kernels, from one source file, for several architectures. The driver picks one."""


@record
class Linking:
    """What the dynamic loader is asked for."""

    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    libstdcxx_versions: tuple[str, ...] = ()
    glibc: str | None = None
    """The newest release whose symbols it needs."""
    executable_stack: bool = False
    soname: str | None = None


@record
class LinkedLibrary:
    """A CUDA library or libstdc++ that a binary links, and what the loader would make of it."""

    name: str
    found: str | None
    lacks: tuple[str, ...] = ()
    """Symbols, or libstdc++'s symbol versions, that the one found does not have."""
    outranks: str | None = None
    """The copy in the binary's RUNPATH, if the one found comes first by LD_LIBRARY_PATH."""


@record
class Binary:
    path: str
    units: dict[Unit, int] = field(default_factory=dict)
    """Each combination of architectures, with how many units have it."""
    linking: Linking = Linking()
    needs: tuple[LinkedLibrary, ...] = ()
    unreadable: str | None = None
    is_windows: bool = False

    @property
    def kernel_units(self) -> dict[Unit, int]:
        """The units that have something to launch. A cubin says so more surely than the PTX beside it."""
        return {
            unit: count
            for unit, count in self.units.items()
            if not all(code.empty for code in [code for code in unit if code.kind == "cubin"] or unit)
        }

    def counts(self, kind: str) -> dict[Code, int]:
        """How many of each architecture there are among the units with kernels, lowest first."""
        found: Counter[Code] = Counter()
        for unit, count in self.kernel_units.items():
            for code in (code for code in unit if code.kind == kind):
                found[Code(code.kind, code.sm, code.suffix, code.ptx_version)] += count
        return dict(sorted(found.items(), key=lambda item: (item[0].arch, item[0].ptx_version)))

    @property
    def empty_cubins(self) -> list[str]:
        """The architectures that are there in name only."""
        every = {code.name for unit in self.units for code in unit if code.kind == "cubin"}
        return sorted(every - {code.name for code in self.counts("cubin")})


def kernels_text(binary: Binary) -> list[str]:
    """Returns a binary's launchable units in the form that a Part keeps them in."""

    def spelled(code: Code) -> str:
        detail = code.version if code.kind == "ptx" else code.cuda_major
        return f"{code.name}/{detail}" if detail else code.name

    counts: Counter[str] = Counter()
    for unit, count in binary.kernel_units.items():
        counts[" ".join(spelled(code) for code in unit if code.kind != "lto")] += count
    return [f"{count} {codes}" for codes, count in counts.items() if codes]


def units_of(kernels: Iterable[str]) -> dict[Unit, int]:
    """Returns the units that `kernels_text` wrote."""
    return {tuple(map(_code_of, codes)): int(count) for count, *codes in map(str.split, kernels)}


@cache
def _code_of(text: str) -> Code:
    name, _, detail = text.partition("/")
    arch = Arch.parse(name)
    if arch.ptx:
        major, minor = detail.split(".")
        return Code("ptx", arch.sm, arch.suffix, (int(major), int(minor)))
    return Code("cubin", arch.sm, arch.suffix, cuda_major=int(detail) if detail else None)


@record
class GpuVerdict:
    """What one kind of GPU does with a binary."""

    gpu: str | None
    verdict: Verdict
    reason: str
    error: int | None = None
    cause: str | None = None
    fix: str | None = None
    action: Action | None = None
    in_part: bool = field(default=False, metadata=UNLISTED)
    """Some of its units do run."""


@record
class Problem(Finding):
    """A finding about a library that keeps a binary from loading."""

    library: str = ""

    @property
    def cause(self) -> str:
        return self.id


@record
class Judged:
    binary: Binary
    outcomes: tuple[GpuVerdict, ...]
    problems: tuple[Problem, ...]

    @property
    def worst(self) -> GpuVerdict:
        return max(self.outcomes, key=lambda outcome: VERDICTS.index(outcome.verdict))

    def to_json(self) -> dict[str, Any]:
        binary = self.binary
        cubins = {code.name: count for code, count in binary.counts("cubin").items()}
        return {
            "path": binary.path,
            "cubins": list(cubins),
            "cubin_counts": cubins,
            "empty_cubins": binary.empty_cubins,
            "ptx": [{"arch": code.name, "version": code.version} for code in binary.counts("ptx")],
            "lto": [code.name for code in binary.counts("lto")],
            "units": sum(binary.kernel_units.values()),
            **{name: getattr(self.worst, name) for name in ("verdict", "reason", "error", "cause", "fix")},
            "gpus": to_json(self.outcomes),
            "needs": to_json(binary.needs),
            "action": to_json(self.worst.action),
            "problems": [to_json(problem) | {"cause": problem.cause} for problem in self.problems],
        }


@record
class Inspection:
    target: Target
    files: tuple[Judged, ...]

    @property
    def exit_status(self) -> int:
        return EXIT_FAILED if any(file.problems or file.worst.verdict == "fails" for file in self.files) else EXIT_OK

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "target": to_json(self.target), "files": [file.to_json() for file in self.files]}
