"""The frameworks that `--with` installs: their conda packages, and which CUDA builds of them fit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cudafix.data.frameworks import FRAMEWORKS
from cudafix.data.tables import Tables
from cudafix.model.arch import Arch
from cudafix.model.errors import InputError
from cudafix.model.python import OLDEST_SERVED
from cudafix.model.recipe import Package, Recipe, Requirement
from cudafix.model.record import record
from cudafix.model.versions import major, release

_SPELLING = re.compile(r"([a-z]+)(?: ?(==?|@|>=|<=|<|>|) ?(\d+(?:\.\d+){0,3})(?:\.[x*])?)?")


@record
class Framework:
    name: str
    version: str | None
    """As conda spells it."""
    package: str
    lowest: str = "*"
    cuda_build: str | None = None
    """The package whose build string tells a CUDA build from a CPU one."""
    also: Sequence[str] = ()
    needs_ptx: bool = False
    highest_cuda: int | None = None

    def requirements(self, cuda: str) -> list[Requirement]:
        builds = {self.cuda_build: f"cuda{major(cuda)}*"} if self.cuda_build else {}
        own = Requirement(self.package, self.version or self.lowest, builds.pop(self.package, None))
        return [own, *(Requirement(name, "*", build) for name, build in builds.items()), *map(Requirement, self.also)]


def parse_frameworks(words: Iterable[str]) -> tuple[Framework, ...]:
    """Read `torch`, `torch==2.10` or `numba>=0.60`."""
    known: dict[str, Mapping[str, Any]] = {
        "python": {"package": "python"},
        **{name: row.conda for name, row in FRAMEWORKS.items()},
    }
    chosen: dict[str, Framework] = {}
    for word in words:
        match = _SPELLING.fullmatch(word.lower())
        name = match[1].replace("pytorch", "torch") if match else ""
        if not match or name not in known:
            hint = f"Choose from {', '.join(known)}, with or without a version, as in torch==2.10."
            raise InputError(f"--with {word!r} is not a framework that cudafix installs", hint)
        is_range = (match[2] or "").startswith(("<", ">"))
        if name == "python" and "." in (match[3] or "") and not is_range and release(match[3]) < OLDEST_SERVED:
            raise InputError("--with {}: cudafix serves Python {}.{} or newer".format(word, *OLDEST_SERVED))
        wanted = match[3] and (match[2] + match[3] if is_range else f"{match[3]}.*")
        framework = Framework(name, wanted, **known[name])
        if chosen.setdefault(name, framework) != framework:
            raise InputError(f"--with names {name} twice, with different versions")
    return tuple(chosen[name] for name in known if name in chosen)


def unfit_build(recipe: Recipe, packages: Sequence[Package], tables: Tables) -> str | None:
    """Why a solve is not worth downloading: a framework was built with a CUDA that predates a target GPU."""
    marked = {requirement.name for requirement in recipe.requirements if requirement.build}
    for package in (package for package in packages if package.name in marked):
        built_with = re.match(r"cuda(\d\d)(\d)", package.build)
        row = built_with and tables.release_of(f"{built_with[1]}.{built_with[2]}")
        for sm in recipe.sms:
            if row and not any(Arch.parse(code).cubin_runs_on(sm) for code in row.codes):
                return f"{package.name} {package.version} was built with CUDA {row.cuda}, which has no sm_{sm}"
    return None
