"""From the picked set to the variables and folders that make builds and programs use it."""

from __future__ import annotations

import os

from cudafix.model import variables
from cudafix.model.environment import HostCompilerFlag, Prepend, Remove
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import short
from cudafix.resolve.consumers import CONSUMERS
from cudafix.resolve.context import Context, reads_nvcc_ccbin
from cudafix.resolve.packages.scope import curing_links
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.archs import parse_cmake_list, parse_torch_list, working_cmake_list
from cudafix.resolve.rules.library_path import Harm, harms
from cudafix.resolve.rules.other_toolkits import removals
from cudafix.resolve.rules.python_parts import unseen_python_headers
from cudafix.resolve.script.adjustments import adjust_builds
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder, unusable_character
from cudafix.resolve.script.libraries import configure_libraries
from cudafix.resolve.script.runtime import runtime_links
from cudafix.resolve.script.view import forbidden_characters, make_view, view_reason

_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDACXX")
_ARCH_VARIABLES = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS")


def compose_script(context: Context, selection: Selection) -> Draft:
    draft = Draft()
    if not selection.consumers:
        return draft
    if context.python and context.python.prefix in context.request.installed_prefixes:
        # Nothing else activates it. This comes first so that the toolkit's bin ends up in front.
        draft.settings.append(Prepend("PATH", f"{context.python.prefix}/bin", "the Python that pixi installed"))
    if selection.toolkit:
        _set_toolkit(context, selection, selection.toolkit, draft)
        _set_archs(context, selection, selection.toolkit, draft)
    else:
        draft.leave("nothing that is ready needs a toolkit", *_TOOLKIT_VARIABLES, *_ARCH_VARIABLES)
    if selection.compiler:
        _set_compiler(context, selection, selection.compiler, draft)
    else:
        draft.leave("nothing that is ready needs a compiler", "CC", "CXX", "CUDAHOSTCXX")
    found = harms(context, wheels_matter=any(consumer.uses_wheels for consumer in selection.consumers))
    _remove_harms(context, found, draft)
    draft.runtime = runtime_links(context, selection, found)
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
    configure_cluster(context, selection, draft)
    _add_search_folders(context, draft)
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
    draft.assign(why, CUDA_HOME=home, CUDA_PATH=home, CUDAToolkit_ROOT=home, CUDACXX=nvcc)
    draft.settings.append(Prepend("PATH", os.path.dirname(nvcc), why))
    draft.settings += removals(context, toolkit)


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


def _set_compiler(context: Context, selection: Selection, compiler: Compiler, draft: Draft) -> None:
    toolkit = selection.toolkit if any(consumer.builds for consumer in selection.consumers) else None
    by_flag = toolkit is not None and not reads_nvcc_ccbin(toolkit)
    forbidden, user = forbidden_characters(selection)
    forbidden += " \t'" * by_flag
    paths = {
        "CC": _own_spelling(context, "CC", compiler) or compiler.cc,
        "CXX": _own_spelling(context, "CXX", compiler) or compiler.cxx,
    }
    drivers = {name: path for name, path in paths.items() if path}
    if any(unusable_character(path, forbidden) for path in drivers.values()):
        names = {"CC": compiler.family, "CXX": "g++" if compiler.family == "gcc" else "clang++"}
        links = {names[name]: path for name, path in drivers.items()}
        folder = draft.add(generated_folder(context, "compiler", links, forbidden=forbidden, user=user))
        drivers = {name: f"{folder}/{names[name]}" for name in drivers}
    if toolkit:
        _set_nvcc_compiler(toolkit, compiler, drivers, draft)
    else:
        draft.assign(compiler.label, **drivers)
    if unseen := unseen_python_headers(context, compiler):
        # Only these: all of /usr/include on CPATH would break the compiler's own sysroot.
        folder = draft.add(generated_folder(context, "include", unseen))
        draft.settings.append(
            Prepend("CPATH", folder, "the compiler would not see all that this Python's Python.h includes")
        )


def _set_nvcc_compiler(toolkit: Toolkit, compiler: Compiler, drivers: dict[str, str], draft: Draft) -> None:
    cxx = drivers["CXX"]
    draft.assign(f"{compiler.label}, one version for C, C++ and nvcc", **drivers, CUDAHOSTCXX=cxx, NVCC_CCBIN=cxx)
    why, flag = "an inherited -ccbin would override that compiler", None
    if not reads_nvcc_ccbin(toolkit):
        why, flag = f"nvcc {short(toolkit.version)} does not read NVCC_CCBIN, and {why}", f"-ccbin={cxx}"
    draft.settings += (HostCompilerFlag("NVCC_PREPEND_FLAGS", why, flag), HostCompilerFlag("NVCC_APPEND_FLAGS", why))


def _own_spelling(context: Context, name: str, compiler: Compiler) -> str | None:
    """The path that the variable already gives, if that is this compiler's driver for the language."""
    path = context.which(context.env.get(name, "")) if context.env.get(name) else None
    is_right_language = path is not None and variables.is_cxx_driver(path) == (name == "CXX")
    return path if path and is_right_language and context.compiler_named(path) == compiler else None


def _remove_harms(context: Context, found: list[Harm], draft: Draft) -> None:
    for folder in {harm.folder.path: harm.folder for harm in found}.values():
        own = [harm for harm in found if harm.folder is folder]
        unrelated = set(folder.names).difference(*(harm.names for harm in own))
        links = {name: os.path.join(folder.path, name) for name in unrelated}
        substitute = draft.add(generated_folder(context, "filtered", links, forbidden=":;")) if links else None
        why = f"a folder {own[0].what}" + ("; its other libraries stay reachable" if links else "")
        draft.settings.append(Remove("LD_LIBRARY_PATH", folder.path, why, substitute))


def _add_search_folders(context: Context, draft: Draft) -> None:
    if draft.tools or draft.tool_files:
        tools = draft.add(generated_folder(context, "tools", draft.tools, tuple(draft.tool_files)))
        names = ", ".join([*draft.tools, *(file.name for file in draft.tool_files)])
        draft.settings.append(Prepend("PATH", tools, f"{names}, and nothing else"))
    if draft.runtime:
        runtime = draft.add(generated_folder(context, "runtime", draft.runtime, forbidden=":;"))
        why = "only the libraries that programs would not otherwise find"
        draft.settings.append(Prepend("LD_LIBRARY_PATH", runtime, why))
    elif not any(setting.name == "LD_LIBRARY_PATH" for setting in draft.settings):
        draft.leave("the loader already finds the right libraries", "LD_LIBRARY_PATH")


def configure_cluster(context: Context, selection: Selection, draft: Draft) -> None:
    """Single files are linked, never the module's folders, which may also hold stubs or another compiler."""
    if compiler := selection.compiler:
        for links, paths in ((draft.tools, compiler.needed_programs), (draft.runtime, compiler.needed_libraries)):
            for path in paths:
                links.setdefault(os.path.basename(path), path)
