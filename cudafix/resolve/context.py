"""One environment on one host: what the rules are asked about."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property

from cudafix.data import fact
from cudafix.data.frameworks import frameworks_among
from cudafix.data.tables import Tables, tables_for
from cudafix.model import variables
from cudafix.model.driver import DriverLibrary
from cudafix.model.host import Host
from cudafix.model.libraries import LibraryCopy
from cudafix.model.packages import Distribution, PackageVerdict
from cudafix.model.plan import Target
from cudafix.model.python import OwnParts, Python, Torch, WheelTree
from cudafix.model.record import record
from cudafix.model.request import Request
from cudafix.model.toolchain import Compiler, Nvcc, Toolkit, Wrapper
from cudafix.model.versions import release
from cudafix.resolve.target import driver_in_use, target_of


def reads_nvcc_ccbin(toolkit: Toolkit) -> bool:
    return release(toolkit.version) >= release(fact("first_with_nvcc_ccbin"))


@record
class Context:
    host: Host
    request: Request
    env: Mapping[str, str]
    target: Target
    libcuda: DriverLibrary | None
    """The working driver library that programs are to load, if the target is this machine."""
    judges_offers: bool = False
    """The candidates are not installed yet, so no node can be expected to have them."""

    @classmethod
    def of(cls, host: Host, request: Request, env: Mapping[str, str]) -> Context:
        libcuda = driver_in_use(host, env)
        target = target_of(host, request, libcuda)
        return cls(host, request, env, target, libcuda if target.local else None)

    @cached_property
    def tables(self) -> Tables:
        return tables_for(self.request.settings)

    @property
    def python(self) -> Python | None:
        return self.host.python

    @property
    def torch(self) -> Torch | None:
        return self.python.torch if self.python else None

    @property
    def distributions(self) -> tuple[Distribution, ...]:
        return self.python.distributions if self.python else ()

    @property
    def package_versions(self) -> Mapping[str, str]:
        return self.python.packages if self.python else {}

    @property
    def wheels(self) -> tuple[WheelTree, ...]:
        return self.python.wheels if self.python else ()

    @property
    def own_parts(self) -> OwnParts:
        return self.python.own_parts if self.python else OwnParts()

    @property
    def machines(self) -> list[Host]:
        """This machine, then every node that the plan must also serve."""
        return [self.host, *(node.host for node in self.request.nodes)]

    def package_named(self, name: str) -> Distribution | None:
        return next((package for package in self.distributions if package.name == name), None)

    @cached_property
    def verdicts(self) -> dict[str, PackageVerdict]:
        """The verdicts that `resolve.packages` has reached so far, by package."""
        return {}

    @cached_property
    def lendings(self) -> list[tuple[Toolkit, list[LibraryCopy]]]:
        """What `rules.lending` has found each toolkit to be lent so far, as many rules ask for it."""
        return []

    @cached_property
    def _nvccs(self) -> dict[str, Nvcc]:
        return {nvcc.path: nvcc for nvcc in self.host.nvccs}

    @cached_property
    def _toolkits(self) -> dict[str, Toolkit]:
        return {toolkit.root: toolkit for toolkit in self.host.toolkits}

    @cached_property
    def _compilers(self) -> dict[str, Compiler]:
        found = self.host.compilers
        return {path: one for one in found for path in (one.cc, one.cxx, *one.aliases) if path}

    def which(self, command: str) -> str | None:
        """The path that a shell would run for this command."""
        return next(filter(self.host.has, variables.command_paths(command, self.env)), None)

    def nvcc_at(self, path: str | None) -> Nvcc | None:
        return self._nvccs.get(os.path.normpath(path)) if path else None

    def toolkit_of(self, nvcc: Nvcc | None) -> Toolkit | None:
        return self._toolkits.get(nvcc.toolkit) if nvcc and nvcc.toolkit else None

    def toolkit_at(self, home: str | None) -> Toolkit | None:
        """The toolkit that a value of CUDA_HOME leads to."""
        if not home:
            return None
        return self.toolkit_of(self.nvcc_at(f"{home}/bin/nvcc")) or self._toolkits.get(os.path.normpath(home))

    @property
    def toolkit_on_path(self) -> Toolkit | None:
        """The toolkit of the nvcc that a shell would run."""
        return self.toolkit_of(self.nvcc_at(self.which("nvcc")))

    @property
    def cudacxx(self) -> str | None:
        """The path of the program that CUDACXX names; None if it is unset or names none."""
        value = self.env.get("CUDACXX")
        return self.which(variables.nvcc_program(value)) if value else None

    def compiler_path(self, value: str) -> str | None:
        """The path of the compiler in a value of CC, whatever launcher and flags are around it."""
        return next(filter(None, map(self.which, variables.compiler_commands(value))), None)

    def compiler_named(self, value: str) -> Compiler | None:
        """The compiler that a value of CC runs. For MPI's wrapper, the one that its variable points it at."""
        path = self.compiler_path(value) or value
        wrapper = self.wrapper_at(path)
        steering = wrapper.steered_by if wrapper else None
        if steering in variables.WRAPPER_VARIABLES and (inner := self.env.get(steering)):
            path = self.compiler_path(inner) or inner
        found = self._compilers.get(path)
        if found and path in found.wrappers and not (found.cc and found.cxx):
            # A wrapper may come in one language only, though the compiler beneath has both.
            return next((pair for pair in self.host.compilers if pair.cc and pair.cxx and pair.matches(found)), found)
        return found

    def wrapper_at(self, path: str | None) -> Wrapper | None:
        compiler = self._compilers.get(path or "")
        return compiler.wrappers.get(path or "") if compiler else None

    def words_around_compiler(self, value: str) -> tuple[list[str], list[str]]:
        """The launcher and the flags in a value of CC. A launcher that is not installed is left out."""
        launcher, program, flags = variables.split_compiler(value)
        if self.which(program) != self.compiler_path(value):
            # The whole value is one path, with spaces in it.
            return [], []
        return [] if launcher and launcher[0] in self.host.unusable else launcher, flags

    def nvcc_host_compiler(self, toolkit: Toolkit) -> tuple[str, str]:
        """What a bare nvcc runs, and who says so."""
        named = variables.compiler_settings(self.env)
        sources = ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"]
        if reads_nvcc_ccbin(toolkit):
            sources.append("NVCC_CCBIN")
        source = next(filter(named.__contains__, sources), None)
        return (named[source], source) if source else (toolkit.default_compiler or "gcc", "nvcc's default")

    @cached_property
    def toolkits_in_use(self) -> dict[str, str]:
        """The roots that the environment points at, and by what; the most deliberate first."""
        pointed = {name: self.toolkit_at(self.env.get(name)) for name in variables.HOME_VARIABLES}
        pointed["CUDACXX"] = self.toolkit_of(self.nvcc_at(self.cudacxx))
        pointed["PATH"] = self.toolkit_on_path
        if self.python and any(row.tries_default_home for row in frameworks_among(self.python.modules)):
            pointed["the frameworks' default"] = self.toolkit_at(variables.DEFAULT_CUDA_HOME)
        in_use: dict[str, str] = {}
        for name, toolkit in pointed.items():
            if toolkit:
                in_use.setdefault(toolkit.view_of or toolkit.root, name)
        return in_use

    @property
    def next_toolkit(self) -> Toolkit | None:
        """What to judge against when a build finds no toolkit, so that this fault does not hide the others."""
        return self.toolkit_at(next(iter(self.toolkits_in_use), variables.DEFAULT_CUDA_HOME))

    @cached_property
    def compilers_in_use(self) -> dict[str, str]:
        """The compilers that the environment names, by their `path`, and what names each."""
        in_use: dict[str, str] = {}
        for name, value in {**variables.named_compilers(self.env), "PATH": "gcc"}.items():
            if compiler := self.compiler_named(value):
                in_use.setdefault(compiler.path, name)
        return in_use


def libcuda_everywhere(context: Context) -> str | None:
    """The path of a working libcuda that is the same on every machine of the target."""
    if context.target.compat:
        # Which one is loaded is decided when the script is sourced.
        return None
    if context.libcuda:
        return context.libcuda.path
    # Nothing is loaded because a file says so: only nodes that cudafix probed itself are believed.
    working = [node.host.driver.working_library if node.probed else None for node in context.request.nodes]
    paths = {library.path if library else None for library in working}
    return paths.pop() if len(paths) == 1 else None
