"""Host compilers, paired by what they turn out to be rather than by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from cudafix.model import variables
from cudafix.model.libraries import Library
from cudafix.model.toolchain import Compiler
from cudafix.probe.libraries import library_at
from cudafix.probe.locations import matching
from cudafix.probe.python import locate_python
from cudafix.probe.wrappers import wrapper_at
from cudafix.system import child
from cudafix.system.files import is_program, names_in

_TOOLSETS = ("opt/rh/gcc-toolset-*/root/usr/bin", "opt/rh/devtoolset-*/root/usr/bin")
_OTHER_DRIVER = (("clang++", "clang"), ("g++", "gcc"), ("mpicxx", "mpicc"), ("c++", "cc"), ("CC", "cc"))
_SYSROOT_HEADERS = re.compile(r"^ (/.+/usr/include)$", re.MULTILINE)
# Preprocessing a C++ header shows what nvcc will meet: cc1plus, libstdc++ and glibc.
_QUESTION = ("-x", "c++", "-E", "-dM", "-v", "-include", "cstddef", os.devnull)


def probe_compilers(
    envs: Sequence[Mapping[str, str]],
    prefixes: Sequence[str],
    pinned: Sequence[str],
    python: str | None,
    machine: str,
    root: str,
) -> tuple[Compiler, ...]:
    named = [*pinned, *(path for env in envs for path in _named(env))]
    return compilers_among(named, _folders(envs, prefixes, python, root), envs[0], machine)


def compilers_among(
    named: Sequence[str], folders: Iterable[str], env: Mapping[str, str], machine: str
) -> tuple[Compiler, ...]:
    """The compilers among these programs and whatever is called gcc in these folders, each once."""
    gcc_name = re.compile(rf"({machine}-[\w-]+-)?(gcc|g\+\+|cc|c\+\+)(-?\d+(\.\d+)*)?")
    listed = [
        os.path.join(folder, name)
        for folder in dict.fromkeys(folders)
        for name in sorted(filter(gcc_name.fullmatch, names_in(folder)), key=_plainness)
    ]
    programs: dict[tuple[str, str], list[str]] = {}
    for path in filter(is_program, dict.fromkeys([*named, *map(_other_driver, named), *listed])):
        programs.setdefault(_identity(path), []).append(path)
    answers = child.parallel(lambda paths: _ask(paths, env), programs.values())
    installations: dict[str, Compiler] = {}
    for installation, found in filter(None, answers):
        installations[installation] = _merged(installations.get(installation), found)
    return tuple(installations.values())


def _named(env: Mapping[str, str]) -> Iterator[str]:
    for value in variables.named_compilers(env).values():
        commands = variables.compiler_commands(value)
        paths = (path for command in commands for path in variables.command_paths(command, env))
        if found := next(filter(is_program, paths), None):
            yield found


def _folders(
    envs: Sequence[Mapping[str, str]], prefixes: Sequence[str], python: str | None, root: str
) -> Iterator[str]:
    for env in envs:
        yield from variables.absolute_entries(env, "PATH")
    yield os.path.join(root, "usr/bin")
    for pattern in _TOOLSETS:
        yield from matching(root, pattern)
    if executable := locate_python(envs[0], python)[0]:
        yield os.path.dirname(executable)
    for prefix in (*variables.absolute_entries(envs[0], "CONDA_PREFIX"), *prefixes):
        yield from (os.path.join(prefix, folder) for folder in ("bin", "root/usr/bin"))


def _plainness(name: str) -> tuple[bool, int, str]:
    """A sort key that puts the plainest name, the one shown, first: gcc, gcc-12, x86_64-linux-gnu-gcc-12, cc."""
    return not re.search(r"gcc|g\+\+", name), len(name), name


def _other_driver(path: str) -> str:
    """The path of the compiler's other driver: g++-12 for gcc-12, and the reverse."""
    folder, name = os.path.split(path)
    for cxx, cc in _OTHER_DRIVER:
        for old, new in ((cxx, cc), (cc, cxx)):
            head, found, tail = name.rpartition(old)
            if found:
                return os.path.join(folder, head + new + tail)
    return path


def _identity(path: str) -> tuple[str, str]:
    """A key that is equal for links to one program, unless it acts by the name that it is called by."""
    real = os.path.realpath(path)
    if os.path.basename(real) in variables.COMPILER_LAUNCHERS:
        return real, path
    return real, "c++" if variables.is_cxx_driver(path) else "c"


def _ask(paths: Sequence[str], env: Mapping[str, str]) -> tuple[str, Compiler] | None:
    """Run one driver, and return a key for its installation and its record; None if it is not gcc or clang."""
    path = paths[0]
    is_cxx = variables.is_cxx_driver(path)
    # The C driver of an installation has nothing to add to what its C++ driver shows, which is slow to ask.
    answer = child.run([path, *(_QUESTION if is_cxx else ["-v", "-c"])], env)
    banner = re.search(r"^(?:.* )?(gcc|clang) version (\d+(?:\.\d+)*)(?!.*compatibility)", answer.stderr, re.M)
    if banner is None:
        return None
    family: Literal["gcc", "clang"] = "clang" if banner[1] == "clang" else "gcc"
    macros = dict(re.findall(r"^#define (__GLIBC(?:_MINOR)?__|_GLIBCXX_RELEASE) (\d+)$", answer.stdout, re.M))
    real = os.path.realpath(path)
    origin, wrapper = _origin(real, answer.stderr), wrapper_at(path, answer.stderr, env)
    compiler = Compiler(
        version=banner[2],
        cc=None if is_cxx else path,
        cxx=path if is_cxx else None,
        family=family,
        origin=origin,
        aliases=tuple(paths),
        problem=None if answer.ok else _problem(answer),
        glibc="{__GLIBC__}.{__GLIBC_MINOR__}".format(**macros) if "__GLIBC_MINOR__" in macros else None,
        own_sysroot=answer.ok and "\n /usr/include\n" not in answer.stderr if is_cxx else origin == "conda",
        own_crypt_header=any(os.path.isfile(f"{folder}/crypt.h") for folder in _SYSROOT_HEADERS.findall(answer.stderr)),
        libstdcxx_release=int(macros["_GLIBCXX_RELEASE"]) if "_GLIBCXX_RELEASE" in macros else None,
        libstdcxx=_libstdcxx(answer.stderr, env),
        wrappers=dict.fromkeys(paths, wrapper) if wrapper else {},
    )
    # MPI's wrappers may lie in /usr/bin, and are no names of the gcc there.
    is_mpi = wrapper is not None and wrapper.steered_by in variables.WRAPPER_VARIABLES
    return f"{os.path.dirname(real)} {compiler.label} {is_mpi}", compiler


def _origin(real: str, details: str) -> Literal["system", "toolset", "conda", "other"]:
    if re.search(r"^Target: \S*conda", details, re.M):
        return "conda"
    if "/opt/rh/" in real:
        return "toolset"
    return "system" if re.search(r"(^|/usr)/(bin|lib/llvm[^/]*/bin)/[^/]+$", real) else "other"


def _problem(answer: child.Result) -> str:
    if ("cc1plus" in answer.stderr and "execvp" in answer.stderr) or "posix_spawnp" in answer.stderr:
        return "it has no C++ compiler behind it (cc1plus is missing)"
    error = re.search(r"error: (.*)", answer.stderr)
    return f"it cannot compile C++ ({error[1] if error else answer.complaint})"


def _libstdcxx(details: str, env: Mapping[str, str]) -> Library | None:
    """The libstdc++ that came with the compiler. The user's LIBRARY_PATH has no say in that."""
    search = re.search(r"^LIBRARY_PATH=(.*)$", details, re.M)
    users = variables.absolute_entries(env, "LIBRARY_PATH")
    folders = [os.path.normpath(folder) for folder in search[1].split(":")] if search else []
    own = (folder for folder in folders if folder not in users)
    return next(filter(None, (library_at(f"{folder}/libstdc++.so.6") for folder in own)), None)


def _merged(known: Compiler | None, found: Compiler) -> Compiler:
    if known is None:
        return found
    return replace(
        known if known.cxx else found,
        cc=known.cc or found.cc,
        cxx=known.cxx or found.cxx,
        aliases=(*known.aliases, *found.aliases),
        problem=known.problem or found.problem,
        wrappers=known.wrappers | found.wrappers,
    )
