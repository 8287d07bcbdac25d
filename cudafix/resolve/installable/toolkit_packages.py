"""The conda packages of a toolkit: conda-forge's from CUDA 12 on, and before that those of NVIDIA's channel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudafix.data import fact, load
from cudafix.model.recipe import Requirement
from cudafix.model.versions import major, short


def is_on_conda_forge(cuda: str) -> bool:
    return major(cuda) >= major(fact("first_on_conda_forge"))


def nvidia_channel(cuda: str) -> str | None:
    """The label of NVIDIA's channel that has this release, for those that conda-forge lacks."""
    label: str | None = load("cuda_11")["labels"].get(short(cuda))
    return label


def nvcc_package(cuda: str) -> str:
    # conda-forge's cuda-nvcc would also bring a gcc.
    return "cuda-nvcc-impl" if is_on_conda_forge(cuda) else "cuda-nvcc"


def toolkit_requirements(cuda: str, pin: str, platform: str, libraries: Sequence[Requirement]) -> list[Requirement]:
    """The compiler, the runtime, the stub for -lcuda and these libraries, all of one release."""
    of_release = f"{short(cuda)}.*"
    nvcc = Requirement(nvcc_package(cuda), f"{pin}.*" if pin.count(".") > 1 else "*")
    if is_on_conda_forge(cuda):
        runtime = map(Requirement, ("cuda-cudart-dev", "cuda-cccl", "cuda-nvrtc"))
        stub = Requirement(f"cuda-driver-dev_{platform}")
        return [Requirement("cuda-version", of_release), nvcc, *runtime, *libraries, stub]
    wanted = (nvcc, *map(Requirement, load("cuda_11")["toolkit"]), *libraries)
    by_name: dict[str, Requirement] = {}
    for requirement in (held for one_of in wanted for held in _held_to(of_release, one_of)):
        by_name.setdefault(requirement.name, requirement)
    return list(by_name.values())


def _held_to(of_release: str, requirement: Requirement) -> Iterator[Requirement]:
    """The requirement, kept from taking a CUDA 12 package. NVIDIA's depend on no cuda-version that would do so."""
    name, runtime = requirement.name, requirement.name.removesuffix("-dev")
    if last := load("cuda_11")["last_versions"].get(runtime):
        yield from (Requirement(package, f"<={last}") for package in (name, runtime))
    elif name.startswith("cuda-"):
        yield Requirement(name, of_release) if requirement.version == "*" else requirement
    else:
        # cuDNN and NCCL come from conda-forge.
        yield from (requirement, Requirement("cuda-version", of_release))
