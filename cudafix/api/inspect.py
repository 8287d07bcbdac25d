"""`cudafix inspect` as a function: read a binary's GPU code, then judge it for the target."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from cudafix.api.plan import or_ours, probe_host
from cudafix.api.request import read_request
from cudafix.binary.gpu_code import Contents, read_files, read_path
from cudafix.inputs.options import Options
from cudafix.model.binary import Binary, Inspection, Judged
from cudafix.model.errors import InputError
from cudafix.model.fix import pasteable
from cudafix.model.host import Host
from cudafix.model.plan import Target
from cudafix.probe.linked_libraries import with_linked_libraries
from cudafix.probe.python.package_files import PACKAGE_NAME, package_files
from cudafix.resolve import resolve
from cudafix.resolve.binaries import judge
from cudafix.resolve.context import Context
from cudafix.resolve.installable.forward_compat import ways_to_a_newer_driver
from cudafix.resolve.rules.forward_compat import present_compat_libraries
from cudafix.state.memory import recall


def inspect_binary(
    what: str | os.PathLike[str], options: Options | None = None, *, env: Mapping[str, str] | None = None
) -> Inspection:
    """The GPU code of a file, wheel, folder or installed package, and whether it runs on the target."""
    options, env = options or Options(), or_ours(env)
    request = read_request(options, env)
    path = os.path.expanduser(what)
    is_package = not os.path.lexists(path) and bool(PACKAGE_NAME.fullmatch(path))
    read = None if is_package else read_path(path)
    host = probe_host(options, env=env)
    contents = read or _read_package(path, host, env)
    request = recall(request, host)
    context = Context.of(host, request, host.env)
    has_compat = present_compat_libraries(host, request, context.target)
    planned = resolve(host, request).target if has_compat else context.target
    if not planned.local:
        # No environment stands there to be judged, so it is judged as under the script.
        context = replace(context, target=planned)
    judged = (
        _judged(binary, context, planned) for binary in with_linked_libraries(contents, host, is_package=is_package)
    )
    telling = (
        one for one in judged if contents.is_one_file or one.binary.units or one.binary.unreadable or one.problems
    )
    return Inspection(context.target, tuple(telling))


def _judged(binary: Binary, context: Context, planned: Target) -> Judged:
    """The binary's verdicts, with forward compatibility as the first fix where that makes it run."""
    judged = judge(binary, context.target, context.tables)
    if judged.worst.verdict != "fails":
        return judged
    for target, fix in ways_to_a_newer_driver(context, planned):
        if judge(binary, target, context.tables).worst.verdict != "fails":
            action = fix.action.carrying(context.request.flags)
            text = pasteable(fix.text, action)
            outcomes = (
                replace(outcome, fix=f"{text}    or: {outcome.fix}", action=action) if outcome.fix else outcome
                for outcome in judged.outcomes
            )
            return replace(judged, outcomes=tuple(outcomes))
    return judged


def _read_package(name: str, host: Host, env: Mapping[str, str]) -> Contents:
    if host.python is None:
        raise InputError(f"{name} is not a file, and there is no Python to look for a package in", "Give --python.")
    return read_files(package_files(host.python.executable, name, env))
