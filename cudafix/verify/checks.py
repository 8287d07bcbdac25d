"""The checks that each consumer gets. Each is a program in templates/nbody."""

from __future__ import annotations

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.libraries import ASKABLE, LIBRARIES, CudaLibrary
from cudafix.model.plan import Plan
from cudafix.model.record import record


@record
class CheckSpec:
    name: str
    consumer: str
    gigabytes: float
    """Peak memory with one compiler running."""
    deep_gigabytes: float | None = None
    in_served_python: bool = True
    only_deep: bool = False
    runs_through_torch: bool = False
    builds_without_gpu: bool = True
    fails_with: str | None = None
    """The check of a package that it imports, whose failure explains its own."""
    library: CudaLibrary | None = None

    @property
    def program(self) -> str:
        if self.library:
            return "check_library.py"
        return f"check_{self.name.replace('-', '_').replace('.', '_')}.py"

    def memory(self, deep: bool) -> float:
        return (deep and self.deep_gigabytes) or self.gigabytes


_NVCC_CHECKS = (
    CheckSpec("cmake", "nvcc", gigabytes=0.5, in_served_python=False, only_deep=True),
    CheckSpec("nvcc", "nvcc", gigabytes=0.5, in_served_python=False),
)
_FRAMEWORK_CHECKS = tuple(
    CheckSpec(name, **{"consumer": name, **fields})
    for row in FRAMEWORKS.values()
    for name, fields in row.checks.items()
)
_LIBRARY_CHECKS = tuple(
    CheckSpec(name, name, gigabytes=0.5, in_served_python=False, library=LIBRARIES[name]) for name in ASKABLE
)
# The heaviest first, as it is also the slowest and must never start last.
CHECKS = tuple(sorted((*_FRAMEWORK_CHECKS, *_NVCC_CHECKS, *_LIBRARY_CHECKS), key=lambda spec: -spec.memory(deep=True)))


def checks_for(plan: Plan, *, deep: bool, on_gpu: bool) -> list[CheckSpec]:
    served = (spec for spec in CHECKS if spec.consumer in plan.ready and (deep or not spec.only_deep))
    return [spec for spec in served if spec.builds_without_gpu or (on_gpu and not why_only_built(spec, plan))]


def why_only_built(spec: CheckSpec, plan: Plan) -> str | None:
    """Why the check cannot be run even with a GPU, or None if it can."""
    if spec.library and spec.library.check_answer is None:
        return f"cudafix only links {spec.library.label}, and has no call into it"
    torch = plan.python.torch if plan.python else None
    has_torch = torch and torch.cuda and plan.consumers.get("torch") != "blocked"
    return "Triton launches kernels through a working CUDA torch" if spec.runs_through_torch and not has_torch else None
