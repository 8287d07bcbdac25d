"""Probe this machine as the request asks: where to search, which Python to serve, and the modules."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cudafix.data.tables import tables_for
from cudafix.inputs.options import Options
from cudafix.model.cluster import ModuleFinds
from cudafix.model.environment import users_own
from cudafix.model.errors import InputError
from cudafix.model.host import Host
from cudafix.model.project import Adjustments, Project
from cudafix.model.python import TorchModule
from cudafix.model.reporter import Reporter
from cudafix.model.request import Request
from cudafix.probe import probe
from cudafix.probe.packages import with_packages
from cudafix.probe.python import locate_python
from cudafix.probe.python.module_needs import read_needs, recalled_needs
from cudafix.resolve.project.steering import steering_names
from cudafix.state import changes
from cudafix.state.memory import installed_prefixes, proven_folders
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.undo_record import following_modules


def probe_here(options: Options, request: Request, env: Mapping[str, str]) -> Host:
    """This machine, with the served Python and its packages. A change that a killed run left is first taken back."""
    if changes.unsettled(request.home):
        from cudafix.install.wheels.transaction import recover_killed

        recover_killed(request.home, Reporter(options.progress))
    env = following_modules(env)
    search = _folders_to_search(request, env)
    chosen = _python_to_serve(options, request.project, env)
    needs = recalled_needs(locate_python(env, chosen)[0], env, request.home)
    host = probe(
        env,
        python=chosen,
        needs=needs,
        cache=ProbeCache.in_home(request.home, refresh=options.refresh),
        search=search,
        compilers=list(filter(os.path.isfile, _pinned_paths(request))),
        modules=_modules(options, request, env),
        tables=tables_for(request.settings),
        variables=steering_names(request.project) if request.project or request.adjustments != Adjustments() else (),
    )
    if host.python is None:
        return host
    from_modules = needs or read_needs(host.python, host.loader, users_own(env), request.home, options.refresh)
    python, python_env = replace(host.python, from_modules=from_modules), needs.added_to(env) if needs else env
    python = with_packages(python, python_env, host.system.machine, request.home, refresh=options.refresh)
    return replace(host, python=python)


def _folders_to_search(request: Request, env: Mapping[str, str]) -> list[str]:
    """Where to look besides the usual places: by the flags, the variable, the settings and earlier runs."""
    for folder in request.search:
        if not os.path.isdir(folder):
            raise InputError(f"--search {folder} is not a folder")
    # Other machines may share this variable and the settings, and lack some of their folders.
    by_variable = map(os.path.expanduser, env.get("CUDAFIX_SEARCH_PATH", "").split(":"))
    return [
        *request.search,
        *filter(os.path.isabs, by_variable),
        *request.settings.search,
        *filter(os.path.isabs, request.settings.preferred_toolkits),
        *filter(os.path.isdir, _pinned_paths(request)),
        *installed_prefixes(request.home),
        *proven_folders(request.home),
    ]


def _pinned_paths(request: Request) -> Iterator[str]:
    """The values of --toolkit and --gcc that are paths, which must exist."""
    for flag, pin in (("--toolkit", request.toolkit), ("--gcc", request.gcc)):
        if pin and os.path.isabs(pin):
            if not os.path.exists(pin):
                raise InputError(f"{flag} {pin} does not exist")
            yield pin


def _python_to_serve(options: Options, project: Project | None, env: Mapping[str, str]) -> str | None:
    """The Python that is named, else the project's own unless another environment is active."""
    if options.python:
        return os.path.expanduser(options.python)
    is_active = env.get("VIRTUAL_ENV") or env.get("CONDA_PREFIX")
    return project.python if project and (project.pixi_manifest or not is_active) else None


def torch_modules(options: Options, request: Request, env: Mapping[str, str]) -> tuple[TorchModule, ...]:
    """The builds of PyTorch that the site's modules give."""
    finds = _modules(options, request, env, torches=True)
    return finds.torches if finds else ()


def _modules(
    options: Options, request: Request, env: Mapping[str, str], *, torches: bool = False
) -> ModuleFinds | None:
    if not (request.settings.use_modules and env.get("MODULEPATH")):
        return None
    from cudafix.probe.modules import probe_modules

    return probe_modules(
        users_own(env),
        request.home,
        extra_names=request.settings.module_names,
        torches=torches,
        refresh=options.refresh,
        reporter=Reporter(options.progress),
    )
