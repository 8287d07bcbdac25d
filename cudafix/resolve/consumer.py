"""What a consumer can tell the resolver. It overrides only what applies to it."""

from __future__ import annotations

from collections.abc import Iterable

from cudafix.model.arch import Arch
from cudafix.model.finding import Block, Finding, Objection
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.script.draft import Draft

# nvcc runs its steps through sh in double quotes, CMake splits at `;` and PATH at `:`.
NOT_IN_A_BUILD_PATH = '"$`\\\n;:'
# Flags are also split at spaces, and handed to a shell unquoted.
NOT_IN_A_FLAG = NOT_IN_A_BUILD_PATH + " \t'"


class Consumer:
    """Something that must work. The search asks it for objections, and the script for its settings."""

    name: str
    needs_toolkit = False
    needs_compiler = False
    libraries: tuple[str, ...] = ()
    """The rows of libraries.json whose headers its builds include."""
    usual_libraries: tuple[str, ...] = ()
    """Those that only some of its builds include. They are installed with a toolkit, and never insisted on."""
    runs_cc = False
    """It runs CC itself, and takes the value for one program."""
    imports_its_builds = False
    """What it builds is loaded into a running Python, which has chosen its libstdc++ already."""
    uses_wheels = True
    """It loads NVIDIA's wheels, so a folder that shadows them does harm."""
    own_variables: tuple[str, ...] = ()
    """Variables that the script sets for this consumer alone."""
    build_tool = "nvcc"
    forbidden_characters = NOT_IN_A_BUILD_PATH

    @property
    def builds(self) -> bool:
        """Whether it runs nvcc, so that the toolkit and the compiler must suit each other."""
        return self.needs_toolkit and self.needs_compiler

    def is_installed(self, context: Context) -> bool:
        return context.python is not None and self.name in context.python.modules

    def adapted(self, context: Context) -> Consumer:
        """Itself, or a variant whose needs suit what its environment already holds."""
        return self

    def cpu_only(self, context: Context) -> str | None:
        """Why it is installed for the CPU alone. Then it is served only if asked for."""
        return None

    def obstacles(self, context: Context) -> Iterable[Block]:
        """What blocks it whichever toolkit and compiler are picked."""
        return ()

    def requirements(self, context: Context) -> tuple[str, ...]:
        """The opening lines of the proof when no toolkit fits."""
        return ()

    def own_cuda(self, context: Context) -> str | None:
        """The release that it was built with, which is preferred over the others that fit."""
        return None

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterable[Objection]:
        return ()

    def compiler_objections(self, context: Context, toolkit: Toolkit | None, compiler: Compiler) -> Iterable[Objection]:
        return ()

    def reservation(self, context: Context, toolkit: Toolkit | None, compiler: Compiler | None) -> Objection | None:
        """What only some of its builds would meet. The pair is then picked only if no other compiler passes."""
        return None

    def accepts_arch(self, context: Context, arch: Arch) -> bool:
        return True

    def view_reason(self, context: Context, toolkit: Toolkit) -> str | None:
        """Why it needs a view of a toolkit that builds could use as it lies."""
        return None

    def picks(self, context: Context, selection: Selection) -> Iterable[Pick]:
        """The parts that it alone uses, with their reasons."""
        return ()

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        """Add its own settings to the script."""

    def diagnose(self, context: Context) -> Iterable[Finding]:
        """Its faults in the environment as it stands."""
        return ()
