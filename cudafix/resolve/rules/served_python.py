"""What the served Python has installed, the blocks for what it lacks, and the fix that adds a package."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cudafix.model.change import Change
from cudafix.model.finding import Block
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.toolchain import Compiler
from cudafix.resolve.context import Context
from cudafix.resolve.repair.commands import package_fix


def package_version(context: Context, *names: str) -> str | None:
    """The version of the first of these packages that is installed."""
    return next(filter(None, map(context.package_versions.get, names)), None)


def not_installed(context: Context, name: str) -> Block:
    if context.python and name in (context.python.in_container or ()):
        headline = f"{name} is in the container that {context.python.executable} starts, out of cudafix's sight"
        return Block.of("python-in-container", headline, Fix.by_user("run cudafix inside that container"))
    where = context.python.executable if context.python else "any Python that was found"
    return Block.of("framework-not-installed", f"{name} is not installed in {where}", whole_environment(name))


def missing_python_headers(context: Context) -> Iterator[Block]:
    if context.python and context.python.include is None:
        by_hand = Fix.by_user("make the venv from a Python that has its headers (uv, conda)")
        fix = by_hand.or_else(", or ", whole_environment("torch"))
        proof = ("An admin can add them with the python3-dev or python3-devel package.",)
        yield Block.of("python-headers-missing", f"{context.python.executable} has no Python.h", fix, proof)


def unseen_python_headers(context: Context, compiler: Compiler) -> dict[str, str]:
    """What Python.h includes and this compiler does not find unaided, with where each is."""
    wanted = context.python.outside_headers if context.python and compiler.own_sysroot else {}
    return {name: path for name, path in wanted.items() if not (name == "crypt.h" and compiler.own_crypt_header)}


def pip_install(context: Context, *requirements: str, in_place_of: Iterable[str] = ()) -> Fix:
    """The fix that installs these in the served Python, after removing the packages that they are in place of."""
    return package_fix(context.python, Change(remove=tuple(in_place_of), install=requirements))
