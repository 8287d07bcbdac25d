"""The GPU architectures that variables of nvcc flags ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cudafix.model import variables
from cudafix.model.arch import Arch
from cudafix.model.environment import DropFlag
from cudafix.model.finding import Finding, Objection, fault
from cudafix.model.toolchain import Toolkit
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import default_archs, list_objection, parse_cmake_list, visible_archs
from cudafix.resolve.rules.toolchain import driver_shortfall

_FLAG = re.compile(
    r"(?<!\S)(?:(?P<arch>-arch|--gpu-architecture)|(?P<code>-code|--gpu-code)|-gencode|--generate-code)"
    r"(?:=| +)(?P<value>\S+)"
)
_NAME = re.compile(r"(?<!\w)(?:sm|compute|lto)_\d{2,3}[af]?(?!\w)")
# nvcc reads the first two together. Each of the others is some build's whole list.
_GROUPS = (variables.NVCC_FLAG_VARIABLES, *((name,) for name in variables.BUILD_FLAG_VARIABLES))


def nvcc_is_given_archs(context: Context) -> bool:
    """Whether the environment replaces a bare nvcc's default architecture."""
    return bool(_flags(context, variables.NVCC_FLAG_VARIABLES))


def arch_flag_faults(context: Context, toolkit: Toolkit, *, must_run: bool) -> Iterator[Finding]:
    """Flags that nvcc refuses; with `must_run`, also those that give the target no code."""
    for names in _GROUPS:
        flags = _flags(context, names)
        if objection := _objection(context, toolkit, flags, must_run=must_run and _is_whole_list(context, names)):
            subject = " with ".join(dict.fromkeys(name for name, _ in flags))
            yield fault(objection.cause, f"{subject} {objection.reason}.")


def arch_flag_edits(context: Context, toolkit: Toolkit, archs: Sequence[Arch]) -> Iterator[DropFlag]:
    """The edits that put the target's architectures in place of a list that fails. Other flags stay."""
    ours = " ".join(flag for arch in archs for flag in arch.nvcc_flags)
    for names in _GROUPS:
        flags = _flags(context, names)
        if objection := _objection(context, toolkit, flags, must_run=_is_whole_list(context, names)):
            spellings = list(dict.fromkeys((name, flag[0]) for name, flag in flags))
            why = f"its list of architectures {objection.reason}"
            # The last to go brings ours, which an earlier edit might otherwise match.
            yield from (DropFlag(name, flag, why) for name, flag in spellings[:-1])
            yield DropFlag(*spellings[-1], why, ours)


def without_arch_flags(flags: str) -> str:
    return _FLAG.sub("", flags)


def _flags(context: Context, names: Sequence[str]) -> list[tuple[str, re.Match[str]]]:
    return [(name, flag) for name in names for flag in _FLAG.finditer(context.env.get(name, ""))]


def _is_whole_list(context: Context, names: Sequence[str]) -> bool:
    """Whether a build gets no other architectures. CMake adds those of CUDAARCHS to CUDAFLAGS."""
    return "CUDAFLAGS" not in names or not context.env.get("CUDAARCHS")


def _objection(
    context: Context, toolkit: Toolkit, flags: Sequence[tuple[str, re.Match[str]]], *, must_run: bool
) -> Objection | None:
    try:
        built = _built(context, toolkit, [flag for _, flag in flags])
    except ValueError as refused:
        return Objection("gpu-architecture", "arch-list-malformed", f"has {refused}, which names no architecture")
    named = [_arch(name) for _, flag in flags for name in _NAME.findall(flag["value"])]
    if unknown := [arch for arch in named if toolkit.gpu_codes and arch.code not in toolkit.gpu_codes]:
        return list_objection(unknown, toolkit, context)
    if not (must_run and built) or toolkit.forces_archs or driver_shortfall(context, toolkit.version):
        return None
    return list_objection(built, toolkit, context)


def _built(context: Context, toolkit: Toolkit, flags: Sequence[re.Match[str]]) -> list[Arch]:
    """The code that these flags give. ValueError names a flag that nvcc would refuse."""
    listed: list[Arch] = []
    shorthand: list[Arch] = []
    for flag in flags:
        value = flag["value"].strip("\"'")
        codes = [_arch(name) for name in _NAME.findall(value.rpartition("code=")[2])]
        if flag["arch"] and value in ("all", "all-major"):
            shorthand = list(parse_cmake_list(value, toolkit))
        elif flag["arch"] and value == "native":
            shorthand = visible_archs(context) or list(default_archs(toolkit))
        elif not codes:
            raise ValueError(flag[0])
        elif flag["arch"]:
            shorthand = [arch.with_ptx(True) for arch in codes]
        else:
            listed += codes
    # With -code, -arch names only the source of that code.
    return listed if any(flag["code"] for flag in flags) else [*listed, *shorthand]


def _arch(name: str) -> Arch:
    return Arch.parse(name.replace("lto_", "sm_"))
