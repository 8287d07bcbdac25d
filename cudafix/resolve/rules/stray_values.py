"""Variables whose present value breaks a consumer and that do better unset, and a script that is half undone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudafix.model import variables
from cudafix.model.environment import ACTIVE, NEW, OLD, SET, Remove, path_entries
from cudafix.model.finding import Finding, fault
from cudafix.model.fix import Fix
from cudafix.model.toolchain import Toolkit
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.rules.archs import default_archs, driver_reads_ptx


def stray_value_faults(
    context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None
) -> Iterator[tuple[str, Finding]]:
    """Each such variable, with its finding."""
    yield from _unusable_folders(context, consumers)
    if context.env.get("CUDA_FORCE_PTX_JIT") == "1":
        lacks_ptx = toolkit is not None and driver_reads_ptx(context, toolkit.version) is False
        if lacks_ptx or any(consumer.uses_wheels for consumer in consumers):
            message = "CUDA_FORCE_PTX_JIT=1 makes the driver pass over cubins, and there is no PTX that it can use."
            yield "CUDA_FORCE_PTX_JIT", fault("jit-switch-set", message)
    if context.env.get("CUDA_DISABLE_PTX_JIT") == "1" and toolkit:
        default = default_archs(toolkit)
        if uncovered := [sm for sm in context.target.sms if not any(arch.cubin_runs_on(sm) for arch in default)]:
            message = f"CUDA_DISABLE_PTX_JIT=1 refuses PTX, which is all that a bare nvcc gives sm_{uncovered[0]}."
            yield "CUDA_DISABLE_PTX_JIT", fault("jit-switch-set", message)


def stray_value_edits(context: Context, consumers: Sequence[Consumer], toolkit: Toolkit | None) -> Iterator[Remove]:
    """The edits that unset each variable, but only while it has this value: a job may be given a good one."""
    for name, finding in stray_value_faults(context, consumers, toolkit):
        if finding.is_cured_by_script:
            yield from (Remove(name, part, finding.message) for part in path_entries(context.env, name))


def _unusable_folders(context: Context, consumers: Sequence[Consumer]) -> Iterator[tuple[str, Finding]]:
    for name, owner in variables.FOLDER_VARIABLES.items():
        setting = f"{name}={context.env.get(name)}"
        is_used = any(consumer.name == owner if owner else consumer.builds for consumer in consumers)
        if is_used and (reason := context.host.unusable.get(setting)):
            message = f"{setting} {reason}, and {owner or 'nvcc'} writes there."
            if context.request.nodes:
                fix = Fix.by_user(f"Make that folder, or unset {name}. The script keeps it, as the nodes may have it.")
                yield name, Finding.of("folder-unusable", "warning", message, fix)
            else:
                yield name, fault("folder-unusable", message)


def half_undone(context: Context) -> Iterator[Finding]:
    """The finding for an active script that has lost some of its changes, as to `module purge` or `deactivate`."""
    env = context.env
    lost = [name for name in env.get(ACTIVE, "").split() if _is_lost(context, name)]
    if lost:
        message = f"A cudafix script is active, but what it put in {', '.join(lost)} has been taken out since."
        is_vital = {*variables.HOME_VARIABLES, *variables.COMPILER_VARIABLES, "CUDACXX", "LD_LIBRARY_PATH"} & set(lost)
        yield fault("script-half-undone", message, "error" if is_vital else "warning")


def _is_lost(context: Context, name: str) -> bool:
    """Whether the script's change is gone. Another value is the user's choice, and is judged as any other."""
    env = context.env
    if name in variables.FOLDER_VARIABLES:
        return False
    if NEW + name not in env:
        return bool(env.get(SET + name)) and not env.get(name)
    ours = set(path_entries(env, NEW + name)) - set(path_entries(env, OLD + name))
    return not ours <= set(path_entries(env, name))
