"""What `apply` has learnt and installed, handed to later runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from cudafix.data.frameworks import frameworks_among
from cudafix.model import variables
from cudafix.model.digests import fingerprint
from cudafix.model.driver import Gpu
from cudafix.model.environment import users_own
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.model.request import Node, Outcome, Request
from cudafix.model.versions import VersionText
from cudafix.state import stored
from cudafix.state.home import KEPT, OUTCOMES, TARGETS
from cudafix.state.prefixes import all_installed
from cudafix.system.stamps import stamp

_BUILD_VARIABLES = (*variables.NVCC_FLAG_VARIABLES, *variables.INCLUDE_VARIABLES, "LIBRARY_PATH")


@record
class Trial:
    """One set's outcome, and what it is evidence for."""

    outcome: Outcome
    passed: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    """These and `passed` are consumers that build with the set."""
    scope: tuple[str, ...] = ()
    """What --for named."""
    parts: str = ""
    """A digest of the parts as they were."""
    search: tuple[str, ...] = ()
    """For a set that passed: the folders of --search, without which a later run might not find it."""


@record
class _Trials:
    trials: tuple[Trial, ...] = ()


@record
class _Target:
    driver: VersionText | None = None
    gpus: tuple[Gpu, ...] = ()
    nodes: tuple[Node, ...] = ()


@record
class KeptFile:
    path: str


def installed_prefixes(home: str) -> list[str]:
    """The folders that `apply --pixi` filled, which every probe searches."""
    return [installed.prefix for installed in all_installed(home).values() if os.path.isdir(installed.prefix)]


def proven_folders(home: str) -> list[str]:
    """The folders that --search named when a set passed, which every probe searches."""
    return list(filter(os.path.isdir, dict.fromkeys(folder for trial in _all_trials(home) for folder in trial.search)))


def recall(request: Request, host: Host) -> Request:
    """The request with the outcomes that still hold, and the last target if it names none."""
    is_unknown = not (host.driver.has_device or _names_target(request))
    if is_unknown and (last := stored.load(_Target, _target_path(request, host))):
        origin = "the last cudafix apply"
        request = replace(request, driver=last.driver, gpus=last.gpus, nodes=last.nodes, target_origin=origin)
    holding = [trial for trial in _trials(request, host) if trial.parts == _parts(host, trial.outcome)]
    proven = [trial.outcome for trial in holding if trial.outcome.proven and _vouches_for(trial, request, host)][-1:]
    failed = [trial.outcome for trial in holding if _rules_out(trial, request, bool(proven))]
    shared = (*request.installed_prefixes, *installed_prefixes(request.home))
    return replace(request, outcomes=(*failed, *proven), installed_prefixes=shared)


def remember(request: Request, host: Host, trial: Trial) -> None:
    """Store a trial, and forget the ones that it makes obsolete."""
    trials = _trials(request, host)
    # The set may have been found in a folder that an earlier run was given.
    known = (old for old in _all_trials(request.home) if _is_same_set(old, trial))
    search = dict.fromkeys([*(folder for old in known for folder in old.search), *request.search])
    new = replace(
        trial,
        scope=request.consumers,
        parts=_parts(host, trial.outcome),
        search=tuple(search) if trial.outcome.proven else (),
    )
    if new not in trials[-1:]:
        kept = [old for old in trials if not _supersedes(new, old)]
        stored.save(_trials_path(request, host), _Trials((*kept, new)))


def remember_target(request: Request, host: Host) -> None:
    if _names_target(request):
        stored.save(_target_path(request, host), _Target(request.driver, request.gpus, request.nodes))


def note_kept_file(home: str, path: str) -> None:
    """Remember a script, modulefile or kernel spec that the user was given, whose views `clean` must keep."""
    path = os.path.abspath(path)
    stored.save(stored.record_path(home, KEPT, path), KeptFile(path))


def _names_target(request: Request) -> bool:
    return bool(request.driver or request.gpus or request.nodes)


def _vouches_for(trial: Trial, request: Request, host: Host) -> bool:
    """Whether a proven trial covers the consumers that this request asks for."""
    installed = frameworks_among(host.python.modules if host.python else ())
    hardest = [row.builder for row in installed if row.builder] or ["nvcc"]
    return trial.scope == request.consumers or set(request.consumers or hardest) <= set(trial.passed)


def _rules_out(trial: Trial, request: Request, has_proven_set: bool) -> bool:
    """Whether a trial's failure keeps its set from being chosen for this request.

    A set that failed one consumer stays available to another that it served, unless a proven set is known.
    """
    asked, failed = set(request.consumers), set(trial.failed)
    failures_that_matter = failed & asked if asked else failed
    if not failures_that_matter:
        return False
    served_nobody = not trial.passed
    failed_all_that_is_asked = bool(asked) and asked <= failed
    return served_nobody or failed_all_that_is_asked or has_proven_set


def _supersedes(new: Trial, old: Trial) -> bool:
    """Whether a new trial makes an old one obsolete, so that the old one is forgotten."""
    is_same_scope = new.scope == old.scope
    if not _is_same_set(new, old):
        # Each scope has one proven set: the latest.
        return is_same_scope and new.outcome.proven and old.outcome.proven
    if new.outcome.proven == old.outcome.proven:
        return is_same_scope
    return _contradicts(new, old)


def _is_same_set(new: Trial, old: Trial) -> bool:
    return (new.outcome.toolkit, new.outcome.compiler) == (old.outcome.toolkit, old.outcome.compiler)


def _contradicts(new: Trial, old: Trial) -> bool:
    """Whether some consumer passed in one of the trials and failed in the other."""
    return bool(set(new.passed) & set(old.failed) or set(new.failed) & set(old.passed))


def _trials(request: Request, host: Host) -> Sequence[Trial]:
    return (stored.load(_Trials, _trials_path(request, host)) or _Trials()).trials


def _all_trials(home: str) -> list[Trial]:
    """The trials of every Python and target."""
    return [trial for found in stored.load_all(_Trials, home, OUTCOMES).values() for trial in found.trials]


def _target_path(request: Request, host: Host) -> str:
    return stored.record_path(request.home, TARGETS, host.python and host.python.prefix)


def _trials_path(request: Request, host: Host) -> str:
    """The file that holds the trials for this Python and target.

    The machine is no part of its name, so a GPU node finds what a login node learnt for it.
    """
    drivers = [node.host.driver for node in request.nodes] or [host.driver]
    versions = {request.driver} if request.driver else {driver.version for driver in drivers}
    gpus = request.gpus or [gpu for driver in drivers for gpu in driver.usable_gpus]
    target = sorted(filter(None, versions)), sorted({gpu.sm for gpu in gpus if gpu.sm}), request.force_arch
    return stored.record_path(request.home, OUTCOMES, (host.python and host.python.prefix, target))


def _parts(host: Host, outcome: Outcome) -> str:
    """A digest of everything that an outcome depends on, which changes when the outcome may no longer hold."""
    toolkit = next((toolkit for toolkit in host.toolkits if toolkit.root == outcome.toolkit), None)
    compiler = next((compiler for compiler in host.compilers if compiler.path == outcome.compiler), None)
    programs = [*(toolkit.programs.values() if toolkit else ()), *((compiler.cc, compiler.cxx) if compiler else ())]
    # A failure may be the doing of the user's own flags, so it lasts only while they do.
    env = {} if outcome.proven else users_own(host.env)
    return fingerprint(
        toolkit and (toolkit.version, toolkit.part_versions, toolkit.includes, toolkit.libraries),
        compiler and (compiler.version, compiler.glibc),
        [found and (found.size, found.modified_ns // 10**9) for found in map(stamp, filter(None, programs))],
        host.python and (host.python.version, host.python.packages, host.python.torch and host.python.torch.version),
        [env.get(name) for name in _BUILD_VARIABLES],
    )
