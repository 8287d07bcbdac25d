"""The checks that each consumer gets. Each is a program in templates/nbody."""

from __future__ import annotations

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

    @property
    def program(self) -> str:
        return f"check_{self.name.replace('-', '_').replace('.', '_')}.py"

    def memory(self, deep: bool) -> float:
        return (deep and self.deep_gigabytes) or self.gigabytes


# The slowest first, so that it never starts last.
CHECKS = (
    CheckSpec("torch-ext", "torch-ext", gigabytes=2.0, deep_gigabytes=4.0),
    CheckSpec("torch.compile", "triton", gigabytes=2.0, runs_through_torch=True, builds_without_gpu=False),
    CheckSpec("cmake", "nvcc", gigabytes=0.5, in_served_python=False, only_deep=True),
    CheckSpec("triton", "triton", gigabytes=1.5, runs_through_torch=True),
    CheckSpec("jax", "jax", gigabytes=1.5),
    CheckSpec("torch", "torch", gigabytes=1.5),
    CheckSpec("numba", "numba", gigabytes=0.7),
    CheckSpec("cupy", "cupy", gigabytes=0.7),
    CheckSpec("nvcc", "nvcc", gigabytes=0.5, in_served_python=False),
)


def checks_for(plan: Plan, *, deep: bool, on_gpu: bool) -> list[CheckSpec]:
    served = (spec for spec in CHECKS if spec.consumer in plan.ready and (deep or not spec.only_deep))
    return [spec for spec in served if spec.builds_without_gpu or (on_gpu and not why_only_built(spec, plan))]


def why_only_built(spec: CheckSpec, plan: Plan) -> str | None:
    """Why the check cannot be run even with a GPU, or None if it can."""
    torch = plan.python.torch if plan.python else None
    has_torch = torch and torch.cuda and plan.consumers.get("torch") != "blocked"
    return "Triton launches kernels through a working CUDA torch" if spec.runs_through_torch and not has_torch else None
