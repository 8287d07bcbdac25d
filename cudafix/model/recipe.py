"""What to ask pixi for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from cudafix.model.record import record

COMPAT_PACKAGE = "cuda-compat-impl"


@record
class Requirement:
    name: str
    version: str = "*"
    build: str | None = None


@record
class Recipe:
    """One environment that would serve the target."""

    platform: str
    glibc: str
    """The oldest that the packages, and what they build, must run with."""
    requirements: tuple[Requirement, ...]
    variables: dict[str, str]
    """What `pixi run` and `pixi shell` set. A value may start with $CONDA_PREFIX."""
    cuda: str | None = None
    """None if only the compiler is to be installed."""
    gcc: str | None = None
    """None if a compiler that is already there will do."""
    frameworks: tuple[str, ...] = ()
    """With any, the environment has its own Python."""
    sms: tuple[int, ...] = ()
    optional: tuple[str, ...] = ()
    """The requirements, by name, that nothing asked for needs: a channel or an older environment may lack them."""
    compat: str | None = None
    """The CUDA release of its forward-compatibility libcuda."""
    serves: tuple[str, ...] = ()
    """The consumers that it is meant for."""
    joins: bool = False
    """It becomes part of a project's own pixi environment."""

    def without(self, names: Collection[str]) -> Recipe:
        kept = tuple(requirement for requirement in self.requirements if requirement.name not in names)
        optional = tuple(name for name in self.optional if name not in names)
        return replace(
            self, requirements=kept, optional=optional, compat=None if COMPAT_PACKAGE in names else self.compat
        )

    @property
    def label(self) -> str:
        parts = [*self.frameworks, self.cuda and f"CUDA {self.cuda}", self.gcc and f"gcc {self.gcc}"]
        parts.append(self.compat and f"forward compatibility {self.compat}")
        return ", ".join(filter(None, parts)) or "ninja"


@record
class Package:
    """One package of a solve."""

    name: str
    version: str
    build: str
    url: str
    md5: str | None = None
    sha256: str | None = None
    size_bytes: int | None = None
    depends: tuple[str, ...] = ()

    @property
    def stem(self) -> str:
        """What conda names its record and its folder in the cache."""
        return f"{self.name}-{self.version}-{self.build}"
