"""CC, CXX and nvcc's host compiler: the picked version, beneath whatever the user has put around theirs."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace

from cudafix.model import variables
from cudafix.model.environment import HostCompilerFlag, Prepend
from cudafix.model.plan import GeneratedFile
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import short
from cudafix.resolve.consumer import NOT_IN_A_FLAG
from cudafix.resolve.context import Context, reads_nvcc_ccbin
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.eligibility import past_failure
from cudafix.resolve.rules.served_python import unseen_python_headers
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder, unusable_character
from cudafix.resolve.script.view import forbidden_characters

_FOR_NVCC = ("CUDAHOSTCXX", "NVCC_CCBIN")


@record
class _Command:
    """What one variable is to run."""

    words: tuple[str, ...]
    steering: tuple[str, str] | None = None
    """The variable that points its wrapper at the picked compiler, and the value."""
    first_on_path: str | None = None
    """A folder that does the same for a wrapper that takes its compiler from PATH."""


def set_compilers(context: Context, selection: Selection, compiler: Compiler, draft: Draft) -> None:
    toolkit = selection.toolkit if any(consumer.builds for consumer in selection.consumers) else None
    commands = {
        name: _command(context, selection, compiler, name, value, draft)
        for name, value in _users_choices(context, toolkit).items()
        if _driver(compiler, is_cxx=name != "CC")
    }
    draft.compilers = {name: _spelled(context, selection, compiler, name, commands, draft) for name in commands}
    values = {name: " ".join(words) for name, words in draft.compilers.items()}
    draft.assign(f"{compiler.label}, one version for C, C++ and nvcc" if toolkit else compiler.label, **values)
    steering = dict(command.steering for command in commands.values() if command.steering)
    draft.assign(f"points your compiler wrapper at {compiler.label}", **steering)
    if toolkit:
        _replace_ccbin(context, toolkit, values["NVCC_CCBIN"], draft)
    if unseen := unseen_python_headers(context, compiler):
        # Only these: all of /usr/include on CPATH would break the compiler's own sysroot.
        folder = draft.add(generated_folder(context, "include", unseen))
        why = "the compiler would not see all that this Python's Python.h includes"
        draft.settings.append(Prepend("CPATH", folder, why))
    _warn_of_hidden_system(context, compiler, draft)


def _users_choices(context: Context, toolkit: Toolkit | None) -> dict[str, str]:
    """Each variable to set, with what it runs now; empty if the user has named nothing."""
    choices = {name: context.env.get(name, "") for name in ("CC", "CXX")}
    if toolkit:
        named = variables.named_compilers(context.env)
        sources = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN")
        for_nvcc = next(filter(None, map(named.get, sources)), "")
        for_cmake = named.get("CUDAHOSTCXX") or named.get("CUDAFLAGS") or for_nvcc
        choices |= {"CUDAHOSTCXX": for_cmake, "NVCC_CCBIN": for_nvcc}
    return choices


def _driver(compiler: Compiler, *, is_cxx: bool) -> str:
    """The picked compiler's program for a language. If the pick is MPI's wrapper, the compiler beneath it."""
    path = (compiler.cxx if is_cxx else compiler.cc) or ""
    wrapper = compiler.wrappers.get(path)
    return wrapper.beneath if wrapper and wrapper.steered_by in variables.WRAPPER_VARIABLES else path


def _bare_driver(compiler: Compiler, *, is_cxx: bool) -> str:
    """The program to point a wrapper at. It must not itself be one that can be steered, or the two could loop."""
    path = _driver(compiler, is_cxx=is_cxx)
    wrapper = compiler.wrappers.get(path)
    return wrapper.beneath if wrapper and wrapper.steered_by else path


def _without_secrets(name: str, flags: list[str], draft: Draft) -> list[str]:
    """A compiler's flags less those whose value the probe masked, with a warning for each."""
    secrets = [flag for flag in flags if flag.endswith(f"={variables.MASKED}")]
    for secret in secrets:
        message = f"{name} loses {secret}, as cudafix writes no value that may be a secret into a script."
        draft.warn(message, "Put that flag in CFLAGS or CXXFLAGS, which the script keeps.")
    return [flag for flag in flags if flag not in secrets]


def _command(context: Context, selection: Selection, picked: Compiler, name: str, value: str, draft: Draft) -> _Command:
    """What one variable is to run: as much of its present value as can stay around the picked compiler."""
    plain = _driver(picked, is_cxx=name != "CC")
    path, found = context.compiler_path(value) if value.strip() else None, context.compiler_named(value)
    if path is None:
        return _Command((plain,))
    launchers, flags = context.words_around_compiler(value)
    flags = _without_secrets(name, flags, draft)
    kept, wrapper = _Command((*launchers, path, *flags)), context.wrapper_at(path)
    if found is None:
        if not _must_fit(context, selection, name, None):
            return kept
        _warn_of_replacement(name, value, "is neither gcc nor clang", picked, draft)
        return _Command((plain,))
    is_picked = found.matches(picked) and not found.problem
    if is_picked and found.path != picked.path and past_failure(context, selection.toolkit, found):
        # The compiler beneath is the same, so it is the wrapper that failed.
        _warn_of_replacement(name, value, "failed when it was tried", picked, draft)
        return _Command((*launchers, plain, *flags))
    if wrapper is None or wrapper.launcher:
        if is_picked and variables.is_cxx_driver(path) == (name != "CC"):
            return kept
        own_launcher = [wrapper.launcher] if wrapper and wrapper.launcher else []
        return _Command((*launchers, *own_launcher, plain, *flags))
    if is_picked and wrapper.steered_by not in set(variables.WRAPPER_VARIABLES) & set(context.env):
        return kept
    if wrapper.steered_by:
        target = _bare_driver(picked, is_cxx=variables.is_cxx_driver(path))
        if wrapper.steered_by != "PATH":
            return replace(kept, steering=(wrapper.steered_by, target))
        folder = generated_folder(context, "compiler", {os.path.basename(wrapper.beneath): target})
        return replace(kept, first_on_path=draft.add(folder))
    if not _must_fit(context, selection, name, found):
        return kept
    _warn_of_replacement(name, value, f"runs {found.label} and cannot be pointed at another", picked, draft)
    return _Command((*launchers, plain, *flags))


def _must_fit(context: Context, selection: Selection, name: str, compiler: Compiler | None) -> bool:
    """Whether a consumer would fail if this variable kept a compiler other than the pick."""
    users = [consumer for consumer in selection.consumers if consumer.runs_cc]
    if name in _FOR_NVCC or compiler is None:
        return name in _FOR_NVCC or bool(users)
    if name == "CC" and any(consumer.builds for consumer in users):
        return True
    return any(any(consumer.compiler_objections(context, selection.toolkit, compiler)) for consumer in users)


def _spelled(
    context: Context, selection: Selection, picked: Compiler, name: str, commands: dict[str, _Command], draft: Draft
) -> tuple[str, ...]:
    """The variable's words: the command's if every reader can take them, else a generated program that runs them."""
    command, toolkit = commands[name], selection.toolkit
    forbidden, user = forbidden_characters(selection)
    if toolkit and "NVCC_CCBIN" in commands and not reads_nvcc_ccbin(toolkit):
        # The path will stand among nvcc's flags.
        forbidden += NOT_IN_A_FLAG
    takes_words = name not in _FOR_NVCC and not any(consumer.runs_cc for consumer in selection.consumers)
    is_plain = len(command.words) == 1 or (takes_words and shlex.join(command.words) == " ".join(command.words))
    if is_plain and not command.first_on_path and not unusable_character("".join(command.words), forbidden):
        return command.words
    steering = ["env", "=".join(command.steering)] if command.steering else []
    first = (f"{command.first_on_path}:",) if command.first_on_path else ()
    # Not plain gcc or g++, which a wrapper beneath may look for on PATH.
    program = "host-" + (picked.family if name == "CC" else {"gcc": "g++", "clang": "clang++"}[picked.family])
    values = {"FIRST_ON_PATH": first, "COMMAND": (*steering, *command.words)}
    file = GeneratedFile(program, "view/command.sh", values, executable=True)
    folder = generated_folder(context, "compiler", {}, (file,), forbidden=forbidden, user=user)
    return (f"{draft.add(folder)}/{program}",)


def _replace_ccbin(context: Context, toolkit: Toolkit, cxx: str, draft: Draft) -> None:
    why, flag = "an inherited -ccbin would override that compiler", None
    if not reads_nvcc_ccbin(toolkit):
        why, flag = f"nvcc {short(toolkit.version)} does not read NVCC_CCBIN, and {why}", f"-ccbin={cxx}"
    draft.settings += (HostCompilerFlag("NVCC_PREPEND_FLAGS", why, flag), HostCompilerFlag("NVCC_APPEND_FLAGS", why))
    named = variables.compiler_settings(context.env)
    draft.settings += (HostCompilerFlag(name, why) for name in variables.BUILD_FLAG_VARIABLES if name in named)


def _warn_of_replacement(name: str, value: str, reason: str, picked: Compiler, draft: Draft) -> None:
    draft.warn(
        f"{value} {reason}, so {name} becomes plain {picked.label}. "
        f"A build that needs what {value} adds, such as MPI's mpi.h, will stop working.",
        f"Give such a build {name}={shlex.quote(value)}, or load the module of a gcc that fits.",
    )


def _warn_of_hidden_system(context: Context, picked: Compiler, draft: Draft) -> None:
    """Warn that a compiler with its own sysroot takes over. To mix the system's glibc into that would break it."""
    value = context.env.get("CC") or ("cc" if context.which("cc") else "gcc")
    before, path = context.compiler_named(value), context.compiler_path(value)
    if picked.own_sysroot and path and before and not before.own_sysroot:
        draft.warn(
            f"CC and CXX become {picked.label} at {os.path.dirname(picked.path)}, which does not see the headers "
            "in /usr/include or the system's libraries. A build that needs one, such as zlib.h, will stop working.",
            f"Give such a build CC={shlex.quote(path)}, or install the library beside that compiler.",
        )
