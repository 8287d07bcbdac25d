"""The toolkits and compilers behind modules. A name only nominates: what counts is what a load gives."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cudafix.model import variables
from cudafix.model.cluster import ModuleFinds
from cudafix.model.environment import path_entries
from cudafix.model.libraries import LibraryCopy
from cudafix.model.python import Python, TorchModule
from cudafix.model.reporter import SILENT, Reporter
from cudafix.model.toolchain import Compiler, Nvcc, Toolkit
from cudafix.probe.compilers import compilers_among
from cudafix.probe.library_copies import Place, find_copies, named_prefixes
from cudafix.probe.locations import pointed_at
from cudafix.probe.modules.tool import find_module_tool
from cudafix.probe.modules.walk import Loaded, Walk
from cudafix.probe.python import probe_python
from cudafix.probe.toolkits import probe_toolkits
from cudafix.state.module_cache import cached_finds, keep_finds
from cudafix.state.probe_cache import ProbeCache
from cudafix.system import child
from cudafix.system.files import is_program, read_or_empty
from cudafix.system.stamps import probing_code, stamps_of

_BINUTILS = ("as", "ld", "ld.bfd", "ld.gold", "ar", "ranlib", "nm", "strip", "objcopy", "objdump")
# Every program loads these, so a compiler's older copy must not get in front of the system's.
_COMMON_RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1")


def probe_modules(
    env: Mapping[str, str],
    home: str,
    *,
    extra_names: Sequence[str] = (),
    refresh: bool = False,
    reporter: Reporter = SILENT,
    torches: bool = False,
) -> ModuleFinds:
    """The toolkits, compilers and libraries behind modules; with `torches`, the builds of PyTorch instead."""
    tool, machine = find_module_tool(env), os.uname().machine
    if tool is None:
        return ModuleFinds()
    # Machines that share a home folder may differ in what their system lets a compiler do.
    key = [
        probing_code(),
        tool.command,
        env.get("MODULEPATH"),
        extra_names,
        torches,
        machine,
        read_or_empty("/etc/os-release"),
    ]
    if not refresh and (finds := cached_finds(home, key)):
        return finds
    reporter.say("Reading the modules; what they give is kept until a modulefile changes.")
    walk = Walk(tool, extra_names, torches)
    walk.explore(env)
    # The fewer modules it takes, the more it is this one that gives the part.
    loads = sorted(walk.loaded, key=lambda load: len(path_entries(load.env, "LOADEDMODULES")))
    if torches:
        found = child.parallel(_torch_of, [load for load in loads if load.is_torch])
        finds = ModuleFinds(torches=tuple(filter(None, found)))
        keep_finds(home, key, finds, walk.stamps)
        return finds
    places = {path: load for load in reversed(loads) for path, _ in pointed_at(_given(load, walk.base), ProbeCache())}
    toolkits, nvccs = _toolkits(places, walk.base, machine)
    finds = ModuleFinds(
        toolkits,
        nvccs,
        _compilers(loads, walk.base, machine),
        walk.failures,
        _libraries(loads, walk.base, toolkits, machine),
    )
    added = (folder for load in loads for folder in variables.gained_entries("PATH", walk.base, load.env))
    keep_finds(home, key, finds, stamps_of([*places, *added, *_files_of(finds)]) | walk.stamps)
    return finds


def _torch_of(loaded: Loaded) -> TorchModule | None:
    python = probe_python(loaded.env, None)
    if isinstance(python, Python) and python.torch:
        return TorchModule(loaded.chain, python.version, python.torch)
    return None


def _given(loaded: Loaded, base: Mapping[str, str]) -> dict[str, str]:
    """The variables that a load changed, with only its own entries of PATH."""
    changed = {name: value for name, value in loaded.env.items() if base.get(name) != value}
    return changed | {"PATH": ":".join(variables.gained_entries("PATH", base, loaded.env))}


def _toolkits(
    places: Mapping[str, Loaded], base: Mapping[str, str], machine: str
) -> tuple[tuple[Toolkit, ...], tuple[Nvcc, ...]]:
    toolkits, nvccs = probe_toolkits(
        dict.fromkeys(filter(os.path.lexists, places), "a module"), base, machine, ProbeCache()
    )
    chains = {nvcc.toolkit: places[nvcc.path].chain for nvcc in nvccs}
    # A modulefile from `cudafix emit` gives a view, and the toolkit behind that has no module of its own.
    return tuple(replace(toolkit, modules=chains.get(toolkit.root, ())) for toolkit in toolkits), nvccs


def _libraries(
    loads: Sequence[Loaded], base: Mapping[str, str], toolkits: Sequence[Toolkit], machine: str
) -> tuple[LibraryCopy, ...]:
    """The libraries that the modules give apart from a toolkit."""
    places = [
        Place(prefix, "module", " ".join(load.chain))
        for load in loads
        for prefix, _ in named_prefixes(_given(load, base))
        if not any(f"{os.path.realpath(prefix)}/".startswith(f"{toolkit.root}/") for toolkit in toolkits)
    ]
    return find_copies(places, machine, ProbeCache())


def _compilers(loads: Sequence[Loaded], base: Mapping[str, str], machine: str) -> tuple[Compiler, ...]:
    # GCCcore and GCC give one compiler, but only GCC brings its binutils.
    givers: dict[str, Loaded] = {}
    for loaded in sorted(loads, key=lambda load: not _binutils(load, base)):
        for folder in variables.gained_entries("PATH", base, loaded.env):
            givers.setdefault(folder, loaded)

    def in_folder(folder: str) -> list[Compiler]:
        loaded = givers[folder]
        # Not its LIBRARY_PATH or CPATH, which the script does not carry over.
        env = {**base, **{name: loaded.env.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH")}}
        return [
            _with_needs(compiler, loaded, base)
            for compiler in compilers_among([], [folder], env, machine, ProbeCache())
        ]

    return tuple(compiler for found in child.parallel(in_folder, givers) for compiler in found)


def _binutils(loaded: Loaded, base: Mapping[str, str]) -> tuple[str, ...]:
    folders = variables.gained_entries("PATH", base, loaded.env)
    found = (next(filter(is_program, (f"{folder}/{name}" for folder in folders)), None) for name in _BINUTILS)
    return tuple(filter(None, found))


def _with_needs(compiler: Compiler, loaded: Loaded, base: Mapping[str, str]) -> Compiler:
    """The compiler with its modules, and the programs and libraries that it takes from them."""
    programs = _binutils(loaded, base)
    libraries: tuple[str, ...] = ()
    if folders := variables.gained_entries("LD_LIBRARY_PATH", base, loaded.env):
        env = {**base, "LD_LIBRARY_PATH": ":".join(folders)}
        inner = child.run([compiler.path, "-print-prog-name=cc1plus"], env).stdout.strip()
        libraries = _unfound_without(folders, [compiler.path, *filter(os.path.isabs, [inner]), *programs], base)
    return replace(compiler, modules=loaded.chain, needed_programs=programs, needed_libraries=libraries)


def _unfound_without(folders: Sequence[str], programs: Sequence[str], base: Mapping[str, str]) -> tuple[str, ...]:
    """The libraries in these folders that the programs need, and that the system lacks or has too old."""
    ldd = shutil.which("ldd", path=os.defpath) or "ldd"
    bare = child.run([ldd, *programs], base)
    if "not found" not in bare.stdout + bare.stderr:
        return ()
    too_old = set(re.findall(r"/([^/\s]+): version `[^']*' not found", bare.stdout + bare.stderr))
    served = {*_resolved(bare.stdout), *_COMMON_RUNTIMES} - too_old
    needed = _resolved(child.run([ldd, *programs], {**base, "LD_LIBRARY_PATH": ":".join(folders)}).stdout)
    return tuple(path for name, path in needed.items() if name not in served and os.path.dirname(path) in folders)


def _resolved(listing: str) -> dict[str, str]:
    return dict(re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE))


def _files_of(finds: ModuleFinds) -> Iterator[str]:
    """The files and folders whose change would make these finds stale."""
    for toolkit in finds.toolkits:
        yield from (toolkit.root, toolkit.nvcc, *(listing.path for listing in (*toolkit.includes, *toolkit.libraries)))
        yield from filter(None, (toolkit.libdevice, toolkit.programs.get("ptxas"), toolkit.programs.get("cicc")))
    for copy in finds.libraries:
        yield from filter(None, (copy.include.path, copy.lib.path))
    for compiler in finds.compilers:
        yield from filter(None, (compiler.cc, compiler.cxx, *compiler.needed_programs, *compiler.needed_libraries))
