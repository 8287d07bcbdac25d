"""Host compilers, paired by what they turn out to be rather than by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from cudafix.model import variables
from cudafix.model.libraries import Library
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler
from cudafix.probe.libraries import library_at
from cudafix.probe.locations import matching
from cudafix.probe.python import locate_python
from cudafix.probe.sources import loader_sources, real_sources
from cudafix.probe.wrappers import is_no_wrapper, wrapper_at
from cudafix.state.probe_cache import ProbeCache, Sources
from cudafix.system import child
from cudafix.system.files import is_program, names_in

_TOOLSETS = ("opt/rh/gcc-toolset-*/root/usr/bin", "opt/rh/devtoolset-*/root/usr/bin")
_OTHER_DRIVER = (("clang++", "clang"), ("g++", "gcc"), ("mpicxx", "mpicc"), ("c++", "cc"), ("CC", "cc"))
_SYSROOT_HEADERS = re.compile(r"^ (/.+/usr/include)$", re.MULTILINE)
# In what -v prints: cc1plus, the include folders whether they exist or not, and files of default options.
_PATH_IN_DETAILS = re.compile(
    r'^(?: "?|ignoring nonexistent directory "|Reading specs from |Configuration file: )(/.+?)"?(?: -.*)?$',
    re.MULTILINE,
)
# Preprocessing a C++ header shows what nvcc will meet: cc1plus, libstdc++ and glibc.
_QUESTION = ("-x", "c++", "-E", "-dD", "-v", "-include", "cstddef", os.devnull)
# The variables that can change the answer.
_STEERING = (
    *("PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "LIBRARY_PATH"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", *variables.LOADER_VARIABLES),
)


@record
class _Driver:
    """What one program, such as gcc or g++, says of its compiler."""

    installation: str
    """Equal for the drivers of one compiler."""
    compiler: Compiler


def probe_compilers(
    envs: Sequence[Mapping[str, str]],
    prefixes: Sequence[str],
    pinned: Sequence[str],
    python: str | None,
    machine: str,
    root: str,
    cache: ProbeCache,
) -> tuple[Compiler, ...]:
    named = [*pinned, *(path for env in envs for path in _named(env))]
    return compilers_among(named, _folders(envs, prefixes, python, root, cache), envs[0], machine, cache)


def compilers_among(
    named: Sequence[str], folders: Iterable[str], env: Mapping[str, str], machine: str, cache: ProbeCache
) -> tuple[Compiler, ...]:
    """The compilers among these programs and whatever is called gcc in these folders, each once."""
    own = filter(is_program, [*named, *map(_other_driver, named)])
    real_paths = {path: os.path.realpath(path) for path in own}
    for folder in dict.fromkeys(folders):
        question = ("compilers", folder, cache.real_path(folder))
        real_paths |= cache.answer(dict[str, str], question, partial(_called_gcc, folder, machine))
    programs: dict[tuple[str, str], list[str]] = {}
    for path, real in real_paths.items():
        programs.setdefault(_identity(path, real), []).append(path)

    def ask(identity: tuple[str, str]) -> _Driver | None:
        question = ("compiler", identity, programs[identity], *map(env.get, _STEERING))
        return cache.answer(_Driver, question, lambda: _ask(programs[identity], env))

    installations: dict[str, Compiler] = {}
    for driver in filter(None, child.parallel(ask, programs)):
        installations[driver.installation] = _merged(installations.get(driver.installation), driver.compiler)
    return tuple(installations.values())


def _called_gcc(folder: str, machine: str) -> tuple[dict[str, str], Sources]:
    """The real path of each program in the folder that has one of gcc's names, the plainest first."""
    gcc_name = re.compile(rf"({machine}-[\w-]+-)?(gcc|g\+\+|cc|c\+\+)(-?\d+(\.\d+)*)?")
    paths = [
        os.path.join(folder, name) for name in sorted(filter(gcc_name.fullmatch, names_in(folder)), key=_plainness)
    ]
    sources = [folder, *(source for path in paths for source in real_sources(path))]
    return {path: os.path.realpath(path) for path in filter(is_program, paths)}, sources


def _named(env: Mapping[str, str]) -> Iterator[str]:
    for value in variables.named_compilers(env).values():
        commands = variables.compiler_commands(value)
        paths = (path for command in commands for path in variables.command_paths(command, env))
        if found := next(filter(is_program, paths), None):
            yield found


def _folders(
    envs: Sequence[Mapping[str, str]], prefixes: Sequence[str], python: str | None, root: str, cache: ProbeCache
) -> Iterator[str]:
    for env in envs:
        yield from variables.absolute_entries(env, "PATH")
    yield os.path.join(root, "usr/bin")
    for pattern in _TOOLSETS:
        yield from matching(root, pattern)
    if executable := locate_python(envs[0], python)[0]:
        yield os.path.dirname(executable)
    for prefix in (*variables.absolute_entries(envs[0], "CONDA_PREFIX"), *prefixes):
        yield from (
            os.path.join(prefix, folder) for folder in ("bin", "root/usr/bin") if cache.may_hold(prefix, folder)
        )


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


def _identity(path: str, real: str) -> tuple[str, str]:
    """A key that is equal for links to one program, unless it acts by the name that it is called by."""
    if os.path.basename(real) in variables.COMPILER_LAUNCHERS:
        return real, path
    return real, "c++" if variables.is_cxx_driver(path) else "c"


def _ask(paths: Sequence[str], env: Mapping[str, str]) -> tuple[_Driver | None, Sources]:
    """Run the driver that has these paths. It gives None if it is not gcc or clang."""
    path = paths[0]
    is_cxx = variables.is_cxx_driver(path)
    # The C driver of an installation has nothing to add to what its C++ driver shows, which is slow to ask.
    answer = child.run([path, *(_QUESTION if is_cxx else ["-v", "-c"])], env)
    banner = re.search(r"^(?:.* )?(gcc|clang) version (\d+(?:\.\d+)*)(?!.*compatibility)", answer.stderr, re.M)
    if banner is None:
        return None, None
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
    driver = _Driver(f"{os.path.dirname(real)} {compiler.label} {is_mpi}", compiler)
    is_lasting = answer.ok and is_no_wrapper(path, answer.stderr)
    return driver, _sources(compiler, answer, env) if is_lasting else None


def _sources(compiler: Compiler, answer: child.Result, env: Mapping[str, str]) -> Iterable[str]:
    """The programs that ran, every folder that they searched or read from, and the headers that give versions."""
    searched = ":".join(re.findall(r"^(?:COMPILER|LIBRARY)_PATH=(.*)$", answer.stderr, re.M))
    headers = re.findall(r'^# 1 "(/.+)"', answer.stdout, re.M)
    paths = [
        compiler.path,
        os.path.dirname(os.path.realpath(compiler.path)),
        *loader_sources(env),
        *_PATH_IN_DETAILS.findall(answer.stderr),
        *filter(None, searched.split(":")),
        *map(os.path.dirname, headers),
        *(header for header in headers if header.endswith(("/features.h", "/c++config.h"))),
        *([compiler.libstdcxx.path] if compiler.libstdcxx else []),
    ]
    return (source for path in dict.fromkeys(paths) for source in real_sources(path))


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
