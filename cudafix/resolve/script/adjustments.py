"""Make builds take another C++ standard, further includes and a job limit, without an edit to their files."""

from __future__ import annotations

from collections.abc import Sequence

from cudafix.model.environment import Assign, HostCompilerFlag
from cudafix.model.plan import GeneratedFile
from cudafix.model.toolchain import Compiler
from cudafix.resolve.consumer import NOT_IN_A_FLAG
from cudafix.resolve.context import Context
from cudafix.resolve.project.needs import forced_device_standard, forced_includes, forced_standard
from cudafix.resolve.project.steering import job_limits
from cudafix.resolve.records import Selection
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder


def adjust_builds(context: Context, selection: Selection, draft: Draft) -> None:
    """Add the adjustments to a draft whose compilers are set."""
    request, toolkit, compiler = context.request, selection.toolkit, selection.compiler
    if request.adjustments.jobs:
        draft.settings += job_limits(request.project, request.adjustments.jobs)
    if not (toolkit and compiler):
        return
    headers = forced_includes(context, toolkit, compiler)
    device_flags, why = _flags(context, forced_device_standard(context, toolkit), headers, draft)
    if device_flags:
        draft.settings.append(HostCompilerFlag("NVCC_APPEND_FLAGS", why, device_flags))
    flags, why = _flags(context, forced_standard(context, toolkit), headers, draft)
    if flags:
        draft.assign(why, CUDAFIX_CXX_FLAGS=flags)
    # With the wrapper there from the first try, flags that a retry adds change no command, so ninja keeps its objects.
    if flags or request.adjustments.for_install:
        _wrap_compilers(context, compiler, draft)


def _flags(context: Context, standard: int | None, headers: Sequence[str], draft: Draft) -> tuple[str, str]:
    """The flags that force this standard and these headers, and why."""
    flags = [f"-std=c++{standard}"] if standard else []
    flags += (f"-include {_guarded(context, header, draft)}" for header in headers)
    parts = [f"C++{standard}"] if standard else []
    parts += (f"<{header}>" for header in headers)
    return " ".join(flags), f"{', '.join(parts)}, whatever a build says"


def _guarded(context: Context, header: str, draft: Draft) -> str:
    """A file that includes the header only in the languages that can read it."""
    guard = "__CUDACC__" if header.startswith(("thrust/", "cub/", "cuda")) else "__cplusplus"
    file = GeneratedFile(header, "view/include.h", {"GUARD": (guard,), "HEADER": (header,)})
    folder = generated_folder(context, "include", {}, (file,), forbidden=NOT_IN_A_FLAG, user="nvcc")
    return f"{draft.add(folder)}/{header}"


def _wrap_compilers(context: Context, compiler: Compiler, draft: Draft) -> None:
    """Put a wrapper in CC and CXX, as a build's own flags come after those of CXXFLAGS and would win."""
    names = {"CC": compiler.family, "CXX": "g++" if compiler.family == "gcc" else "clang++"}
    for at, edit in enumerate(draft.settings):
        if isinstance(edit, Assign) and edit.name in names:
            values = {"COMPILER": draft.compilers[edit.name]}
            file = GeneratedFile(names[edit.name], "view/compiler.sh", values, executable=True)
            folder = generated_folder(context, "compiler", {}, (file,), forbidden=NOT_IN_A_FLAG, user="a build")
            draft.settings[at] = Assign(edit.name, f"{draft.add(folder)}/{file.name}", edit.why)
