"""`cudafix inspect` as a function: read a binary's GPU code, then judge it for the target."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cudafix.api.plan import probe_host
from cudafix.api.request import read_request
from cudafix.binary.gpu_code import Contents, read_files, read_path
from cudafix.data.tables import tables_for
from cudafix.inputs.options import Options
from cudafix.model.binary import Inspection
from cudafix.model.errors import InputError
from cudafix.model.host import Host
from cudafix.probe.linked_libraries import with_needs
from cudafix.probe.python.package_files import PACKAGE_NAME, package_files
from cudafix.resolve.binaries import judge
from cudafix.resolve.target import driver_in_use, target_of
from cudafix.state.memory import recall


def inspect_binary(
    what: str | os.PathLike[str], options: Options | None = None, *, env: Mapping[str, str] | None = None
) -> Inspection:
    """The GPU code of a file, wheel, folder or installed package, and whether it runs on the target."""
    options, env = options or Options(), dict(os.environ) if env is None else env
    request = read_request(options, env)
    path = os.path.expanduser(what)
    is_package = not os.path.lexists(path) and bool(PACKAGE_NAME.fullmatch(path))
    read = None if is_package else read_path(path)
    host = probe_host(options, env=env)
    contents = read or _read_package(path, host, env)
    target = target_of(host, recall(request, host), driver_in_use(host, host.env))
    judged = (
        judge(binary, target, tables_for(request.settings))
        for binary in with_needs(contents, host, is_package=is_package)
    )
    telling = (
        one for one in judged if contents.is_one_file or one.binary.units or one.binary.unreadable or one.problems
    )
    return Inspection(target, tuple(telling))


def _read_package(name: str, host: Host, env: Mapping[str, str]) -> Contents:
    if host.python is None:
        raise InputError(f"{name} is not a file, and there is no Python to look for a package in", "Give --python.")
    return read_files(package_files(host.python.executable, name, env))
