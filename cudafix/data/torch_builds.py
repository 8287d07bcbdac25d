"""The table of torch's builds, and the releases of other packages that go with each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from cudafix.data import load
from cudafix.model.record import record
from cudafix.model.versions import release

COMPANIONS = ("torchvision", "torchaudio", "triton", "xformers")
# The only companions that carry a build's label, as in 0.20.1+cu118.
LABELLED = ("torch", "torchvision", "torchaudio")


@record
class TorchBuild:
    version: str
    cuda: str
    sms: Sequence[int]
    python: Sequence[str]
    """The oldest and the newest that it has wheels for."""
    glibc: str
    companions: Mapping[str, str]
    on_own_index: bool = False
    """Only PyTorch's own index has it."""

    @property
    def label(self) -> str:
        return "cu" + self.cuda.replace(".", "")

    @property
    def predates_numpy_2(self) -> bool:
        return release(self.version) < release(load("torch_builds")["first_for_numpy_2"])


@cache
def torch_builds(machine: str) -> tuple[TorchBuild, ...]:
    """Every CUDA build for this kind of machine, the oldest release first."""
    return tuple(_builds(machine)) if machine in ("x86_64", "aarch64") else ()


def _builds(machine: str) -> Iterator[TorchBuild]:
    table = load("torch_builds")
    arm = table["aarch64"]
    for series in table["series"]:
        sms = table["sms"] | series.get("sms", {})
        for version, companions in series["releases"].items():
            common = series["python"], series["glibc"], companions
            if machine == "x86_64":
                for cuda in dict.fromkeys([series["cuda"], *series["index"]]):
                    yield TorchBuild(version, cuda, sms[cuda], *common, on_own_index=cuda != series["cuda"])
            elif release(version) >= release(arm["first_with_cuda"]):
                yield TorchBuild(version, series["cuda"], arm["sms"], *common)


def plain_build(version: str) -> TorchBuild | None:
    """What a plain pip install gets for this release of torch, whatever label the version has."""
    public = version.partition("+")[0]
    return next((build for build in torch_builds("x86_64") if build.version == public), None)


def own_index(label: str) -> str:
    """The address of PyTorch's index of one kind of build. cudafix prints it, and never asks it."""
    return f"{load('torch_builds')['own_index']}/{label}"
