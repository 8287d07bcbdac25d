"""Whether what a compiler builds will load with the libstdc++ that is there."""

from __future__ import annotations

from collections.abc import Iterable

from cudafix.data import fact
from cudafix.model.libraries import Library, LibraryCopy
from cudafix.model.toolchain import Compiler
from cudafix.model.versions import version
from cudafix.resolve.context import Context

NAME = "libstdc++.so.6"


def glibcxx(library: Library | None) -> int | None:
    """The N of the newest GLIBCXX_3.4.N that a libstdc++ provides."""
    return version(library.version).micro if library and library.version else None


def newest(copies: Iterable[Library | None], at_least: int = 0) -> Library | None:
    """The newest of these copies, if it provides GLIBCXX_3.4.`at_least`."""
    found = max(filter(None, copies), key=lambda copy: glibcxx(copy) or 0, default=None)
    return found if (glibcxx(found) or 0) >= at_least else None


def needed(compiler: Compiler) -> int | None:
    """What ordinary code built by this compiler asks for.

    gcc-toolset links whatever the system's copy lacks into the binary, so it never needs more
    than the copy that it links against.
    """
    known = fact("glibcxx_needed").get(str(compiler.libstdcxx_release or compiler.major))
    return min(filter(None, (known, glibcxx(compiler.libstdcxx))), default=None)


def falls_short(library: Library | None, compiler: Compiler) -> bool:
    """Whether this libstdc++ is known to be too old for what the compiler builds."""
    wanted, provided = needed(compiler), glibcxx(library)
    return wanted is not None and provided is not None and provided < wanted


def shortfall(library: Library, compiler: Compiler) -> str:
    return f"needs GLIBCXX_3.4.{needed(compiler)}, and {library.path} ends at 3.4.{glibcxx(library)}"


def loaded_by_python(context: Context) -> Library | None:
    """The libstdc++ that the served Python loads."""
    own = context.python.own_libstdcxx if context.python else None
    return own or context.host.loader.find(NAME, context.env)


def systems_have(context: Context, level: int) -> bool:
    """Whether no machine in the plan is known to have a system's copy that ends before GLIBCXX_3.4.`level`."""
    return all((glibcxx(machine.loader.from_system(NAME)) or level) >= level for machine in context.machines)


def enough_for(context: Context, copy: LibraryCopy) -> Library | None:
    """The newest libstdc++ beside a CUDA library or among the compilers', if the library loads with it."""
    return newest([copy.libstdcxx, *(compiler.libstdcxx for compiler in context.host.compilers)], copy.glibcxx or 0)


def replacement(context: Context, compiler: Compiler) -> Library | None:
    """The compiler's own copy, if a machine in the plan would otherwise load one that is too old."""
    # The system's counts even when LD_LIBRARY_PATH has a newer one, as a batch job starts without that.
    here = [context.host.loader.from_system(NAME), context.host.loader.find(NAME, context.env)]
    on_nodes = [node.host.loader.from_system(NAME) for node in context.request.nodes]
    if not any(falls_short(library, compiler) for library in (*here, *on_nodes)):
        return None
    # Never an older copy than the one that programs get now.
    return newest([compiler.libstdcxx, *here])
