"""CuPy: an nvrtc of its own CUDA major that knows the GPU, and headers to go with it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

from cudafix.data.libraries import is_cuda_library
from cudafix.model.change import Change
from cudafix.model.finding import Block, Finding, Objection, fault
from cudafix.model.fix import Fix, whole_environment
from cudafix.model.libraries import Library
from cudafix.model.plan import Pick
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major, release, short, version
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.repair.commands import package_fix
from cudafix.resolve.rules import pathfinder, python_parts as parts
from cudafix.resolve.rules.served_python import not_installed, package_version, pip_install
from cudafix.resolve.rules.toolchain import driver_shortfall
from cudafix.resolve.script.draft import Draft

_FIRST_WITH_PATHFINDER, _FIRST_ON_BINDINGS = 14, "14.3"


def _builds(context: Context) -> dict[str, int]:
    """The installed CuPy wheels, each with its CUDA major."""
    found = (re.fullmatch(r"cupy-cuda(\d\d)\w", name) for name in context.package_versions)
    return {match[0]: int(match[1]) for match in found if match}


def _only_the_fitting_build(context: Context) -> Fix:
    """The fix that leaves one CuPy, whole: an installed one that suits the target, else the driver's."""
    builds = _builds(context)
    fitting = [name for name, cuda in builds.items() if not parts.major_objection(context, cuda)]
    if not fitting:
        return pip_install(context, f"cupy-cuda{major(context.target.cuda or '12')}x", in_place_of=builds)
    kept = max(fitting, key=builds.__getitem__)
    others = tuple(name for name in builds if name != kept)
    return package_fix(context.python, Change(others, restore=(f"{kept}=={package_version(context, kept)}",)))


def _cuda_major(context: Context) -> int | None:
    """The CUDA major that this CuPy is for: its wheel's, else that of the conda environment's nvrtc."""
    of_nvrtcs = (major(parts.cuda_of(nvrtc)) for nvrtc in _condas_nvrtcs(context))
    return next(chain(_builds(context).values(), of_nvrtcs), None)


def _condas_nvrtcs(context: Context) -> Iterator[Library]:
    return parts.named([context.own_parts.conda_libraries], "libnvrtc")


def _is_its_major(context: Context, cuda: str) -> bool:
    return _cuda_major(context) in (None, major(cuda))


def _uses_pathfinder(context: Context) -> bool:
    return major(package_version(context, *_builds(context), "cupy") or "0") >= _FIRST_WITH_PATHFINDER


def _own_nvrtc(context: Context) -> Library | None:
    """The copy that CuPy loads whatever the script sets."""
    if _uses_pathfinder(context):
        return pathfinder.unavoidable_copy(context, "libnvrtc", _cuda_major(context))
    return next((nvrtc for nvrtc in _condas_nvrtcs(context) if _is_its_major(context, parts.cuda_of(nvrtc))), None)


def _has_own_headers(context: Context) -> bool:
    own = _own_nvrtc(context)
    # It takes the headers that go with the nvrtc that it loads.
    cuda = major(parts.cuda_of(own)) if own else _cuda_major(context)
    in_wheels = any(cuda in tree.cuda_majors and "cuda_fp16.h" in tree.include.names for tree in context.wheels)
    return in_wheels or (not _builds(context) and own is not None)


def _objection(context: Context, nvrtc: Library) -> Objection | None:
    return parts.cubin_objection(context, parts.cuda_of(nvrtc), context.tables.codes_of(nvrtc.version or "0"))


def _loaded(context: Context) -> Library | None:
    """The nvrtc that CuPy loads in the environment as it stands."""
    names = (one.name for one in context.host.nvrtc if _is_its_major(context, parts.cuda_of(one)))
    found = (context.host.loader.find(name, context.env) for name in names)
    return _own_nvrtc(context) or next(filter(None, found), None)


def _choose(context: Context, toolkit: Toolkit | None) -> tuple[Library, str] | None:
    """The nvrtc that CuPy is to load, and why; None if none fits."""
    if own := _own_nvrtc(context):
        return None if _objection(context, own) else (own, "CuPy loads it whatever the variables say")
    newest_first = sorted(context.host.nvrtc, key=lambda one: (version(parts.cuda_of(one)), one.path), reverse=True)
    candidates = [
        *((one, "the toolkit's, for CuPy") for one in parts.named(toolkit.libraries if toolkit else (), "libnvrtc")),
        *((one, "CuPy loads it now") for one in filter(None, [_loaded(context)])),
        *((one, "the newest that suits CuPy") for one in newest_first),
    ]
    fitting = ((one, why) for one, why in candidates if _is_its_major(context, parts.cuda_of(one)))
    return next(((one, why) for one, why in fitting if not _objection(context, one)), None)


class Cupy(Consumer):
    name = "cupy"

    def adapted(self, context: Context) -> Consumer:
        has_toolkit = any(_is_its_major(context, toolkit.version) for toolkit in context.host.toolkits)
        return _CupyOnToolkit() if has_toolkit and not _has_own_headers(context) else self

    def obstacles(self, context: Context) -> Iterator[Block]:
        builds, cuda = _builds(context), _cuda_major(context)
        if not self.is_installed(context):
            yield not_installed(context, self.name)
        elif len(builds) > 1:
            fix = _only_the_fitting_build(context)
            yield Block.of("mixed-cuda-major-wheels", f"{' and '.join(builds)} have overwritten each other", fix)
        elif cuda and (shortfall := driver_shortfall(context, str(cuda))):
            headline = f"this CuPy is for CUDA {cuda}, which {shortfall}"
            yield Block.of("driver-too-old", headline, _only_the_fitting_build(context))
        elif _choose(context, None) is None:
            yield _no_nvrtc(context)
        elif bindings := _other_majors_bindings(context):
            headline = f"this CuPy is for CUDA {cuda}, and cannot be imported beside cuda-bindings {bindings}"
            yield Block.of("mixed-cuda-major-wheels", headline, _older_cupy(context))

    def toolkit_objections(self, context: Context, toolkit: Toolkit) -> Iterator[Objection]:
        if not (_has_own_headers(context) or _is_its_major(context, toolkit.version)):
            reason = f"has the wrong major for CuPy, which is for CUDA {_cuda_major(context)} and reads its headers"
            yield Objection("cupy-cuda", "mixed-cuda-major-wheels", reason)

    def picks(self, context: Context, selection: Selection) -> Iterator[Pick]:
        if chosen := _choose(context, selection.toolkit):
            yield Pick("nvrtc", parts.label(chosen[0]), chosen[1])

    def configure(self, context: Context, selection: Selection, draft: Draft) -> None:
        chosen = _choose(context, selection.toolkit)
        if chosen is None or _own_nvrtc(context):
            return
        nvrtc, _ = chosen
        if nvrtc != context.host.loader.from_system(nvrtc.name) or nvrtc != _loaded(context):
            draft.runtime |= parts.with_builtins(context, nvrtc)
        # Before CuPy 14 the wheels' math libraries are found only through the loader.
        for tree in (tree for tree in context.wheels if _cuda_major(context) in tree.cuda_majors):
            for name in filter(is_cuda_library, tree.lib.sonames):
                if context.host.loader.find(name, context.env) is None:
                    draft.runtime.setdefault(name, f"{tree.lib.path}/{name}")

    def diagnose(self, context: Context) -> Iterator[Finding]:
        toolkit = context.toolkit_at(context.env.get("CUDA_PATH") or context.env.get("CUDA_HOME"))
        loaded = _loaded(context)
        if loaded is None and toolkit and _uses_pathfinder(context):
            loaded = next(parts.named(toolkit.libraries, "libnvrtc"), None)
        if loaded is None or not (_own_nvrtc(context) or _is_its_major(context, parts.cuda_of(loaded))):
            yield fault("nvrtc-not-found", "CuPy does not find a libnvrtc of its CUDA major.")
        elif against := _objection(context, loaded):
            yield fault(against.cause, f"CuPy loads {loaded.path}, which {against.reason}.")
        else:
            yield from pathfinder.surprises(context, "CuPy", _cuda_major(context), [loaded])
        if toolkit and "CUDA_PATH" in context.env:
            for against in self.toolkit_objections(context, toolkit):
                yield fault(against.cause, f"CUDA_PATH names a toolkit that {against.reason}.")


class _CupyOnToolkit(Cupy):
    needs_toolkit = True


def _other_majors_bindings(context: Context) -> str | None:
    """The version of cuda-bindings, if CuPy's wheel was compiled against those of another major."""
    installed = package_version(context, *_builds(context))
    bindings = package_version(context, "cuda-bindings")
    is_compiled_against = installed and release(installed) >= release(_FIRST_ON_BINDINGS)
    return bindings if is_compiled_against and bindings and not _is_its_major(context, bindings) else None


def _older_cupy(context: Context) -> Fix:
    older = pip_install(context, *(f"{name}<{_FIRST_WITH_PATHFINDER}" for name in _builds(context)))
    return older.noting("that CuPy loads only libraries of its own major")


def _no_nvrtc(context: Context) -> Block:
    """The block for when no nvrtc fits, or the one that outranks all others does not."""
    own = _own_nvrtc(context)
    against = own and _objection(context, own)
    rows = (row for row in context.tables.newest_toolkits if _is_its_major(context, row.cuda))
    cuda = next((row.cuda for row in rows if not parts.cubin_objection(context, row.cuda, row.codes)), None)
    fix = whole_environment("cupy")
    if cuda and _builds(context):
        fix = pip_install(
            context, *(f"{parts.wheel_name(one, cuda)}=={cuda}.*" for one in ("cuda-nvrtc", "cuda-runtime"))
        )
    if own and against:
        if pathfinder.is_from_other_conda(context, own):
            fix = pathfinder.LEAVE_CONDA.or_else(", or ", fix)
        elif parts.is_in_a_wheel(context, own) and not _is_its_major(context, parts.cuda_of(own)):
            # Another package, most often torch, needs that wheel, and one of the right major would not outrank it.
            fix = _older_cupy(context) if _builds(context) else fix
        proof = (f"{own.path}   {short(parts.cuda_of(own))}: {against.reason}",)
        return Block.of(
            against.cause, "the nvrtc that CuPy loads outranks every variable, and does not fit", fix, proof
        )
    return Block.of("nvrtc-not-found", "no installed libnvrtc suits this CuPy and GPU", fix)
