"""Rules that come from the request rather than from CUDA: pins, bans, nodes and past failures."""

from __future__ import annotations

import os
import re

from cudafix.model.finding import Objection
from cudafix.model.request import Node, Outcome
from cudafix.model.toolchain import Compiler, Toolkit
from cudafix.model.versions import matches
from cudafix.resolve.context import Context


def _is_version(pin: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)*", pin))


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


def names_toolkit(context: Context, name: str, toolkit: Toolkit) -> bool:
    """Whether a version, or a folder that holds or leads to a toolkit, means this one."""
    if _is_version(name):
        return matches(toolkit.version, name)
    if reached := context.toolkit_at(name):
        return toolkit.root == (reached.view_of or reached.root)
    below = (nvcc.toolkit for nvcc in context.host.nvccs if _is_within(nvcc.path, name))
    return toolkit.root in below


def _names_compiler(name: str, compiler: Compiler) -> bool:
    if _is_version(name):
        return compiler.family == "gcc" and matches(compiler.version, name)
    return any(_is_within(path, name) for path in (compiler.cc, compiler.cxx, *compiler.aliases) if path)


def toolkit_eligibility(context: Context, toolkit: Toolkit) -> Objection | None:
    """What the request has against a toolkit: a pin, a ban, a node that lacks it, or a past failure."""
    request = context.request
    if request.toolkit and not names_toolkit(context, request.toolkit, toolkit):
        return Objection("pin", "pin-not-found", f"is not the pinned --toolkit {request.toolkit}")
    is_banned = any(names_toolkit(context, ban, toolkit) for ban in request.settings.banned_toolkits)
    if is_banned and not request.toolkit:
        return Objection("settings", "toolkit-banned", "is banned in the settings")
    for node in nodes_to_check(context, toolkit.root):
        there = next((one for one in node.host.toolkits if one.root == toolkit.root), None)
        if there is None:
            return _absent(f"was not found on {node.name}")
        if there.version != toolkit.version:
            return _absent(f"is {there.version} on {node.name}")
        if lacking := [part for part in there.missing if part not in toolkit.missing]:
            return _absent(f"lacks {', '.join(lacking)} on {node.name}")
    return past_failure(context, toolkit, None)


def compiler_eligibility(context: Context, compiler: Compiler) -> Objection | None:
    """What the request has against a compiler: a pin, a node that lacks it, or a past failure."""
    request = context.request
    if request.gcc and not _names_compiler(request.gcc, compiler):
        return Objection("pin", "pin-not-found", f"is not the pinned --gcc {request.gcc}")
    if compiler.family == "clang" and not request.gcc and compiler.path not in context.compilers_in_use:
        return Objection("compiler-pair", "host-compiler-missing", "is used only if CC or --gcc names it")
    for node in nodes_to_check(context, compiler.path):
        if objection := _compiler_on(node, compiler):
            return objection
    return past_failure(context, None, compiler)


def _compiler_on(node: Node, compiler: Compiler) -> Objection | None:
    same = (one for one in node.host.compilers if compiler.path in (one.path, *one.aliases))
    there = next((one for one in same if one.major == compiler.major), None)
    if there is None:
        return _absent(f"was not found on {node.name}")
    known = (*there.needed_programs, *there.needed_libraries)
    for path in (*compiler.needed_programs, *compiler.needed_libraries):
        if not (path in known or node.host.has(path)):
            return _absent(f"needs {path}, which was not found on {node.name}")
    # A node is asked with no module loaded, so a compiler that needs its module's libraries fails there.
    if there.problem and not (compiler.problem or compiler.needed_libraries):
        return _absent(f"does not work on {node.name}: {there.problem}")
    return None


def _absent(reason: str) -> Objection:
    return Objection("every-node", "part-missing-on-node", reason)


def nodes_to_check(context: Context, path: str) -> tuple[Node, ...]:
    """The nodes whose snapshots must show this part. What cudafix installs is taken to be on them all."""
    is_ours = any(_is_within(path, prefix) for prefix in context.request.installed_prefixes)
    if is_ours or context.judges_offers:
        return ()
    # Pasted output says nothing of a machine's files.
    return tuple(node for node in context.request.nodes if not node.host.is_partial)


def outcome_of(context: Context, toolkit: Toolkit | None, compiler: Compiler | None) -> Outcome | None:
    key = (toolkit and toolkit.root, compiler and compiler.path)
    return next((one for one in context.request.outcomes if (one.toolkit, one.compiler) == key), None)


def past_failure(context: Context, toolkit: Toolkit | None, compiler: Compiler | None) -> Objection | None:
    outcome = outcome_of(context, toolkit, compiler)
    if outcome and not outcome.proven:
        return Objection("tried", "failed-before", f"failed when it was tried: {outcome.detail}")
    return None
