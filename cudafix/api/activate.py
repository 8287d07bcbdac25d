"""Apply a plan to the running process, for notebooks, which cannot source a script."""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace

from cudafix.api.emit import planned_environment
from cudafix.api.plan import Planned, plan_in_full
from cudafix.data.frameworks import FRAMEWORKS, frameworks_among
from cudafix.data.libraries import LIBRARIES
from cudafix.inputs.options import Options
from cudafix.model.libraries import stem
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.system.files import read_or_empty

_DRIVER_PARTS = ("libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4")
_OPENED_BY_NAME = ("libstdc++", *LIBRARIES["nvrtc"].stems, *LIBRARIES["nvvm"].stems)
# Another copy of any other library is usually a wheel's, which works.
_MUST_BE_OURS = ("libcuda", "libstdc++", "libnvJitLink")
_RESTART = "Restart the kernel, and call activate() first."


@record
class Activation:
    plan: Plan
    too_late: tuple[str, ...]
    """What could not take effect in this process, each as a sentence."""

    def __repr__(self) -> str:
        """A notebook prints it, so one line."""
        states = ", ".join(f"{name} {status}" for name, status in self.plan.consumers.items())
        return f"<cudafix: {states}{'; restart the kernel' if self.too_late else ''}>"


def activate(options: Options | None = None) -> Activation:
    """Plan for this very Python and apply the plan here. Call it before importing any framework.

    Blocked consumers, and whatever came too late, are reported as warnings.
    """
    planned = plan_in_full(replace(options or Options(), python=sys.executable), dict(os.environ))
    plan = planned.plan
    env = planned_environment(plan)
    too_late = [*_imported_too_early(plan), *filter(None, map(_load, _libraries_to_load(planned)))]
    for name in set(os.environ) - set(env):
        del os.environ[name]
    os.environ.update(env)
    blocked = (f"{block.consumer} is blocked: {block.headline}. Fix: {block.fix}" for block in plan.blocks)
    for message in (*blocked, *too_late):
        warnings.warn(f"cudafix: {message}", RuntimeWarning, stacklevel=2)
    return Activation(plan, tuple(too_late))


def _imported_too_early(plan: Plan) -> Iterator[str]:
    read_once = {module: names for row in FRAMEWORKS.values() for module, names in row.read_at_import.items()}
    for module, names in read_once.items():
        if module in sys.modules and (changed := [name for name in names if name in plan.changes]):
            yield f"{module} was imported before activate(), and may keep the old {', '.join(changed)}. {_RESTART}"


def _libraries_to_load(planned: Planned) -> Iterator[str]:
    """The loader read LD_LIBRARY_PATH when the process began, but it reuses a library that is already loaded."""
    plan, host = planned.plan, planned.host
    libcuda = host.driver.library_at(next((pick.value for pick in plan.picks if pick.part == "libcuda"), None))
    if libcuda:
        yield libcuda.path
    if "LD_LIBRARY_PATH" not in plan.changes:
        return
    if libcuda:
        yield from (f"{os.path.dirname(libcuda.path)}/{name}" for name in _DRIVER_PARTS if name in libcuda.companions)
    wheels = (tree.lib for tree in host.python.wheels) if host.python else ()
    yield from (f"{lib.path}/{name}" for lib in wheels for name in lib.sonames if stem(name) == "libnvJitLink")
    runtime = (folder for folder in plan.folders if folder.kind == "runtime")
    links = {name: path for folder in runtime for name, path in folder.links.items()}
    wanted = (*_OPENED_BY_NAME, *(name for row in frameworks_among(plan.ready) for name in row.opens_by_name))
    yield from (path for library in wanted for name, path in links.items() if stem(name) == library)


def _load(path: str) -> str | None:
    """Why it cannot take effect, if it cannot."""
    library = stem(os.path.basename(path))
    maps = read_or_empty("/proc/self/maps", 64 << 20).splitlines()
    mapped = {line[line.index("/") :] for line in maps if "/" in line}
    # The mapped file's name goes on from the soname, except libcuda's, which has the driver's version.
    start = "libcuda.so" if library == "libcuda" else os.path.basename(path)
    rivals = {one for one in mapped if os.path.basename(one).startswith(start)}
    if rivals and os.path.realpath(path) not in rivals:
        late = f"{min(rivals)} was loaded before activate(), in place of {path}. {_RESTART}"
        return late if library in _MUST_BE_OURS else None
    try:
        ctypes.CDLL(path)
    except OSError as error:
        return f"{path} could not be loaded: {error}"
    return None
