"""Numba's built-in CUDA target, and numba-cuda, which takes its place when installed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cudafix.model import variables
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.libraries import Library
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, short
from cudafix.resolve import in_use
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import numba_driver
from cudafix.resolve.consumers.numba_parts import (
    CUDA_13,
    IGNORES_DRIVER,
    READS_WHEELS,
    USES_PATHFINDER,
    bindings_major,
    bindings_version,
    has_numba_cuda,
    is_since,
    library_in_use,
    nvvm_objection,
    nvvm_of,
    own_compilers,
    own_library,
    own_nvvm,
)
from cudafix.resolve.context import Context, libcuda_everywhere
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import pathfinder, python_parts as parts
from cudafix.resolve.rules.served_python import not_installed, pip_install
from cudafix.resolve.script.draft import Draft


class Numba(Consumer):
    name = "numba"
    needs_toolkit = True
    own_variables = ("NUMBA_CUDA_DRIVER", "NUMBA_CUDA_INCLUDE_PATH", numba_driver.USE_BINDING)

    def adapted(self, context: Context) -> Consumer:
        return _SelfSufficientNumba() if own_nvvm(context) and _has_own_libdevice(context) else self

    def cpu_only(self, context: Context) -> str | None:
        if context.env.get("NUMBA_CUDA_DRIVER") == "0" or _is_disabled(context):
            return "its CUDA target is switched off by a variable"
        # Most people have Numba for its CPU compiler, brought in by another package.
        if not (has_numba_cuda(context) or own_nvvm(context) or any(one.libnvvm for one in context.host.toolkits)):
            return "no nvvm is installed for its built-in CUDA target"
        return None

    def obstacles(self, context: Context) -> Iterator[Block]:
        if not self.is_installed(context):
            yield not_installed(context, self.name)
            return
        if _is_disabled(context):
            headline = "NUMBA_DISABLE_CUDA switches Numba's CUDA target off"
            yield Block.of("cpu-only-framework", headline, Fix.by_user("unset NUMBA_DISABLE_CUDA"))
        bindings = bindings_version(context)
        if bindings and (against := parts.major_objection(context, major(bindings))):
            cuda = parts.newest_fitting_major(context)
            fix = pip_install(context, f"numba-cuda[cu{cuda}]" if cuda else f"numba-cuda<{CUDA_13}")
            yield Block.of(against.cause, f"numba-cuda runs on cuda-bindings {bindings}, which {against.reason}", fix)
        nvvm = own_nvvm(context)
        if nvvm and nvvm.version and (against := nvvm_objection(context, nvvm.version, None)):
            headline = "the environment's own nvvm outranks every variable, and does not fit"
            proof = (f"{nvvm.path}   {short(nvvm.version)}: {against.reason}",)
            yield Block.of(against.cause, headline, _replacement(context, nvvm), proof)
        for name, library in own_compilers(context).items():
            its_cuda = parts.cuda_of(library)
            if against := parts.major_objection(context, major(its_cuda)):
                headline = f"the {name} that numba-cuda loads outranks every variable, and does not fit"
                proof = (f"{library.path}   {short(its_cuda)}: {against.reason}",)
                yield Block.of(against.cause, headline, _way_round(context, name, library), proof)
        if not has_numba_cuda(context):
            yield from numba_driver.crash_obstacle(context)

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if not self.needs_toolkit:
            return
        if own_nvvm(context) is None:
            if toolkit.libnvvm is None:
                yield Objection("completeness", "nvvm-unusable", "has no libnvvm")
            elif against := nvvm_objection(context, nvvm_of(toolkit), toolkit):
                yield replace(against, reason=f"has an nvvm that {against.reason}")
        if is_since(context, CUDA_13) and library_in_use(context, toolkit, "libnvrtc") is None:
            yield Objection("completeness", "nvrtc-not-found", "has no libnvrtc that this numba-cuda can load")

    def view_reason(self, context: Context, toolkit: Toolkit) -> str | None:
        if self.needs_toolkit and toolkit.libnvvm and not _is_where_numba_looks(context, toolkit):
            return "it puts libnvvm where Numba looks"
        is_borrowed = library_in_use(context, toolkit, "libnvrtc") and not _has_nvrtc(context, toolkit)
        return "it adds the wheels' nvrtc for Numba" if is_borrowed else None

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        toolkit = selection.toolkit
        if own := own_nvvm(context):
            yield Pick("nvvm", parts.label(own), "Numba loads it whatever the variables say")
        elif toolkit and toolkit.libnvvm:
            yield Pick("nvvm", f"{short(nvvm_of(toolkit))}  {toolkit.libnvvm.path}", "Numba's code runs on this driver")
        if nvrtc := library_in_use(context, toolkit, "libnvrtc"):
            yield Pick("nvrtc", parts.label(nvrtc), "for Numba")

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        if libcuda := libcuda_everywhere(context):
            draft.assign("the real driver, by a name that survives its upgrade", NUMBA_CUDA_DRIVER=libcuda)
        else:
            draft.assign("the target's driver is not here, so Numba is left to find it", NUMBA_CUDA_DRIVER=None)
        if not has_numba_cuda(context) and numba_driver.would_crash(context):
            draft.assign("this Numba's own binding crashes on driver 580 and later", **{numba_driver.USE_BINDING: "1"})
        if draft.cuda_home:
            draft.assign("Numba would look in /usr/local/cuda", NUMBA_CUDA_INCLUDE_PATH=f"{draft.cuda_home}/include")
        else:
            draft.leave("no toolkit is picked, so there are no headers to name", "NUMBA_CUDA_INCLUDE_PATH")
        libnvvm = selection.toolkit.libnvvm if selection.toolkit and own_nvvm(context) is None else None
        for library in parts.named([libnvvm], "libnvvm") if is_since(context, USES_PATHFINDER) else ():
            # numba-cuda asks the loader before it reads CUDA_HOME.
            found = (context.host.loader.find(library.name, context.env), context.host.loader.from_system(library.name))
            if any(one and one.path != library.path for one in found):
                draft.runtime[library.name] = library.path

    def diagnose(self, context: Context) -> Iterator[Finding]:
        yield from numba_driver.faults(
            context, is_built_in=not has_numba_cuda(context), reads_path=not is_since(context, IGNORES_DRIVER)
        )
        if is_since(context, IGNORES_DRIVER):
            copies = filter(None, [own_nvvm(context), *own_compilers(context).values()])
            yield from pathfinder.surprises(context, "numba-cuda", bindings_major(context), copies)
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
            yield from _lacking_nvrtc(context, toolkit)


class _SelfSufficientNumba(Numba):
    needs_toolkit = False


def _has_nvrtc(context: Context, toolkit: Toolkit) -> bool:
    """Whether Numba finds an nvrtc with this toolkit as it lies."""
    return bool(own_library(context, "libnvrtc")) or any(parts.named(toolkit.libraries, "libnvrtc"))


def _lacking_nvrtc(context: Context, toolkit: Toolkit) -> Iterator[Finding]:
    """The warning for a Numba that works without nvrtc, but not in full."""
    if is_since(context, CUDA_13) or _has_nvrtc(context, toolkit):
        return
    message = f"CUDA {short(toolkit.version)} has no libnvrtc, which Numba needs for float16 and .cu files."
    wheel = f"{parts.wheel_name('cuda-nvrtc', toolkit.version)}=={short(toolkit.version)}.*"
    found = fault("nvrtc-not-found", message, "warning")
    yield found if library_in_use(context, toolkit, "libnvrtc") else found.with_fix(pip_install(context, wheel))


def _is_disabled(context: Context) -> bool:
    """Whether NUMBA_DISABLE_CUDA is in force. Numba reads it as a number, and passes over anything else."""
    try:
        return bool(int(context.env.get("NUMBA_DISABLE_CUDA", "0")))
    except ValueError:
        return False


def _has_own_libdevice(context: Context) -> bool:
    own = context.own_parts
    return bool(own.conda_libdevice or (own.wheel_libdevice and is_since(context, READS_WHEELS)))


def _is_where_numba_looks(context: Context, toolkit: Toolkit) -> bool:
    in_place = toolkit.libnvvm is not None and toolkit.libnvvm.path.endswith("/nvvm/lib64")
    return in_place or toolkit.layout == "debian" or is_since(context, USES_PATHFINDER)


def _is_found(context: Context, toolkit: Toolkit) -> bool:
    """Whether Numba finds the toolkit's nvvm and libdevice. It asks the loader only for the first."""
    by_loader = toolkit.layout == "standard" and context.host.loader.find("libnvvm.so", context.env)
    return bool(by_loader) or _is_where_numba_looks(context, toolkit)


def _replacement(context: Context, nvvm: Library) -> Fix:
    """The fix that puts a fitting nvvm in place of the environment's own."""
    releases = (row.cuda for row in context.tables.newest_toolkits)
    cuda = next((cuda for cuda in releases if not nvvm_objection(context, cuda, None)), None)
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
    return pip_install(context, *wheels, in_place_of=["nvidia-nvvm"] if other_major else [])


def _way_round(context: Context, name: str, library: Library) -> Fix:
    """The fix for an nvrtc or nvJitLink that does not fit, and that no script can outrank."""
    if pathfinder.is_from_other_conda(context, library):
        return pathfinder.LEAVE_CONDA
    if parts.is_in_a_wheel(context, library):
        return Fix.by_user(f"give Numba a venv without that {name} wheel").or_else(", or ", whole_environment("numba"))
    cuda = parts.newest_fitting_major(context)
    return pip_install(context, f"numba-cuda[cu{cuda}]") if cuda else whole_environment("numba")
