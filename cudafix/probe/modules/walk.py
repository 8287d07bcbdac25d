"""Load each module whose name suggests a toolkit, a CUDA library, gcc or torch, and those that it uncovers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cudafix.data.frameworks import RECORDED_VARIABLES
from cudafix.data.libraries import LIBRARIES
from cudafix.model import variables
from cudafix.model.environment import path_entries
from cudafix.model.record import record
from cudafix.probe.modules.gateways import gateways_in, is_listed
from cudafix.probe.modules.tool import ModuleTool
from cudafix.system import child
from cudafix.system.files import names_in
from cudafix.system.stamps import Stamp, stamps_of

_NOMINEE = re.compile(
    r"(cuda(core|[-_]?toolkit)?|nvhpc(-[a-z-]+)?|(nvidia[-_])?hpc[-_]?sdk|gcc(core|-native|-toolset)?|gnu|devtoolset"
    rf"|{'|'.join(name for name, row in LIBRARIES.items() if row.ships_with == 'nothing')})"
    r"([-_]?\d.*|\.lua)?",
    re.IGNORECASE,
)
_TORCH = re.compile(r"(py-?)?torch([-_]?(gpu|cuda|bundle))?([-_]?\d.*|\.lua)?", re.IGNORECASE)
# Only below these does a second word count: openmpi/gcc/4.1 is no compiler.
_CATEGORY = re.compile(
    r"compilers?|dev(el)?|system|numlib|libraries|lang(uages)?|tool(s|chains?)|nvidia|libs?|apps|gpu|core|ai|ml", re.I
)
_RULE_FILES = (".modulerc", ".modulerc.lua", ".version")
# Left in place, these would pass for something that a module gave, or hide that it gave it.
_DROPPED = (*(name for name in RECORDED_VARIABLES if name != "PATH"), "BASH_ENV", "ENV")
_DEPTH = 4


@record
class Loaded:
    chain: tuple[str, ...]
    """What the user would give `module load`."""
    env: Mapping[str, str]

    @property
    def is_torch(self) -> bool:
        """Whether it was nominated as a PyTorch."""
        return any(map(_TORCH.fullmatch, self.chain[-1].split("/")[:2]))


@dataclass
class Walk:
    tool: ModuleTool
    extra_names: Sequence[str]
    with_torch: bool = False
    base: dict[str, str] = field(default_factory=dict)
    loaded: list[Loaded] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    """Of every file and folder that the result depends on, each taken before it was read."""
    _gateways: set[str] = field(default_factory=set)
    _seen: set[str] = field(default_factory=set)

    def explore(self, env: Mapping[str, str]) -> None:
        self.base = self._with_nothing_loaded(env)
        self._descend(Loaded((), self.base))
        # What the user's own modules uncovered, such as a software stage or a year.
        rest = [folder for folder in variables.absolute_entries(env, "MODULEPATH") if folder not in self._seen]
        if any(map(self._nominees, rest)) and (used := self.tool.after(self.base, "use", *rest)[0]):
            self._descend(Loaded((), used))

    def _with_nothing_loaded(self, env: Mapping[str, str]) -> dict[str, str]:
        base = {name: value for name, value in env.items() if name not in ("BASH_ENV", "ENV")}
        if base.get("LOADEDMODULES"):
            base = self.tool.after(base, "purge")[0] or base
        system = os.defpath.split(":")
        others = (entry for entry in variables.absolute_entries(base, "PATH") if entry not in system)
        bare = [
            entry for entry in others if not any(os.path.exists(f"{entry}/{tool}") for tool in ("nvcc", "gcc", "as"))
        ]
        kept = {name: value for name, value in base.items() if name not in _DROPPED}
        # Lmod counts the entries of each search path, and would put the dropped ones back.
        kept = {name: value for name, value in kept.items() if not re.match(r"__LMOD_REF_COUNT_(?!MODULEPATH)", name)}
        return kept | {"PATH": ":".join([*bare, *system])}

    def _descend(self, start: Loaded) -> None:
        frontier = [start]
        for _ in range(_DEPTH):
            unseen = [(parent, self._claim(parent)) for parent in frontier]
            listed = child.parallel(lambda pair: [(pair[0], name) for name in self._available(*pair)], unseen)
            frontier, refused = self._load([job for jobs in listed for job in jobs])
            # Lmod does not load a prerequisite by itself, but its error names it.
            again = [
                (prerequisite, name) for name, said in refused for prerequisite in _named_in(said, self.loaded)[:1]
            ]
            frontier += self._load(again)[0]

    def _claim(self, parent: Loaded) -> list[str]:
        """The folders of a load's MODULEPATH that no other load has explored. They now count as explored."""
        folders = [
            folder for folder in variables.absolute_entries(parent.env, "MODULEPATH") if folder not in self._seen
        ]
        self._seen.update(folders)
        return folders

    def _load(self, jobs: Sequence[tuple[Loaded, str]]) -> tuple[list[Loaded], list[tuple[str, str]]]:
        loaded, refused = [], []
        results = child.parallel(lambda job: self.tool.load(job[0].env, job[1]), jobs)
        for (parent, name), result in zip(jobs, results, strict=True):
            if isinstance(result, str):
                if name not in self._gateways:
                    self.failures.setdefault(name, result)
                refused.append((name, result))
            else:
                self.failures.pop(name, None)
                self.stamps = stamps_of(path_entries(result, "_LMFILES_")) | self.stamps
                loaded.append(Loaded((*parent.chain, name), result))
        self.loaded += loaded
        return loaded, refused

    def _available(self, parent: Loaded, folders: Sequence[str]) -> list[str]:
        """The modules to try in these folders, of those that the site shows."""
        found = {folder: self._nominees(folder) for folder in folders}
        # Only at the top and behind other gateways: below a compiler they are MPIs, of which there are many.
        if self._gateways.issuperset(parent.chain):
            for folder, nominees in found.items():
                nominees += self._gateways_among(folder, nominees)
        names = list(dict.fromkeys(name for names in found.values() for name in names))
        stems = sorted({os.path.dirname(name) or name for name in names})
        visible = self.tool.visible(parent.env, [folder for folder in found if found[folder]], stems) if names else None
        return [name for name in names if visible is None or name in visible]

    def _gateways_among(self, folder: str, nominees: Sequence[str]) -> list[str]:
        """The other modules of a folder that may uncover more."""
        files = gateways_in(folder)
        self.stamps.update(stamps_of(os.path.dirname(f"{folder}/{file}") for file in files))
        names = [name for file in files if (name := file.removesuffix(".lua")) not in nominees]
        self._gateways.update(names)
        return names

    def _nominees(self, folder: str) -> list[str]:
        """The modules in a folder that may give a toolkit or a compiler.

        They are found by listing folders, which unlike `module spider` reads no modulefile.
        """
        categories = {name.partition("/")[0] for name in self.extra_names if "/" in name}
        entries = self._entries(folder, "")
        for category in [name for name in entries if _CATEGORY.fullmatch(name) or name in categories]:
            entries += self._entries(folder, category)
        wanted = (
            name
            for name in entries
            if _NOMINEE.fullmatch(os.path.basename(name))
            or (self.with_torch and _TORCH.fullmatch(os.path.basename(name)))
            or self._is_extra(name)
        )
        return [name.removesuffix(".lua") for stem in wanted for name in self._files(folder, stem, _DEPTH)]

    def _is_extra(self, name: str) -> bool:
        return name.removesuffix(".lua") in self.extra_names

    def _files(self, folder: str, name: str, depth: int) -> Iterator[str]:
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            self.stamps.update(stamps_of([path]))
            yield name
        elif depth:
            for entry in self._entries(folder, name):
                yield from self._files(folder, entry, depth - 1)

    def _entries(self, folder: str, below: str) -> list[str]:
        path = os.path.normpath(os.path.join(folder, below))
        self.stamps.update(stamps_of([path]))
        names = names_in(path)
        self.stamps.update(stamps_of(f"{path}/{name}" for name in _RULE_FILES if name in names))
        return [os.path.join(below, name) for name in filter(is_listed, names) if name != "default"]


def _named_in(error: str, loaded: Sequence[Loaded]) -> list[Loaded]:
    """The modules, of those that loaded, that an error names as a prerequisite."""
    words = set(re.findall(r"[\w./+-]*\w", error.partition("loaded")[2]))
    return [module for module in reversed(loaded) if words & {module.chain[-1], os.path.dirname(module.chain[-1])}]
