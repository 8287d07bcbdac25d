"""What an installed torch says of itself in its files."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cudafix.model.python import Torch
from cudafix.probe.libraries import chunks
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.files import read_or_empty

# It starts with a literal, and checks the NUL before that afterwards, which makes the search fast.
_ARCH_LIST = re.compile(rb"sm_(?<=\0sm_)\d{2,3}[af]?(?: (?:sm|compute)_\d{2,3}[af]?)*(?=\0)")


class _Files(NamedTuple):
    """All the files of a torch that are read."""

    version: str = "version.py"
    builder: str = "utils/cpp_extension.py"
    compiler_check: str = "include/c10/util/C++17.h"
    pybind_cast: str = "include/pybind11/cast.h"
    library: str = "lib/libtorch_python.so"


def read_torch(folder: str, cache: ProbeCache) -> Torch | None:
    """What a torch's files say of it; None if the folder is not a torch that could be imported."""
    files = _Files(*(f"{folder}/{name}" for name in _Files()))
    return cache.answer(Torch, ("torch", folder), lambda: (_read(files), files))


def _read(files: _Files) -> Torch | None:
    declared = _assignments(read_or_empty(files.version))
    try:
        version = str(Version(declared.get("__version__", "")))
        cuda = declared.get("cuda") and str(Version(declared["cuda"]))
    except InvalidVersion:
        return None
    if not cuda:
        return Torch(version, rocm="hip" in declared)
    builder = read_or_empty(files.builder)
    standard = re.search(r"-std=c\+\+(\d\d)['\"]", builder)
    min_gcc = re.search(r"__GNUC__ < (\d+)", read_or_empty(files.compiler_check))
    named = _literal_after("named_arches", r"\]\)", builder)
    return Torch(
        version,
        cuda,
        archs=_compiled_archs(files.library),
        accepted_archs=tuple(re.findall(r"\d+\.\d[af]?", _literal_after("supported_arches", r"\]", builder))),
        named_archs=dict(re.findall(r"""\(['"]([\w+]+)['"], ['"]([^'"]+)['"]""", named)),
        accepts_native=bool(re.search(r"""_arch_list == ['"]native""", builder)),
        cxx_standard=int(standard[1]) if standard else 17,
        min_gcc=int(min_gcc[1]) if min_gcc else None,
        gcc_limits=_gcc_limits(builder),
        finds_conda_targets="CONDA_PREFIX" in builder and "targets" in builder,
        waits_on_lock_file="FileBaton(" in builder,
        old_pybind="caster.operator typename" in read_or_empty(files.pybind_cast, 8192),
    )


def _assignments(source: str) -> dict[str, str]:
    """The text constants that a module assigns at its top level."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return {}
    found = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(statement.value, ast.Constant):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name) and isinstance(statement.value.value, str):
                found[target.id] = statement.value.value
    return found


def _literal_after(name: str, closing: str, source: str) -> str:
    """The text of the value given to `name`. Parsing the whole builder would take ten times as long."""
    match = re.search(rf"{name}(?:: \w+)? = (.*?{closing})", source, re.DOTALL)
    return match[1] if match else ""


def _gcc_limits(builder: str) -> dict[str, int]:
    table = _literal_after("CUDA_GCC_VERSIONS", r"\}", builder)
    rows = re.findall(r"""['"](\d+\.\d+)['"]: \(.*, \((\d+), (\d+)[\d, ]*\)\)""", table)
    # The bound is exclusive: (13, 0) allows gcc 12, and the (11, 5, 0) of older releases allows 11.
    return {cuda: int(major) - 1 if minor == "0" else int(major) for cuda, major, minor in rows}


def _compiled_archs(library: str) -> tuple[str, ...]:
    for chunk in chunks(library, near=0.54):
        if lists := _ARCH_LIST.findall(chunk):
            return tuple(max(lists, key=len).decode().split())
    return ()
