"""What is wrong with the environment as it stands, and what to know about the plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudafix.data import fact
from cudafix.data.spelling import meant_variable
from cudafix.model.finding import Block, Finding, fault, worst_first
from cudafix.model.fix import APPLY_PIXI, FORCE_ARCH, VERIFY, Fix
from cudafix.model.versions import release, short
from cudafix.resolve.choose.search import reservation
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import cpu_only_notes
from cudafix.resolve.context import Context
from cudafix.resolve.packages.scope import package_findings
from cudafix.resolve.project.faults import project_faults
from cudafix.resolve.records import Selection
from cudafix.resolve.rules.arch_flags import arch_flag_faults
from cudafix.resolve.rules.archs import driver_reads_ptx, sm_names
from cudafix.resolve.rules.driver import driver_findings
from cudafix.resolve.rules.library_path import loader_findings
from cudafix.resolve.rules.other_toolkits import intrusion_faults
from cudafix.resolve.rules.preload import wrong_preloads
from cudafix.resolve.rules.site_python import python_findings
from cudafix.resolve.rules.stray_values import half_undone, stray_value_faults


def diagnose(
    standing: Context, scope: Sequence[Consumer], selection: Selection, blocks: Sequence[Block]
) -> tuple[Finding, ...]:
    """The findings, worst first, with each fault once however many consumers it hurts."""
    found = [
        Finding.of(block.cause, "error", f"{block.consumer} is blocked: {block.headline}.", block.remedy)
        for block in blocks
    ]
    # Before the same finding about the environment as it stands, whose fix would be the script.
    if doubt := reservation(standing, selection.consumers, selection.toolkit, selection.compiler):
        found.append(Finding.of(doubt.cause, "warning", f"{doubt.reason}.", APPLY_PIXI.worded("Another compiler: ")))
    found += driver_findings(standing)
    found += loader_findings(standing, wheels_matter=any(consumer.uses_wheels for consumer in scope))
    blocked = {block.consumer: block for block in blocks}
    for consumer in scope:
        obstacles = list(consumer.obstacles(standing))
        # Behind an obstacle that stays, the consumer's other faults are beside the point.
        own = [] if obstacles and consumer.name in blocked else list(consumer.diagnose(standing))
        if block := blocked.get(consumer.name):
            # The script does not serve a blocked consumer, so it cannot be the fix.
            own = [
                finding.with_fix(block.remedy) if finding.is_cured_by_script else finding
                for finding in own
                if finding.id != block.cause
            ]
        else:
            own += (fault(obstacle.cause, f"{obstacle.headline}.") for obstacle in obstacles)
        found += own
    if project := standing.request.project:
        found += project_faults(standing, project, selection)
    found += _about_the_variables(standing, scope, selection)
    found += (*_about_the_set(standing, selection), *_misspellings(standing), *cpu_only_notes(standing))
    found += python_findings(standing.python)
    found += package_findings(standing, blocked)
    if failure := standing.host.python_failure:
        message = f"No framework or package was judged, as {failure}."
        found.append(Finding.of("python-not-served", "note", message, Fix.by_user("Name another with --python.")))
    unique: dict[tuple[str, str], Finding] = {}
    for finding in worst_first(found):
        unique.setdefault((finding.id, finding.message), finding)
    return tuple(unique.values())


def _misspellings(context: Context) -> Iterator[Finding]:
    for name in context.env:
        if meant := meant_variable(name):
            message = f"{name} is set, and nothing reads it. It looks like a slip for {meant}."
            yield Finding.of(
                "misspelled-variable", "warning", message, Fix.by_user("Correct it or remove it where you set it.")
            )


def _about_the_variables(context: Context, scope: Sequence[Consumer], selection: Selection) -> Iterator[Finding]:
    """The faults of variables that no one consumer owns."""
    wheels_matter = any(consumer.uses_wheels for consumer in scope)
    toolkit = (context.next_toolkit or selection.toolkit) if selection.toolkit else None
    yield from (wrong.finding for wrong in wrong_preloads(context, selection.compiler, wheels_matter=wheels_matter))
    yield from (finding for _, finding in stray_value_faults(context, selection.consumers, toolkit))
    yield from half_undone(context)
    if toolkit:
        yield from intrusion_faults(context, toolkit)
        yield from arch_flag_faults(context, toolkit, must_run=False)


def _about_the_set(context: Context, selection: Selection) -> Iterator[Finding]:
    toolkit, choice = selection.toolkit, selection.arch_choice
    if toolkit is None or choice is None:
        return
    name = f"CUDA {short(toolkit.version)}"
    if choice.jit_only and not choice.kept:
        message = f"The build has no cubin for {sm_names(choice.jit_only)}; the driver will compile PTX at start."
        yield Finding.of("toolkit-too-old-for-arch", "warning", message, APPLY_PIXI.worded("A newer toolkit: "))
    if driver_reads_ptx(context, toolkit.version) is False:
        ptx = context.tables.ptx_label(toolkit.version)
        message = f"{name} is newer than the driver: its cubins run, its {ptx} does not."
        packing = fact("first_with_compress_mode")
        is_unreadable = release(context.target.cuda or packing["driver_cuda"]) < release(packing["driver_cuda"])
        if is_unreadable and release(toolkit.version) >= release(packing["nvcc"]):
            message += " Nor does code built with --compress-mode=size or balance, as llama.cpp's is by default."
        fix = Fix("For a build that sets its own architectures, add --force-arch.", FORCE_ARCH)
        yield Finding.of("toolkit-newer-than-driver", "note", message, fix)
    if context.tables.is_newer_than_data(toolkit.version):
        message = f"{name} is newer than cudafix's data, so it is judged by what it says of itself."
        yield Finding.of("toolkit-newer-than-data", "note", message, VERIFY.worded("Confirm with ", "."))
    headers = toolkit.part_versions.get("headers", toolkit.version)
    if release(headers) != release(toolkit.version):
        message = f"{name} at {toolkit.root} has the headers of {short(headers)}; Thrust and CUB may refuse that."
        yield Finding.of("toolkit-parts-mixed", "warning", message, Fix.by_user("Install its parts at one version."))
