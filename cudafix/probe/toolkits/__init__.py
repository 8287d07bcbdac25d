"""Describe each toolkit by asking its own files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cudafix.data import fact
from cudafix.data.tables import Tables
from cudafix.model.libraries import Listing
from cudafix.model.plan import VIEW_MARKER
from cudafix.model.toolchain import Nvcc, Toolkit
from cudafix.model.variables import RUNTIME_HEADER, command_paths
from cudafix.probe.libraries import embedded_release, list_folder, with_versions
from cudafix.probe.python.wheels import installed_packages, with_wheel_versions
from cudafix.probe.sources import loader_sources, toolkit_sources
from cudafix.probe.toolkits.layouts import Folders, extras_of, folders_of, is_cuda_program
from cudafix.probe.toolkits.nvcc import trace_nvcc
from cudafix.probe.toolkits.ptxas_nvrtc import gpu_codes, steering, tool_version
from cudafix.state.probe_cache import ProbeCache, Sources
from cudafix.system import child
from cudafix.system.files import is_program, is_script, names_in, read_or_empty

_NEEDED_PROGRAMS = ("cicc", "ptxas", "cudafe++", "fatbinary", "nvlink")
_NEEDED_ARCHIVES = ("libcudart_static.a", "libcudadevrt.a")
_FOREIGN_PROGRAMS = ("python3", "gcc", "sh")


def probe_toolkits(
    places: Mapping[str, str], env: Mapping[str, str], machine: str, cache: ProbeCache
) -> tuple[tuple[Toolkit, ...], tuple[Nvcc, ...]]:
    """The toolkits behind these nvcc files, and what each file turned out to be."""
    traced = child.parallel(lambda path: trace_nvcc(path, env, cache), places)
    found_by: dict[str, str] = {}
    for nvcc, real in traced:
        if real:
            found_by.setdefault(real, places[nvcc.path])
    for real in list(found_by):
        root = os.path.dirname(os.path.dirname(real))
        behind = _marker(root).get("toolkit") if cache.may_hold(root, VIEW_MARKER) else None
        if isinstance(behind, str) and is_program(f"{behind}/bin/nvcc"):
            found_by.setdefault(f"{behind}/bin/nvcc", "a cudafix view")

    def describe(nvcc: str) -> Toolkit | str:
        found = cache.answer(Toolkit, ("toolkit", nvcc, *steering(env)), lambda: _ask(nvcc, env, machine))
        if isinstance(found, str):
            return found
        return replace(found, found_by=found_by[nvcc], default_compiler=_debian_compiler(found, env))

    answers = child.parallel(describe, found_by)
    described = dict(zip(found_by, answers, strict=True))
    nvccs = []
    for nvcc, real in traced:
        answer = described[real] if real else None
        if isinstance(answer, str):
            nvccs.append(replace(nvcc, kind="broken", detail=answer))
        else:
            nvccs.append(replace(nvcc, toolkit=answer.root if answer else None))
    return tuple(answer for answer in answers if isinstance(answer, Toolkit)), tuple(nvccs)


def _ask(nvcc: str, env: Mapping[str, str], machine: str) -> tuple[Toolkit | str, Sources]:
    """The toolkit and its sources. It has none if a program of it failed, or is a script that may run anything."""
    toolkit = _describe(nvcc, env, machine)
    if isinstance(toolkit, str) or not toolkit.gpu_codes or is_script(nvcc):
        return toolkit, None
    ptxas = toolkit.programs.get("ptxas")
    if ptxas and (is_script(ptxas) or "ptxas" not in toolkit.part_versions):
        return toolkit, None
    return toolkit, (*toolkit_sources(toolkit), *loader_sources(env))


def _describe(nvcc: str, env: Mapping[str, str], machine: str) -> Toolkit | str:
    """The toolkit, or why its nvcc does not answer."""
    version, complaint = tool_version(nvcc, env)
    if version is None:
        return complaint
    folders = folders_of(nvcc, machine)
    programs = _programs(folders)
    includes = tuple(list_folder(folder, folders.is_header) for folder in folders.includes)
    libraries = _libraries(folders)
    usage = child.run([nvcc, "--help"], env).stdout
    max_gcc, max_clang = _compiler_limits(read_or_empty(f"{folders.includes[0]}/crt/host_config.h"))
    libnvvm = (list_folder(folder, re.compile(r"libnvvm\.so").match) for folder in folders.libnvvm)
    marker = _marker(folders.root)
    return Toolkit(
        root=folders.root,
        version=version,
        layout=folders.layout,
        programs=programs,
        includes=includes,
        libraries=libraries,
        libdevice=folders.libdevice if names_in(folders.libdevice) else None,
        libnvvm=next((listing for listing in libnvvm if listing.names), None),
        stubs=next(filter(os.path.isdir, (f"{folder}/stubs" for folder in folders.libraries)), None),
        extras={} if marker else extras_of(folders),
        gpu_codes=gpu_codes(usage),
        standards=tuple(sorted({int(year) for year in re.findall(r"'c\+\+([1-9]\d)'", usage)})),
        max_gcc=max_gcc,
        max_clang=max_clang,
        part_versions=_part_versions(folders, programs, env),
        throwing_math=_throwing_math(read_or_empty(f"{folders.includes[0]}/crt/math_functions.h")),
        missing=_missing(folders, programs, includes[0], libraries[0]),
        self_contained=_is_self_contained(folders),
        links_unaided=_links_unaided(folders),
        view_of=marker.get("toolkit"),
        wrapper_archs=tuple(marker.get("archs", ())),
        forces_archs=bool(marker.get("force")),
    )


def with_gaps_filled(toolkit: Toolkit, tables: Tables) -> Toolkit:
    """The toolkit, with its release's row standing in for whatever it did not say of itself."""
    row = tables.release_of(toolkit.version)
    if row is None:
        return toolkit
    return replace(
        toolkit,
        gpu_codes=toolkit.gpu_codes or tables.codes_of(row.cuda),
        max_gcc=toolkit.max_gcc or row.max_gcc,
        max_clang=toolkit.max_clang or row.max_clang,
    )


def _marker(root: str) -> dict[str, Any]:
    try:
        marker = json.loads(read_or_empty(f"{root}/{VIEW_MARKER}") or "{}")
    except ValueError:
        return {}
    return marker if isinstance(marker, dict) else {}


def _programs(folders: Folders) -> dict[str, str]:
    programs: dict[str, str] = {}
    for folder in folders.bins:
        for name in filter(is_cuda_program, names_in(folder)):
            programs.setdefault(name, f"{folder}/{name}")
    programs["cicc"] = folders.cicc
    return {name: path for name, path in programs.items() if os.path.exists(path)}


def _libraries(folders: Folders) -> tuple[Listing, ...]:
    listings = tuple(with_versions(list_folder(folder, folders.is_library)) for folder in folders.libraries)
    if folders.layout != "wheel":
        return listings
    return (with_wheel_versions(listings[0], _wheel_packages(folders)),)


def _wheel_packages(folders: Folders) -> dict[str, str]:
    return installed_packages([os.path.dirname(os.path.dirname(folders.root))])


def _compiler_limits(host_config: str) -> tuple[int | None, int | None]:
    gcc = re.search(r"#if __GNUC__ > (\d+)", host_config)
    # Earlier clang tests in the file are for other platforms.
    clang = re.findall(r"__clang_major__ >= +(\d+)", host_config)
    return int(gcc[1]) if gcc else None, int(clang[-1]) - 1 if clang else None


def _throwing_math(header: str) -> tuple[str, ...]:
    return tuple(name for name in fact("glibc_declares") if f" {name}(double x);" in header)


def headers_release(include: str) -> str | None:
    found = re.search(
        r"#define\s+CUDART_VERSION\s+(\d+)(\d\d)\d\b", read_or_empty(f"{include}/cuda_runtime_api.h", 32768)
    )
    return f"{found[1]}.{int(found[2])}" if found else None


def _part_versions(folders: Folders, programs: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    parts = {
        "ptxas": tool_version(programs["ptxas"], env)[0] if "ptxas" in programs else None,
        "cicc": embedded_release(folders.cicc),
        "headers": headers_release(folders.includes[0]),
        "crt": _wheel_packages(folders).get("nvidia-cuda-crt") if folders.layout == "wheel" else None,
    }
    return {name: version for name, version in parts.items() if version}


def _missing(folders: Folders, programs: Mapping[str, str], include: Listing, lib: Listing) -> tuple[str, ...]:
    return (
        *(name for name in _NEEDED_PROGRAMS if name not in programs),
        *(name for name in (RUNTIME_HEADER, "crt") if name not in include.names),
        *(name for name in _NEEDED_ARCHIVES if name not in lib.names),
        *(() if names_in(folders.libdevice) else ("libdevice",)),
    )


def _is_self_contained(folders: Folders) -> bool:
    root = folders.root
    return (
        folders.layout == "standard"
        and all(os.path.exists(f"{root}/{part}") for part in ("lib64/libcudart.so", "include/crt"))
        and not any(os.path.exists(f"{root}/bin/{name}") for name in _FOREIGN_PROGRAMS)
    )


def _links_unaided(folders: Folders) -> bool:
    """The 13.0 wheel's profile looks in lib64, which the wheel does not have."""
    wants_lib64 = "lib$(_TARGET_SIZE_)" in read_or_empty(f"{folders.root}/bin/nvcc.profile")
    return not wants_lib64 or any(os.path.isdir(f"{folders.root}/{name}") for name in ("lib64", "targets"))


def _debian_compiler(toolkit: Toolkit, env: Mapping[str, str]) -> str | None:
    """Debian puts a g++ beside nvcc that runs the newest allowed one."""
    wrapper = read_or_empty(f"{toolkit.root}/bin/g++", 65536) if toolkit.layout == "debian" else ""
    names = re.findall(r"prog=(g\+\+-\d+)", wrapper)
    return next((path for name in names for path in command_paths(name, env) if is_program(path)), None)
