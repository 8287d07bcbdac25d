"""The driver and its GPUs. NVML gives the inventory; only cuInit shows whether a libcuda works."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from cudafix.data.tables import Tables
from cudafix.model import driver as codes, versions
from cudafix.model.driver import Driver, DriverLibrary, DriverState, Gpu
from cudafix.model.host import System
from cudafix.model.libraries import DRIVER_LIBRARY, Loader, preload_entries
from cudafix.model.variables import absolute_entries
from cudafix.probe.driver.inventory import NVML_MISMATCH, Inventory, Kernel, ask_nvidia_smi, driver_version, read_kernel
from cudafix.probe.driver.libcuda import find_libcuda
from cudafix.state.probe_cache import ProbeCache
from cudafix.system import child
from cudafix.system.answers import ask

_CHILD = os.path.join(os.path.dirname(__file__), "driver_child.py")
_MASK = "CUDA_VISIBLE_DEVICES"
_Reply = dict[str, Any]


def probe_driver(
    env: Mapping[str, str],
    loader: Loader,
    prefixes: Sequence[str],
    system: System,
    root: str,
    tables: Tables,
    cache: ProbeCache,
) -> Driver:
    kernel = read_kernel(root)
    untried, spare = find_libcuda(loader, prefixes, system.machine, root, cache)
    replies = _ask_all(untried, _without_preloaded_driver(env, loader), loader)
    libraries = tuple(_tried(library, replies.get(("cuda", library.path), {})) for library in untried)
    working = Driver(libraries=libraries).working_library
    inventory = _inventory([reply for (question, _), reply in replies.items() if question == "nvml"])
    if inventory.status != NVML_MISMATCH and not inventory.gpus and not working:
        inventory = max(inventory, ask_nvidia_smi(env, root), key=_completeness)
    cuda_gpus = _gpus(replies["cuda", working.path]) if working else ()
    # A container or a job sees the kernel's list of GPUs that it was not given.
    given = kernel.has_device_files and inventory.status != 0
    gpus = _filled_in(inventory.gpus or cuda_gpus or (kernel.gpus if given else ()), cuda_gpus, tables)
    if working and _MASK in env:
        gpus = _with_visibility(gpus, replies["masked", working.path])
    version = kernel.version or inventory.version or (working.version if working else None)
    own_cuda = working.cuda if working and working.kind == "driver" else inventory.cuda
    driver = Driver("no-device", version, own_cuda or (version and tables.cuda_of_driver(version)), gpus, libraries)
    if working:
        # One that is no newer than the kernel's driver cannot help here, but may serve another target.
        spare = child.parallel(lambda library: _tried_if_newer(library, version, env), spare)
    own_file = os.path.realpath(working.path) if working and working.kind == "driver" else ""
    witness = own_file if version and not kernel.version and own_file.endswith(version) else None
    driver = replace(driver, libraries=(*libraries, *spare), witness=witness)
    loaded = loader.find("libcuda.so.1", env)
    return replace(driver, state=_state(driver, loaded.path if loaded else None, inventory, kernel, system))


def _without_preloaded_driver(env: Mapping[str, str], loader: Loader) -> Mapping[str, str]:
    """The environment less any preloaded libcuda, which would answer for every other."""
    drivers = {preload.entry for preload in loader.preloaded(env) if DRIVER_LIBRARY.match(preload.soname)}
    return {**env, "LD_PRELOAD": ":".join(entry for entry in preload_entries(env) if entry not in drivers)}


def _ask_all(
    libraries: Sequence[DriverLibrary], env: Mapping[str, str], loader: Loader
) -> dict[tuple[str, str], _Reply]:
    real = [library for library in libraries if library.kind != "stub"]
    questions = [("cuda", library.path) for library in real]
    questions += [("masked", library.path) for library in real if _MASK in env]
    # With no libcuda NVML may still be there, as in a container with the utility capability alone.
    has_nvml = loader.find("libnvidia-ml.so.1", env) is not None
    own = [library.path for library in real if library.kind == "driver"]
    questions += [("nvml", path) for path in own]
    if has_nvml and not own:
        questions.append(("nvml", ""))
    answers = child.parallel(lambda question: _ask(*question, env), questions)
    return dict(zip(questions, answers, strict=True))


def _ask(question: str, library: str, env: Mapping[str, str]) -> _Reply:
    # A library loads its companions by name, so its own folder goes first and stubs are left out.
    others = [entry for entry in absolute_entries(env, "LD_LIBRARY_PATH") if not entry.endswith("/stubs")]
    asked = {**env, "LD_LIBRARY_PATH": ":".join(filter(None, [os.path.dirname(library), *others]))}
    if question != "masked":
        asked.pop(_MASK, None)
    arguments = ["cuda", library]
    if question == "nvml":
        module = find_spec("pynvml")
        arguments = ["nvml", library, os.path.dirname(module.origin or "") if module else ""]
    reply = ask([sys.executable, "-I", "-S", _CHILD, *arguments], asked)
    return reply.answer or {"error": reply.result.complaint}


def _tried(library: DriverLibrary, reply: _Reply) -> DriverLibrary:
    if library.kind == "stub" or reply.get("status") == codes.CUDA_STUB:
        return replace(library, kind="stub", status=codes.CUDA_STUB)
    return replace(
        library, status=reply.get("status"), cuda=reply.get("cuda") or library.cuda, error=reply.get("error")
    )


def _tried_if_newer(library: DriverLibrary, driver: str | None, env: Mapping[str, str]) -> DriverLibrary:
    is_newer = library.version and driver and versions.version(library.version) > versions.version(driver)
    return _tried(library, _ask("cuda", library.path, env)) if is_newer else library


def _gpus(reply: _Reply) -> tuple[Gpu, ...]:
    return tuple(Gpu(**gpu) for gpu in reply.get("gpus", ()))


def _completeness(inventory: Inventory) -> tuple[bool, bool, bool]:
    return bool(inventory.gpus), inventory.status == NVML_MISMATCH, inventory.status is not None


def _inventory(replies: Sequence[_Reply]) -> Inventory:
    found = (
        Inventory(driver_version(reply.get("version")), reply.get("cuda"), _gpus(reply), reply.get("status"))
        for reply in replies
    )
    return max(found, key=_completeness, default=Inventory())


def _filled_in(gpus: Sequence[Gpu], cuda_gpus: Sequence[Gpu], tables: Tables) -> tuple[Gpu, ...]:
    known = {gpu.name: gpu.capability for gpu in cuda_gpus}
    return tuple(
        replace(gpu, capability=gpu.capability or known.get(gpu.name) or tables.capability_of(gpu.name)) for gpu in gpus
    )


def _with_visibility(gpus: Sequence[Gpu], masked: _Reply) -> tuple[Gpu, ...]:
    if "status" not in masked:
        return tuple(gpus)
    seen = _gpus(masked)
    uuids = {gpu.uuid for gpu in seen}
    if any(gpu.uuid and gpu.uuid in uuids for gpu in gpus):
        return tuple(replace(gpu, visible=gpu.uuid in uuids) for gpu in gpus)
    capabilities = {gpu.capability for gpu in seen}
    return tuple(replace(gpu, visible=gpu.capability in capabilities) for gpu in gpus)


def _state(
    driver: Driver, loaded_path: str | None, inventory: Inventory, kernel: Kernel, system: System
) -> DriverState:
    loaded = driver.library_at(loaded_path)
    if driver.working_library:
        if loaded is None:
            return "off-path"
        if not loaded.works:
            return "stub" if loaded.kind == "stub" else "stale-compat"
        return "hidden" if driver.gpus and not any(gpu.visible for gpu in driver.gpus) else "ok"
    own = [library for library in driver.libraries if library.kind == "driver"]
    if inventory.status == NVML_MISMATCH or any(lib.status == codes.CUDA_DRIVER_MISMATCH for lib in own):
        return "library-mismatch"
    bare_card = kernel.has_card and kernel.version is None and not system.container
    # cuInit answers "no device" where there is none; a hang or any other error means that one is there.
    answered_oddly = any(lib.status != codes.CUDA_NO_DEVICE and not _is_unloadable(lib) for lib in own)
    if not (driver.gpus or bare_card or answered_oddly or (kernel.has_device_files and inventory.status != 0)):
        return "no-device"
    if not own:
        return "no-driver"
    return "module-not-loaded" if bare_card and not driver.gpus else "failed"


def _is_unloadable(library: DriverLibrary) -> bool:
    """Container images hold empty files where the runtime would mount the driver."""
    return library.error is not None and library.path in library.error
