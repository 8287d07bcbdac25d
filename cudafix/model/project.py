"""A project as its files describe it, and what its build is made to do."""

from __future__ import annotations

from cudafix.model.libraries import Need
from cudafix.model.record import record


@record
class Mention:
    """A value in one of the project's files."""

    value: str
    where: str
    """The file, from the project's folder."""


@record
class LostInclude:
    """A header that older compilers or toolkits pulled in by the way, and newer ones do not."""

    header: str
    names: tuple[str, ...]
    also: tuple[str, ...] = ()
    """Other headers that declare the same names."""
    gcc_from: int | None = None
    cuda_from: str | None = None
    is_sure: bool = True
    """Without it the names are seldom there by luck."""

    @property
    def is_standard(self) -> bool:
        return "/" not in self.header


@record
class Unincluded:
    lost: LostInclude
    where: str


@record
class BuildVariable:
    """An environment variable that the build reads."""

    name: str
    where: str
    default: str | None = None
    compared_with: str | None = None


@record
class ToolkitPath:
    """A Makefile's variable that holds the path of one machine's toolkit, or of a part of it."""

    variable: str
    root: str
    part: str
    """As `/bin/nvcc`; empty for the toolkit itself."""
    where: str


@record
class TorchPin:
    where: str
    versions: str = ""
    """A version specifier; empty for any."""
    cuda: str | None = None
    """The CUDA release of the build, if the project names one."""

    def admits(self, version: str) -> bool:
        # Imported here, as it is slow to load and most plans have no project.
        from packaging.specifiers import SpecifierSet

        return SpecifierSet(self.versions).contains(version)


@record
class Project:
    root: str
    uses_cuda: bool = False
    """It compiles CUDA, or includes or links a CUDA library."""
    compiles_cuda: bool = False
    """It has CUDA sources, and its build is meant to compile them."""
    builds_with_torch: bool = False
    hides_torch_from_nvcc: bool = False
    """Only its host files include torch's headers."""
    is_python: bool = False
    """pip can build it."""
    build_requirements: tuple[str, ...] = ()
    """What it declares, and what its setup.py imports without declaring."""
    backend: str | None = None
    backend_path: tuple[str, ...] = ()
    libraries: tuple[Need, ...] = ()
    archs: tuple[Mention, ...] = ()
    """The architectures that it hard-codes, as `sm_86` and `compute_86`."""
    standards: tuple[Mention, ...] = ()
    """The C++ standards that it passes, as `17`; empty text for one that it computes."""
    uses_cccl: bool = False
    unincluded: tuple[Unincluded, ...] = ()
    """Headers whose names it uses without including them."""
    variables: tuple[BuildVariable, ...] = ()
    """Those that cudafix may set."""
    reads: tuple[str, ...] = ()
    """The names of all that its build reads."""
    toolkit_paths: tuple[ToolkitPath, ...] = ()
    cmake_switches: tuple[Mention, ...] = ()
    """CMake options that turn CUDA on, and are off by default."""
    uses_cmake: bool = False
    earlier_build: str | None = None
    """A folder of compiled objects, which pip would reuse whatever made them."""
    exact_cuda: str | None = None
    """The file that insists on the very CUDA release that torch was built with."""
    asks_for_gpu: str | None = None
    """The file that asks torch whether there is a GPU, or which."""
    torch: TorchPin | None = None
    python: str | None = None
    """The Python of its own environment."""
    pixi_manifest: str | None = None


@record
class Adjustments:
    """What a build is made to do, whatever its own files say."""

    std: int | None = None
    includes: tuple[str, ...] = ()
    jobs: int | None = None
    for_install: bool = False
    """The build serves the target alone, and may be tried again with other adjustments."""
