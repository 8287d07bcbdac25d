"""Numba's built-in CUDA target, and numba-cuda, which takes its place when installed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cudafix.data.tables import runs_cubins
from cudafix.model import variables
from cudafix.model.arch import Arch
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.libraries import Library
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release, short
from cudafix.resolve import in_use
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import numba_driver
from cudafix.resolve.context import Context, libcuda_everywhere
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import pathfinder, python_parts as parts
from cudafix.resolve.rules.archs import driver_reads_ptx
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.view import library_folders

# The numba-cuda releases that changed how it finds or uses CUDA.
_READS_WHEELS, _LINKS_ITSELF, _CUDA_13, _IGNORES_DRIVER, _USES_PATHFINDER = "0.9", "0.16", "0.19", "0.20", "0.25"
_OLDEST_NVVM, _OLDEST_LINKER = "11.2", "12.3"


def _since(context: Context, first: str) -> bool:
    """Whether numba-cuda is installed, at that release or later. Its successor finds CUDA as the last one does."""
    installed = parts.package_version(context, "numba-cuda")
    if installed is None:
        return parts.package_version(context, "numba-cuda-mlir") is not None
    return release(installed) >= release(first)


def _bindings(context: Context) -> str | None:
    """The cuda-bindings that it runs on, which load their libraries through cuda-pathfinder."""
    return parts.package_version(context, "cuda-bindings") if _since(context, _IGNORES_DRIVER) else None


def _own_nvvm(context: Context) -> Library | None:
    """The copy that outranks every variable."""
    if context.python is None:
        return None
    own = context.python.own_parts
    wheel = own.wheel_nvvm if _since(context, _READS_WHEELS) else None
    if _since(context, _USES_PATHFINDER):
        return wheel or own.active_conda_nvvm or own.conda_nvvm
    return own.conda_nvvm or wheel


def _own_library(context: Context, name: str) -> Library | None:
    if _since(context, _IGNORES_DRIVER):
        return pathfinder.unavoidable_copy(context, name, _bindings_major(context))
    wheels = parts.wheel_folders(context) if _since(context, _READS_WHEELS) else []
    conda = context.python.own_parts.conda_libraries if context.python else None
    return next(parts.named([*wheels, conda], name), None)


def _bindings_major(context: Context) -> int | None:
    bindings = _bindings(context)
    return major(bindings) if bindings else None


def _own_compilers(context: Context) -> dict[str, Library]:
    """The nvrtc and nvJitLink that it loads whatever the script sets. Both give the driver cubins."""
    names = ("nvrtc", "nvJitLink") if _since(context, _IGNORES_DRIVER) else ()
    return {name: library for name in names if (library := _own_library(context, f"lib{name}"))}


def _library(context: Context, toolkit: Toolkit | None, name: str) -> Library | None:
    folders = library_folders(context, toolkit) if toolkit else ()
    return _own_library(context, name) or _loadable(context, parts.named(folders, name))


def _loadable(context: Context, copies: Iterable[Library]) -> Library | None:
    """The first copy of the bindings' major. Another would load too, but it is not one to choose."""
    return next((copy for copy in copies if _bindings_major(context) in (None, major(parts.cuda_of(copy)))), None)


def _nvvm_of(toolkit: Toolkit) -> str:
    return toolkit.part_versions.get("cicc", toolkit.version)


def _nvvm_objection(context: Context, nvvm: str, toolkit: Toolkit | None) -> Objection | None:
    target = context.target
    lowest = "12.0" if _since(context, _CUDA_13) else _OLDEST_NVVM
    if release(nvvm) < release(lowest):
        return Objection("numba-range", "nvvm-unusable", f"is older than this Numba's lowest, {lowest}")
    if major(nvvm) > 12 and _since(context, "0") and not _since(context, _CUDA_13):
        return Objection("numba-range", "nvvm-unusable", f"needs numba-cuda {_CUDA_13}")
    oldest_gpu = min((Arch.parse(code).sm for code in context.tables.codes_of(nvvm)), default=0)
    if target.sms and target.sms[0] < oldest_gpu:
        return Objection("gpu-architecture", "arch-dropped-by-toolkit", f"no longer builds for sm_{target.sms[0]}")
    if target.cuda and not driver_reads_ptx(context, nvvm) and not _links_cubins(context, nvvm, toolkit, target.cuda):
        label = context.tables.ptx_label
        reason = f"writes {label(nvvm)}, and driver {target.driver} reads up to {label(target.cuda)}"
        return Objection("ptx-version", "ptx-too-new-for-driver", reason)
    return None


def _links_cubins(context: Context, nvvm: str, toolkit: Toolkit | None, driver_cuda: str) -> bool:
    """With a new enough nvJitLink, numba-cuda never hands PTX to the driver."""
    linker = _library(context, toolkit, "libnvJitLink") if _since(context, _LINKS_ITSELF) else None
    if linker is None or linker.version is None:
        return False
    return release(linker.version) >= max(release(nvvm), release(_OLDEST_LINKER)) and runs_cubins(
        driver_cuda, linker.version
    )


class Numba(Consumer):
    name = "numba"
    needs_toolkit = True
    own_variables = ("NUMBA_CUDA_DRIVER", "NUMBA_CUDA_INCLUDE_PATH", numba_driver.USE_BINDING)

    def adapted(self, context: Context) -> Consumer:
        return _SelfSufficientNumba() if _own_nvvm(context) and _has_own_libdevice(context) else self

    def cpu_only(self, context: Context) -> str | None:
        if context.env.get("NUMBA_CUDA_DRIVER") == "0" or context.env.get("NUMBA_DISABLE_CUDA", "0") != "0":
            return "its CUDA target is switched off by a variable"
        # Most people have Numba for its CPU compiler, brought in by another package.
        if not (_since(context, "0") or _own_nvvm(context) or any(one.libnvvm for one in context.host.toolkits)):
            return "no nvvm is installed for its built-in CUDA target"
        return None

    def obstacles(self, context: Context) -> Iterator[Block]:
        if not self.is_installed(context):
            yield parts.not_installed(context, self.name)
            return
        bindings = _bindings(context)
        if bindings and (against := parts.major_objection(context, major(bindings))):
            cuda = parts.newest_fitting_major(context)
            fix = parts.pip_install(context, f"numba-cuda[cu{cuda}]" if cuda else f"numba-cuda<{_CUDA_13}")
            yield Block.of(against.cause, f"numba-cuda runs on cuda-bindings {bindings}, which {against.reason}", fix)
        nvvm = _own_nvvm(context)
        if nvvm and nvvm.version and (against := _nvvm_objection(context, nvvm.version, None)):
            headline = "the environment's own nvvm outranks every variable, and does not fit"
            proof = (f"{nvvm.path}   {short(nvvm.version)}: {against.reason}",)
            yield Block.of(against.cause, headline, _replacement(context, nvvm), proof)
        for name, library in _own_compilers(context).items():
            cuda = parts.cuda_of(library)
            if against := parts.major_objection(context, major(cuda)):
                headline = f"the {name} that numba-cuda loads outranks every variable, and does not fit"
                proof = (f"{library.path}   {short(cuda)}: {against.reason}",)
                yield Block.of(against.cause, headline, _way_round(context, name, library), proof)
        if not _since(context, "0"):
            yield from numba_driver.crash_obstacle(context)

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if not self.needs_toolkit:
            return
        if _own_nvvm(context) is None:
            if toolkit.libnvvm is None:
                yield Objection("completeness", "nvvm-unusable", "has no libnvvm")
            elif against := _nvvm_objection(context, _nvvm_of(toolkit), toolkit):
                yield replace(against, reason=f"has an nvvm that {against.reason}")
        if _since(context, _CUDA_13) and _library(context, toolkit, "libnvrtc") is None:
            yield Objection("completeness", "nvrtc-not-found", "has no libnvrtc that this numba-cuda can load")

    def view_reason(self, context: Context, toolkit: Toolkit) -> str | None:
        if self.needs_toolkit and toolkit.libnvvm and not _is_where_numba_looks(context, toolkit):
            return "it puts libnvvm where Numba looks"
        nvrtc = _library(context, toolkit, "libnvrtc")
        is_borrowed = (
            nvrtc and not _own_library(context, "libnvrtc") and not any(parts.named(toolkit.libraries, "libnvrtc"))
        )
        return "it adds the wheels' nvrtc for Numba" if is_borrowed else None

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        toolkit = selection.toolkit
        if own := _own_nvvm(context):
            yield Pick("nvvm", parts.label(own), "Numba loads it whatever the variables say")
        elif toolkit and toolkit.libnvvm:
            yield Pick(
                "nvvm", f"{short(_nvvm_of(toolkit))}  {toolkit.libnvvm.path}", "Numba's code runs on this driver"
            )
        if nvrtc := _library(context, toolkit, "libnvrtc"):
            yield Pick("nvrtc", parts.label(nvrtc), "for Numba")

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        if libcuda := libcuda_everywhere(context):
            draft.assign("the real driver, by a name that survives its upgrade", NUMBA_CUDA_DRIVER=libcuda)
        else:
            draft.assign("the target's driver is not here, so Numba is left to find it", NUMBA_CUDA_DRIVER=None)
        if not _since(context, "0") and numba_driver.would_crash(context):
            draft.assign("this Numba's own binding crashes on driver 580 and later", **{numba_driver.USE_BINDING: "1"})
        if draft.cuda_home:
            draft.assign("Numba would look in /usr/local/cuda", NUMBA_CUDA_INCLUDE_PATH=f"{draft.cuda_home}/include")
        else:
            draft.leave("no toolkit is picked, so there are no headers to name", "NUMBA_CUDA_INCLUDE_PATH")
        libnvvm = selection.toolkit.libnvvm if selection.toolkit and _own_nvvm(context) is None else None
        for library in parts.named([libnvvm], "libnvvm") if _since(context, _USES_PATHFINDER) else ():
            # numba-cuda asks the loader before it reads CUDA_HOME.
            found = (context.host.loader.find(library.name, context.env), context.host.loader.from_system(library.name))
            if any(one and one.path != library.path for one in found):
                draft.runtime[library.name] = library.path

    def diagnose(self, context: Context) -> Iterator[Finding]:
        yield from numba_driver.faults(
            context, is_built_in=not _since(context, "0"), reads_path=not _since(context, _IGNORES_DRIVER)
        )
        if _since(context, _IGNORES_DRIVER):
            copies = filter(None, [_own_nvvm(context), *_own_compilers(context).values()])
            yield from pathfinder.surprises(context, "numba-cuda", _bindings_major(context), copies)
        if not self.needs_toolkit:
            return
        name = next(filter(context.env.get, ("CUDA_HOME", "CUDA_PATH")), None)
        toolkit = context.toolkit_at(context.env[name] if name else variables.DEFAULT_CUDA_HOME)
        if name is None and toolkit is None:
            toolkit = next((one for one in context.host.toolkits if one.layout == "debian"), None)
        if name and toolkit is None:
            yield from in_use.home_faults(context, name, "error")
        elif toolkit is None or (toolkit.libnvvm and not _is_found(context, toolkit)):
            yield fault("libdevice-not-found", "Numba finds no nvvm and libdevice through CUDA_HOME.")
        else:
            for against in self.toolkit_objections(context, toolkit):
                yield fault(against.cause, f"Numba uses CUDA {short(toolkit.version)}, which {against.reason}.")
            if not (
                _since(context, _CUDA_13)
                or _own_library(context, "libnvrtc")
                or any(parts.named(toolkit.libraries, "libnvrtc"))
            ):
                message = f"CUDA {short(toolkit.version)} has no libnvrtc, which Numba needs for float16 and .cu files."
                wheel = f"{parts.wheel_name('cuda-nvrtc', toolkit.version)}=={short(toolkit.version)}.*"
                lent = _library(context, toolkit, "libnvrtc")
                found = fault("nvrtc-not-found", message, "warning")
                yield found if lent else found.with_fix(parts.pip_install(context, wheel))


class _SelfSufficientNumba(Numba):
    needs_toolkit = False


def _has_own_libdevice(context: Context) -> bool:
    own = context.python.own_parts if context.python else None
    return bool(own and (own.conda_libdevice or (own.wheel_libdevice and _since(context, _READS_WHEELS))))


def _is_where_numba_looks(context: Context, toolkit: Toolkit) -> bool:
    in_place = toolkit.libnvvm is not None and toolkit.libnvvm.path.endswith("/nvvm/lib64")
    return in_place or toolkit.layout == "debian" or _since(context, _USES_PATHFINDER)


def _is_found(context: Context, toolkit: Toolkit) -> bool:
    """Numba asks the loader for a libnvvm that is not in its place, but has no such way to libdevice."""
    by_loader = toolkit.layout == "standard" and context.host.loader.find("libnvvm.so", context.env)
    return bool(by_loader) or _is_where_numba_looks(context, toolkit)


def _replacement(context: Context, nvvm: Library) -> Fix:
    fitting = (row.cuda for row in reversed(context.tables.releases) if row.has_toolkit)
    cuda = next((cuda for cuda in fitting if not _nvvm_objection(context, cuda, None)), None)
    if cuda is None or context.python is None:
        return whole_environment("numba")
    if pathfinder.is_from_other_conda(context, nvvm):
        return pathfinder.LEAVE_CONDA
    if nvvm == context.python.own_parts.conda_nvvm:
        packages = (
            [f"cudatoolkit={cuda}"] if major(cuda) < 12 else [f"cuda-version={cuda}", "cuda-nvcc-impl", "cuda-nvrtc"]
        )
        return Fix.command("user", "conda", "install", "-p", context.python.prefix, "-c", "conda-forge", *packages)
    components = ("cuda-nvcc" if major(cuda) < 13 else "nvvm", "cuda-nvrtc")
    wheels = (f"{parts.wheel_name(component, cuda)}=={cuda}.*" for component in components)
    # From CUDA 13 on the wheel has another name, so installing the older one would not replace it.
    other_major = nvvm.version and major(nvvm.version) >= 13 > major(cuda)
    return parts.pip_install(context, *wheels, in_place_of=["nvidia-nvvm"] if other_major else [])


def _way_round(context: Context, name: str, library: Library) -> Fix:
    """The fix for an nvrtc or nvJitLink that does not fit, and that no script can outrank."""
    if pathfinder.is_from_other_conda(context, library):
        return pathfinder.LEAVE_CONDA
    if library.folder in (folder.path for folder in parts.wheel_folders(context)):
        return Fix.by_user(f"give Numba a venv without that {name} wheel").or_else(", or ", whole_environment("numba"))
    cuda = parts.newest_fitting_major(context)
    return parts.pip_install(context, f"numba-cuda[cu{cuda}]") if cuda else whole_environment("numba")
