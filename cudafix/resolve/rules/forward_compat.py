"""Which of the target's machines a forward-compatibility libcuda serves."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from cudafix.data.forward_compat import models_left_out, takes_compat
from cudafix.data.tables import Tables, tables_for
from cudafix.model.driver import Driver, DriverLibrary, ForwardCompat
from cudafix.model.host import Host
from cudafix.model.plan import Target
from cudafix.model.request import Request
from cudafix.model.versions import major, version


def with_compat(target: Target, host: Host, request: Request, library: DriverLibrary) -> Target:
    """The target as it is with this library, which each machine loads only if it serves that machine's driver."""
    machines, tables = _machines(target, host, request), tables_for(request.settings)
    if not (library.cuda and machines):
        return target
    served = {major(machine.version or "0") for machine in machines if _serves(library, machine, tables)}
    refused = {major(machine.version or "0") for machine in machines if not _serves(library, machine, tables)}
    branches = {*served, *_older_branches(library)} - refused
    if not served & branches:
        return target
    reached = (library.cuda if major(machine.version or "0") in branches else machine.cuda for machine in machines)
    here = host.driver
    compat = ForwardCompat(
        folder=os.path.dirname(library.path),
        cuda=library.cuda,
        branches=tuple(sorted(branches)),
        serves_here=here.has_device and major(here.version or "0") in branches and _serves(library, here, tables),
        models_left_out=models_left_out(library.cuda),
        witnesses=tuple(m.witness for m in (here, *machines) if m.witness and major(m.version or "0") in branches),
    )
    return replace(target, cuda=min(filter(None, reached), key=version), compat=compat)


def present_compat_libraries(host: Host, request: Request, target: Target) -> list[DriverLibrary]:
    """The installed libraries that would raise the target's CUDA version, oldest first."""
    # Nothing is loaded because a file says so: only nodes that cudafix probed itself are believed.
    drivers = [host.driver, *(node.host.driver for node in request.nodes if node.probed)]
    found = {library.path: library for driver in drivers for library in driver.libraries if library.kind == "compat"}
    useful = (library for library in found.values() if raises_cuda(target, host, request, library))
    return sorted(useful, key=lambda library: version(library.cuda or "0"))


def raises_cuda(target: Target, host: Host, request: Request, library: DriverLibrary) -> bool:
    """Whether the whole target would support a newer CUDA with this library, and could load it."""
    is_shared = not library.path or is_installed_by_us(library, request)
    needing = (node.host.driver for node in request.nodes if _is_older(node.host.driver.cuda, library.cuda))
    if ":" in library.path or not (is_shared or all(driver.library_at(library.path) for driver in needing)):
        return False
    return _is_older(target.cuda, with_compat(target, host, request, library).cuda)


def is_installed_by_us(library: DriverLibrary, request: Request) -> bool:
    return library.path.startswith(tuple(f"{prefix}/" for prefix in request.installed_prefixes))


def doubt_about_gpus(target: Target) -> str | None:
    """On what it depends whether the target's GPUs can use forward compatibility; None if they all can."""
    unsure = dict.fromkeys(gpu.name for gpu in target.gpus if takes_compat(gpu) == "depends")
    if target.gpus and not unsure:
        return None
    which = f"the card behind {', '.join(unsure)}" if unsure else "the GPU"
    return f"That depends on {which}: data-centre and some server RTX cards can use it, GeForce cards cannot."


def is_safe_to_prefer(target: Target) -> bool:
    """Whether forward compatibility may be used where nothing is blocked: cuInit tries it, or the GPUs are known."""
    return target.local or doubt_about_gpus(target) is None


def _machines(target: Target, host: Host, request: Request) -> Sequence[Driver]:
    """The driver of each kind of machine that the target stands for."""
    if request.driver:
        return [Driver("ok", request.driver, tables_for(request.settings).cuda_of_driver(request.driver), target.gpus)]
    drivers = [node.host.driver for node in request.nodes] or [host.driver]
    found = [driver for driver in drivers if driver.has_device and driver.version]
    if request.gpus and not target.local:
        return [Driver("ok", driver.version, driver.cuda, request.gpus) for driver in found]
    return found


def _serves(library: DriverLibrary, machine: Driver, tables: Tables) -> bool:
    """Whether the library works on that machine: by cuInit if it was tried there, else by its note."""
    if not _is_older(machine.cuda, library.cuda):
        return False
    tried = machine.library_at(library.path)
    if tried and (tried.status is not None or tried.error):
        return tried.works
    oldest_gpu = tables.oldest_gpu(library.cuda or "0")
    fit = all(takes_compat(gpu) != "no" and (gpu.sm or oldest_gpu) >= oldest_gpu for gpu in machine.usable_gpus)
    return fit and major(machine.version or "0") in _older_branches(library)


def _older_branches(library: DriverLibrary) -> list[int]:
    """The note's branches but the library's own, where it brings nothing and may be older than the kernel's."""
    return [branch for branch in library.branches if branch < major(library.version or "0")]


def _is_older(cuda: str | None, other: str | None) -> bool:
    return cuda is not None and other is not None and version(cuda) < version(other)
