"""From the picked set to the variables and folders that make builds and programs use it."""

from __future__ import annotations

import os

from cudafix.model import variables
from cudafix.model.environment import Prepend, split_host_compiler
from cudafix.model.toolchain import Toolkit
from cudafix.resolve.consumers import CONSUMERS
from cudafix.resolve.context import Context
from cudafix.resolve.packages.scope import curing_links
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.arch_flags import arch_flag_edits, without_arch_flags
from cudafix.resolve.rules.archs import parse_cmake_list, parse_torch_list, working_cmake_list
from cudafix.resolve.rules.site_python import needs_to_carry, python_edits
from cudafix.resolve.rules.stray_values import stray_value_edits
from cudafix.resolve.script.adjustments import adjust_builds
from cudafix.resolve.script.build_paths import outrank_other_toolkits
from cudafix.resolve.script.compilers import set_compilers
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder, unusable_character
from cudafix.resolve.script.jit_caches import separate_jit_caches
from cudafix.resolve.script.libraries import configure_libraries
from cudafix.resolve.script.library_path import begin_library_path, finish_library_path
from cudafix.resolve.script.view import forbidden_characters, make_view, view_reason

_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDACXX")
_ARCH_VARIABLES = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS")


def compose_script(context: Context, selection: Selection) -> Draft:
    """Every change and folder of the script for this set."""
    draft = Draft()
    if not selection.consumers:
        return draft
    if context.python and context.python.prefix in context.request.installed_prefixes:
        # Nothing else activates it. This comes first so that the toolkit's bin ends up in front.
        draft.settings.append(Prepend("PATH", f"{context.python.prefix}/bin", "the Python that pixi installed"))
    draft.settings += python_edits(needs_to_carry(context))
    if selection.toolkit:
        _set_toolkit(context, selection, selection.toolkit, draft)
        _set_archs(context, selection, selection.toolkit, draft)
    else:
        draft.leave("nothing that is ready needs a toolkit", *_TOOLKIT_VARIABLES, *_ARCH_VARIABLES)
    if selection.compiler:
        set_compilers(context, selection, selection.compiler, draft)
    else:
        draft.leave("nothing that is ready needs a compiler", "CC", "CXX", "CUDAHOSTCXX")
    draft.settings += stray_value_edits(context, selection.consumers, selection.toolkit)
    begin_library_path(context, selection, draft)
    draft.runtime = curing_links(context) | draft.runtime
    for consumer in selection.consumers:
        consumer.configure(context, selection, draft)
    configure_libraries(context, selection, draft)
    adjust_builds(context, selection, draft)
    for consumer in CONSUMERS:
        if not consumer.is_installed(context):
            draft.leave("their frameworks are not installed", *consumer.own_variables)
        elif not selection.serves(consumer.name):
            draft.leave(f"{consumer.name} is not served", *consumer.own_variables)
    _link_module_needs(context, selection, draft)
    separate_jit_caches(context, selection, draft)
    _add_tools(context, draft)
    finish_library_path(context, selection, draft)
    return draft


def _set_toolkit(context: Context, selection: Selection, toolkit: Toolkit, draft: Draft) -> None:
    why = f"CUDA {toolkit.version} at {toolkit.root}"
    if reason := view_reason(context, selection, toolkit):
        home = draft.add(make_view(context, selection, toolkit))
        why += f", through a view: {reason}"
    else:
        home = _present_name(context, selection, toolkit) or toolkit.root
    draft.cuda_home = home
    nvcc = os.path.join(home, "bin/nvcc")
    draft.assign(
        why, CUDA_HOME=home, CUDA_PATH=home, CUDAToolkit_ROOT=home, CUDACXX=" ".join([nvcc, *_kept_flags(context)])
    )
    draft.settings.append(Prepend("PATH", os.path.dirname(nvcc), why))
    outrank_other_toolkits(context, toolkit, home, draft)


def _kept_flags(context: Context) -> list[str]:
    """The user's flags in CUDACXX, less a masked secret and those that would override the picked set."""
    value = context.env.get("CUDACXX", "")
    flags = without_arch_flags(value.removeprefix(variables.nvcc_program(value)))
    return [word for word in split_host_compiler(flags)[1] if not word.endswith(f"={variables.MASKED}")]


def _present_name(context: Context, selection: Selection, toolkit: Toolkit) -> str | None:
    """The user's own name for the toolkit, such as /usr/local/cuda, if it leads straight there."""
    on_path = os.path.dirname(os.path.dirname(context.which("nvcc") or ""))
    for home in filter(None, (*map(context.env.get, variables.HOME_VARIABLES), on_path)):
        nvcc = context.nvcc_at(f"{home}/bin/nvcc")
        is_direct = nvcc and nvcc.kind == "real" and nvcc.toolkit == toolkit.root
        is_whole = context.host.has(os.path.normpath(f"{home}/lib64/libcudart.so"))
        if is_direct and is_whole and not unusable_character(home, forbidden_characters(selection)[0]):
            return home
    return None


def _set_archs(context: Context, selection: Selection, toolkit: Toolkit, draft: Draft) -> None:
    assert selection.arch_choice is not None
    archs, present = selection.archs, context.env
    torch_list = ";".join(arch.torch for arch in archs)
    if selection.arch_choice.kept and (own := present.get("TORCH_CUDA_ARCH_LIST")):
        torch_list = own if parse_torch_list(own, context.torch) == archs else torch_list
    working = working_cmake_list(context, toolkit)
    cmake_list = ";".join(arch.cmake for arch in working or archs)
    if working and parse_cmake_list(present["CUDAARCHS"], toolkit) == working:
        cmake_list = present["CUDAARCHS"]
    why = f"GPU architectures: {selection.arch_choice.reason}"
    draft.assign(why, TORCH_CUDA_ARCH_LIST=torch_list, CUDAARCHS=cmake_list)
    draft.settings += arch_flag_edits(context, toolkit, archs)


def _add_tools(context: Context, draft: Draft) -> None:
    if draft.tools or draft.tool_files:
        tools = draft.add(generated_folder(context, "tools", draft.tools, tuple(draft.tool_files)))
        names = ", ".join([*draft.tools, *(file.name for file in draft.tool_files)])
        draft.settings.append(Prepend("PATH", tools, f"{names}, and nothing else"))


def _link_module_needs(context: Context, selection: Selection, draft: Draft) -> None:
    """Link what the compiler and the Python need of their modules: single files, as a folder may also hold stubs."""
    if compiler := selection.compiler:
        for links, paths in ((draft.tools, compiler.needed_programs), (draft.runtime, compiler.needed_libraries)):
            for path in paths:
                links.setdefault(os.path.basename(path), path)
    for path in needs_to_carry(context).libraries:
        draft.runtime.setdefault(os.path.basename(path), path)
