"""Options and settings -> the Request and the Host that the resolver is given."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace

from cudafix.data.frameworks import CONSUMER_NAMES
from cudafix.data.tables import tables_for
from cudafix.inputs import values as parse
from cudafix.inputs.build_flags import parse_adjustments
from cudafix.inputs.library_flag import parse_libraries
from cudafix.inputs.options import Options
from cudafix.inputs.settings_file import read_settings
from cudafix.inputs.snapshot_file import read_snapshot
from cudafix.model.cluster import ModuleFinds, Slurm, SubmitRule
from cudafix.model.environment import users_own
from cudafix.model.errors import InputError
from cudafix.model.host import Host
from cudafix.model.project import Adjustments, Project
from cudafix.model.python import TorchModule
from cudafix.model.reporter import Reporter
from cudafix.model.request import Node, Request
from cudafix.model.settings import Settings
from cudafix.probe import probe
from cudafix.probe.packages import with_packages
from cudafix.probe.python import locate_python
from cudafix.probe.python.module_needs import read_needs, recalled_needs
from cudafix.resolve.project.steering import steering_names
from cudafix.state import changes
from cudafix.state.home import home_folder
from cudafix.state.memory import installed_prefixes, proven_folders
from cudafix.state.probe_cache import ProbeCache
from cudafix.system.undo_record import following_modules

Environment = Mapping[str, str]


def read_request(options: Options, env: Environment) -> Request:
    """Check every option and setting, before anything slow is done."""
    settings = read_settings(env)
    tables = tables_for(settings)
    toolkit, gcc = options.toolkit and options.toolkit.removesuffix("/bin/nvcc"), options.gcc
    if gcc and "clang" in gcc and "/" not in gcc:
        gcc = shutil.which(gcc, path=env.get("PATH", "")) or gcc
    project = _project(options)
    return Request(
        home=home_folder(env),
        consumers=parse.parse_consumers(options.consumers, CONSUMER_NAMES),
        libraries=(*parse_libraries(options.libraries), *(project.libraries if project else ())),
        project=project,
        adjustments=parse_adjustments(options),
        toolkit=None if toolkit is None else parse.parse_pin("--toolkit", toolkit, "cuda"),
        gcc=None if gcc is None else parse.parse_pin("--gcc", gcc, r"gcc|g\+\+"),
        driver=None if options.driver is None else parse.parse_driver(options.driver, tables),
        gpus=parse.parse_gpus(options.gpus, tables),
        nodes=tuple(Node(path, read_snapshot(os.path.expanduser(path), tables)) for path in options.hosts),
        force_arch=options.force_arch,
        search=tuple(map(parse.absolute, options.search)),
        slurm=_slurm(options, settings),
        settings=settings,
        flags=options.as_flags(),
    )


def _project(options: Options) -> Project | None:
    if options.project is None:
        return None
    if not options.project.strip():
        raise InputError("--project is empty")
    from cudafix.project import read_project

    return read_project(parse.absolute(options.project))


def _python_to_serve(options: Options, project: Project | None, env: Environment) -> str | None:
    """The Python that is named, else the project's own unless another environment is active."""
    if options.python:
        return os.path.expanduser(options.python)
    is_active = env.get("VIRTUAL_ENV") or env.get("CONDA_PREFIX")
    return project.python if project and (project.pixi_manifest or not is_active) else None


def _slurm(options: Options, settings: Settings) -> Slurm | None:
    partitions = parse.parse_partitions(options.partitions)
    if not (partitions or options.slurm):
        if options.srun_args or options.queue_wait or options.wake or options.submit:
            raise InputError("--srun-arg, --queue-wait, --wake and --submit need --slurm or --partition")
        return None
    if options.driver or options.gpus:
        hint = "Leave out --driver and --gpu, or use them alone."
        raise InputError("--slurm and --partition take the driver and the GPUs from the nodes", hint)
    for_all = SubmitRule(parse.parse_srun_args(settings.srun_args), settings.omitted_flags)
    typed = SubmitRule(parse.parse_srun_args(options.srun_args))
    return Slurm(
        rules=(for_all, *settings.gpu_rules, *settings.partition_rules, typed),
        wait=options.queue_wait or settings.queue_wait,
        wake=options.wake,
        submit=options.submit,
        partitions=partitions,
    )


def probe_here(options: Options, request: Request, env: Environment) -> Host:
    if changes.unsettled(request.home):
        from cudafix.install.wheels.transaction import recover_killed

        recover_killed(request.home, Reporter(options.progress))
    settings, env = request.settings, following_modules(env)
    search = [parse.absolute(folder) for folder in options.search]
    for folder in search:
        if not os.path.isdir(folder):
            raise InputError(f"--search {folder} is not a folder")
    # Other machines may share this variable and the settings, and lack some of their folders.
    search += filter(os.path.isabs, map(os.path.expanduser, env.get("CUDAFIX_SEARCH_PATH", "").split(":")))
    search += (*settings.search, *filter(os.path.isabs, settings.preferred_toolkits))
    pins = {"--toolkit": request.toolkit, "--gcc": request.gcc}
    paths = {flag: pin for flag, pin in pins.items() if pin and os.path.isabs(pin)}
    for flag, path in paths.items():
        if not os.path.exists(path):
            raise InputError(f"{flag} {path} does not exist")
    search += [*filter(os.path.isdir, paths.values()), *installed_prefixes(request.home), *proven_folders(request.home)]
    chosen = _python_to_serve(options, request.project, env)
    needs = recalled_needs(locate_python(env, chosen)[0], env, request.home)
    host = probe(
        env,
        python=chosen,
        needs=needs,
        cache=ProbeCache.in_home(request.home, refresh=options.refresh),
        search=search,
        compilers=list(filter(os.path.isfile, paths.values())),
        modules=_modules(options, settings, request.home, env),
        tables=tables_for(settings),
        variables=steering_names(request.project) if request.project or request.adjustments != Adjustments() else (),
    )
    if host.python is None:
        return host
    from_modules = needs or read_needs(host.python, host.loader, users_own(env), request.home, options.refresh)
    python, python_env = replace(host.python, from_modules=from_modules), needs.added_to(env) if needs else env
    python = with_packages(python, python_env, host.system.machine, request.home, refresh=options.refresh)
    return replace(host, python=python)


def torch_modules(options: Options, request: Request, env: Environment) -> tuple[TorchModule, ...]:
    """The builds of PyTorch that the site's modules give."""
    finds = _modules(options, request.settings, request.home, env, torches=True)
    return finds.torches if finds else ()


def _modules(
    options: Options, settings: Settings, home: str, env: Environment, *, torches: bool = False
) -> ModuleFinds | None:
    if not (settings.use_modules and env.get("MODULEPATH")):
        return None
    from cudafix.probe.modules import probe_modules

    names = settings.module_names
    return probe_modules(
        users_own(env),
        home,
        extra_names=names,
        torches=torches,
        refresh=options.refresh,
        reporter=Reporter(options.progress),
    )


def with_slurm_nodes(options: Options, request: Request, host: Host, env: Environment, *, offline: bool) -> Request:
    from cudafix.api.cluster.snapshots import with_nodes

    return with_nodes(request, host, env, Reporter(options.progress), refresh=options.refresh, offline=offline)
