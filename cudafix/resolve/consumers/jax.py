"""JAX: a plugin that suits the driver, and a ptxas and libdevice for XLA."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cudafix.model import variables
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Ptxas, Toolkit
from cudafix.model.versions import major, release, short
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import jax_libraries
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import python_parts as parts
from cudafix.resolve.rules.library_path import loader_findings
from cudafix.resolve.rules.served_python import not_installed, package_version, pip_install
from cudafix.resolve.script.draft import Draft

# XLA passes over anything older.
_OLDEST_PTXAS = "11.8"


def _majors(context: Context) -> list[int]:
    """The CUDA majors that JAX has a plugin for. An old jaxlib names its own in its version."""
    packages = context.package_versions
    names = [*packages, f"jax-{packages.get('jaxlib', '').partition('+')[2]}"]
    return sorted({int(match[1]) for match in (re.match(r"jax-cuda(\d\d)", name) for name in names) if match})


def _objection(context: Context, cuda: str, codes: tuple[str, ...]) -> Objection | None:
    if release(cuda) < release(_OLDEST_PTXAS):
        return Objection("jax-ptxas", "ptxas-unusable", f"is older than {_OLDEST_PTXAS}, so XLA passes over it")
    return parts.cubin_objection(context, cuda, codes)


def _wheel_ptxas(context: Context) -> Ptxas | None:
    """The wheel's ptxas that JAX takes unless CUDA_ROOT names another. CUDA 13's folder sorts first."""
    paths = {tree.lib.path.removesuffix("/lib") + "/bin/ptxas" for tree in context.wheels}
    return min((one for one in context.host.ptxas if one.path in paths), key=lambda one: one.path, default=None)


def _has_library_wheels(context: Context) -> bool:
    conda = context.own_parts.conda_libraries
    found = parts.named([*parts.wheel_folders(context), conda], "libcublas")
    return any(major(parts.cuda_of(library)) in _majors(context) for library in found)


class Jax(Consumer):
    name = "jax"
    needs_toolkit = True

    def adapted(self, context: Context) -> Consumer:
        ptxas = _wheel_ptxas(context)
        fits = ptxas and not _objection(context, ptxas.version, ptxas.gpu_codes)
        return _JaxOnWheels() if fits and _has_library_wheels(context) else self

    def cpu_only(self, context: Context) -> str | None:
        if context.env.get("JAX_PLATFORMS") == "cpu":
            return "JAX_PLATFORMS is cpu"
        return None if _majors(context) else "it has no CUDA plugin"

    def obstacles(self, context: Context) -> Iterator[Block]:
        majors = _majors(context)
        if not self.is_installed(context):
            yield not_installed(context, self.name)
        elif why := self.cpu_only(context):
            fix = Fix.by_user("unset JAX_PLATFORMS") if majors else _install(context)
            yield Block.of("cpu-only-framework", f"JAX would run on the CPU: {why}", fix)
        elif len(majors) > 1:
            yield Block.of("mixed-cuda-major-wheels", "JAX has plugins for two CUDA majors", _install(context))
        elif majors and (against := parts.major_objection(context, majors[0])):
            yield Block.of(
                against.cause, f"this JAX is for CUDA {majors[0]}, which {against.reason}", _install(context)
            )
        elif majors and (lacking := jax_libraries.incurable(context, majors[0])):
            headline = "JAX would run on the CPU, as a library that it loads is absent or too old"
            fix = pip_install(context, _with_its_libraries(context, majors[0]))
            yield Block.of("cuda-library-not-found", headline, fix, tuple(lacking.values()))

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if not self.needs_toolkit:
            return
        majors = _majors(context)
        if majors and major(toolkit.version) not in majors and not _has_library_wheels(context):
            reason = f"has the wrong major for JAX, which is for CUDA {majors[0]} and loads its libraries"
            yield Objection("jax-cuda", "mixed-cuda-major-wheels", reason)
        yield from filter(None, [_objection(context, toolkit.version, toolkit.gpu_codes)])

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        if not self.needs_toolkit and (ptxas := _wheel_ptxas(context)):
            yield Pick("ptxas", f"{short(ptxas.version)}  {ptxas.path}", "JAX's own wheel")

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        for cuda in _majors(context):
            draft.runtime.update(jax_libraries.links(context, cuda))
        if self.needs_toolkit:
            draft.assign("where XLA takes ptxas and libdevice from", CUDA_ROOT=draft.cuda_home)
        elif context.env.get("CUDA_ROOT"):
            draft.assign("it would outrank the ptxas of JAX's own wheel", CUDA_ROOT=None)

    def diagnose(self, context: Context) -> Iterator[Finding]:
        # JAX always loads cuDNN, so for it a mixed one is no mere risk.
        for finding in loader_findings(context, wheels_matter=True):
            if finding.id == "cudnn-version-conflict":
                yield replace(finding, severity="error")
        for cuda in _majors(context):
            for problem in jax_libraries.faults(context, cuda).values():
                yield fault("cuda-library-not-found", f"JAX would run on the CPU. {problem}.")
        rooted = context.toolkit_at(context.env.get("CUDA_ROOT"))
        usual = context.toolkit_on_path
        wheel = None if context.env.get("CUDA_ROOT") else _wheel_ptxas(context)
        used = rooted or wheel or usual or context.toolkit_at(variables.DEFAULT_CUDA_HOME)
        if used is None:
            yield fault("ptxas-unusable", "XLA finds no ptxas: not in CUDA_ROOT, in the wheels or on PATH.")
        elif against := _objection(context, used.version, used.gpu_codes):
            yield fault(against.cause, f"XLA takes ptxas {short(used.version)}, which {against.reason}.")


class _JaxOnWheels(Jax):
    needs_toolkit = False


def _with_its_libraries(context: Context, cuda: int) -> str:
    """The requirement that adds NVIDIA's wheels, and leaves JAX at its release."""
    installed = package_version(context, "jax")
    return f"jax[cuda{cuda}]" + (f"=={installed}" if installed else "")


def _install(context: Context) -> Fix:
    """The fix that installs a fitting plugin. It first removes the others, as pip would leave them."""
    cuda = parts.newest_fitting_major(context)
    if cuda is None:
        return Fix.by_user("a newer driver is needed for any current JAX")
    plugins = [f"jax-cuda{old}-{part}" for old in _majors(context) for part in ("plugin", "pjrt")]
    return pip_install(context, f"jax[cuda{cuda}]", in_place_of=plugins)
