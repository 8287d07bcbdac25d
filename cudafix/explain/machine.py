"""What a machine's own facts say for and against each cause."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field

from cudafix.data.tables import runs_cubins, shipped_tables
from cudafix.model import driver as codes, variables
from cudafix.model.arch import Arch
from cudafix.model.finding import Finding
from cudafix.model.host import Host
from cudafix.model.record import record
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, short

Fact = tuple[str, str]
_BY_STATE = {
    "stub": ("stub-libcuda-loaded", "the loader finds a stub before the driver's libcuda.so.1"),
    "stale-compat": ("compat-libcuda-misused", "the loader finds a compat libcuda that does not start"),
    "off-path": ("libcuda-not-on-path", "the driver's libcuda.so.1 is in a folder that the loader does not search"),
    "library-mismatch": ("driver-library-mismatch", "the driver's libraries and its kernel module differ in version"),
    "module-not-loaded": ("kernel-module-not-loaded", "there is an NVIDIA card, but its kernel module is not loaded"),
    "no-device": ("no-gpu-at-build-time", "there is no NVIDIA GPU"),
}
_BY_STATUS: dict[int | None, str] = {
    codes.CUDA_FABRIC_NOT_READY: "fabric-manager-not-running",
    codes.CUDA_UNKNOWN: "driver-stuck-after-suspend",
}


@record
class Testimony:
    supports: Mapping[str, str] = field(default_factory=dict)
    """The causes that the machine has, each with the fact that shows it."""
    doubts: frozenset[str] = frozenset()


def testimony(host: Host, findings: Iterable[Finding] = ()) -> Testimony:
    toolkit = _toolkit_in_use(host)
    facts = [*_driver(host), *_variables(host), *_toolkit(host, toolkit), *_python(host)]
    supports = {cause: f"On the machine, {fact}." for cause, fact in reversed(facts)}
    supports |= {found.id: f"On the machine: {found.message}" for found in findings if found.severity != "note"}
    return Testimony(supports, frozenset(_doubts(host, toolkit)) - supports.keys())


def _toolkit_in_use(host: Host) -> Toolkit | None:
    homes = [host.env[name] for name in ("CUDA_HOME", "CUDA_PATH") if host.env.get(name)]
    paths = [os.path.normpath(f"{home}/bin/nvcc") for home in homes] + variables.command_paths("nvcc", host.env)
    roots = (nvcc.toolkit for path in paths for nvcc in host.nvccs if nvcc.path == path)
    return next((toolkit for root in roots for toolkit in host.toolkits if toolkit.root == root), None)


def _sms(host: Host) -> list[int]:
    return sorted({gpu.sm for gpu in host.driver.usable_gpus if gpu.sm})


def _missed(archs: Iterable[Arch], host: Host) -> str:
    listed = list(archs)
    missed = [sm for sm in _sms(host) if not any(arch.cubin_runs_on(sm) or arch.ptx_runs_on(sm) for arch in listed)]
    return ", ".join(f"sm_{sm}" for sm in missed) if listed else ""


def _driver(host: Host) -> Iterator[Fact]:
    driver = host.driver
    if driver.state in _BY_STATE:
        yield _BY_STATE[driver.state]
    if driver.state == "no-driver":
        yield (
            "container-driver-not-mounted" if host.system.container else "driver-not-installed",
            "no libcuda was found",
        )
    if driver.state == "hidden":
        mask = host.env.get("CUDA_VISIBLE_DEVICES", "")
        yield "cuda-visible-devices-wrong", f"CUDA_VISIBLE_DEVICES={mask!r} hides every GPU"
        yield "no-gpu-at-build-time", f"CUDA_VISIBLE_DEVICES={mask!r} hides every GPU"
    for library in driver.libraries:
        if library.kind == "driver" and library.status in _BY_STATUS:
            yield _BY_STATUS[library.status], f"cuInit returns {library.status}"
    if any(gpu.compute_mode != "default" for gpu in driver.usable_gpus):
        yield "exclusive-compute-mode", "a GPU is not in the default compute mode"
    for name in ("libcuda.so.1", "libcuda.so"):
        first = host.loader.find(name, host.env)
        known = driver.library_at(first.path) if first else None
        if first and (first.folder.endswith("/stubs") or (known and known.kind == "stub")):
            yield "stub-libcuda-loaded", f"the loader finds the stub {first.path}"
        elif first and host.system.wsl and not first.path.startswith("/usr/lib/wsl/"):
            yield "wsl-wrong-libcuda", f"the loader finds {first.path}, not WSL's own"


def _listed_archs(value: str) -> Iterator[Arch]:
    for word in re.split(r"[;\s]+", value):
        code, _, kind = word.partition("-")
        with contextlib.suppress(ValueError):
            arch = Arch.parse(code)
            # CMake's `86` means a cubin and PTX; torch's `8.6` only the cubin.
            yield arch if "." in code else Arch(arch.sm, arch.suffix, kind != "virtual", kind != "real")


def _variables(host: Host) -> Iterator[Fact]:
    env = host.env
    for name in variables.HOME_VARIABLES:
        home = env.get(name)
        if home and (":" in home or not os.path.isabs(home)):
            yield "cuda-home-malformed", f"{name}={home} is not one absolute folder"
        elif home and not _holds_toolkit(host, os.path.normpath(home)):
            yield "cuda-home-stale", f"{name}={home} holds no toolkit"
    for name, value in variables.named_compilers(env).items():
        paths = [path for word in variables.compiler_commands(value) for path in variables.command_paths(word, env)]
        if not any(map(host.has, paths)):
            yield "host-compiler-missing", f"{value}, which {name} names, does not exist"
    for name in ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS"):
        if missed := _missed(_listed_archs(env.get(name, "")), host):
            yield "arch-list-misses-gpu", f"{name}={env[name]} gives no code for {missed}"
    for name in ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"):
        if env.get(name):
            yield "triton-ptxas-unusable", f"{name}={env[name]} replaces Triton's own ptxas"


def _holds_toolkit(host: Host, home: str) -> bool:
    return any(toolkit.root == home for toolkit in host.toolkits) or any(
        nvcc.path == f"{home}/bin/nvcc" and nvcc.toolkit for nvcc in host.nvccs
    )


def _toolkit(host: Host, toolkit: Toolkit | None) -> Iterator[Fact]:
    if not host.toolkits:
        yield "nvcc-not-installed", "no toolkit was found"
    elif toolkit is None:
        yield "nvcc-not-on-path", f"there is a toolkit at {host.toolkits[0].root} that nothing points to"
    if toolkit is None:
        return
    name, cuda = f"nvcc {short(toolkit.version)}", host.driver.cuda
    if toolkit.layout in ("conda", "wheel") and not (toolkit.self_contained or toolkit.view_of):
        yield f"{toolkit.layout}-toolkit-layout", f"the toolkit at {toolkit.root} has the {toolkit.layout} layout"
    if cuda and not runs_cubins(cuda, toolkit.version):
        yield "driver-too-old", f"{name} is in use, and the driver supports up to CUDA {cuda}"
    elif cuda and not shipped_tables().reads_ptx(cuda, toolkit.version):
        label = shipped_tables().ptx_label
        fact = f"{name} writes {label(toolkit.version)}; the driver reads up to {label(cuda)} (CUDA {cuda})"
        yield "ptx-too-new-for-driver", fact
    if len({short(toolkit.part_versions.get(part, toolkit.version)) for part in ("cicc", "ptxas")}) > 1:
        yield "ptx-too-new-for-ptxas", f"the nvvm and ptxas of {toolkit.root} differ in version"
    paths = variables.command_paths(host.env.get("CC") or toolkit.default_compiler or "gcc", host.env)
    for compiler in (one for path in paths for one in host.compilers if path in (one.cc, one.cxx, *one.aliases)):
        if compiler.family == "gcc" and toolkit.max_gcc and compiler.major > toolkit.max_gcc:
            yield "gcc-too-new", f"{name} takes gcc up to {toolkit.max_gcc}, and {compiler.label} is in use"
        if toolkit.layout == "debian" and compiler.own_sysroot:
            yield "toolkit-compiler-layout-clash", f"{compiler.path} does not read /usr/include"
        break


def _python(host: Host) -> Iterator[Fact]:
    torch = host.python.torch if host.python else None
    if torch is None:
        return
    name, cuda = f"torch {torch.version}", host.driver.cuda
    if torch.cuda is None:
        yield "cpu-only-torch", f"{name} was built without CUDA"
    elif cuda and not runs_cubins(cuda, torch.cuda):
        yield "driver-too-old", f"{name} is for CUDA {torch.cuda}, and the driver supports up to {cuda}"
    if missed := _missed(map(Arch.parse, torch.archs), host):
        yield "torch-build-lacks-gpu-arch", f"{name} has no kernels for {missed}"


def _doubts(host: Host, toolkit: Toolkit | None) -> Iterator[str]:
    """Causes that the probe would have seen. A log may come from elsewhere, so they only move down."""
    driver, torch = host.driver, host.python.torch if host.python else None
    if not host.system.wsl:
        yield "wsl-wrong-libcuda"
    if driver.working_library:
        yield from ("kernel-module-not-loaded", "driver-library-mismatch", "container-driver-not-mounted")
        yield from ("driver-not-installed", "no-gpu-at-build-time", "exclusive-compute-mode")
    if driver.cuda and torch and torch.cuda:
        yield "driver-too-old"
    if host.env.get("TRITON_PTXAS_PATH"):
        yield "bundled-ptxas-too-old-for-gpu"
    if driver.cuda and major(driver.cuda) >= 13:
        yield "bundled-ptxas-too-new-for-driver"
    if torch and torch.archs and _sms(host):
        yield "torch-build-lacks-gpu-arch"
    if host.toolkits:
        yield "nvcc-not-installed"
    if toolkit:
        yield "cccl-headers-moved" if major(toolkit.version) < 13 else "glibc-too-new-for-toolkit"
