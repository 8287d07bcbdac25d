"""cudafix apply"""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from cudafix.api.apply import Applied, PixiOptions, apply_fix
from cudafix.api.cluster.queued import cancel_jobs
from cudafix.cli.fix_text import block_lines, blocked_lines, command_lines, suggested
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import print_json, reporter, show, tell
from cudafix.cli.plan_text import target_text
from cudafix.cli.repair import confirm, repair_lines, run_undo
from cudafix.cli.report_text import report_lines
from cudafix.cli.tried_text import tried_lines
from cudafix.cli.verify import RequireGpu, Timeout
from cudafix.cli.wrapping import whole
from cudafix.data.frameworks import FRAMEWORKS
from cudafix.emit.calling_shell import choose_shell
from cudafix.inputs.options import Options, RepairOptions
from cudafix.inputs.values import absolute
from cudafix.model.errors import InputError
from cudafix.model.fix import APPLY_PIXI, APPLY_REPAIR, Fix
from cudafix.model.json_records import SCHEMA, to_json
from cudafix.verify import VerifyOptions

_WITH = f"Install a new Python with one of {', '.join(FRAMEWORKS)}, as in torch==2.10. Repeatable."
_SAVE = "Save the packages and pixi in DIR, for --channel on a machine with no network, and install nothing."
_SUBMIT = "With --slurm: leave the jobs in the queue and return. The same command collects them later."
_COMMAND = "A build or a short script of yours, as the last check. It may be run several times."
_LIGHT = "Leave torch's headers out of the test build: seconds, not minutes, and it proves less."


@takes_options()
def apply(
    options: Options,
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND...]", help=_COMMAND)] = None,
    pixi: Annotated[bool, Option("--pixi", help="First install a toolchain that fits, with pixi.")] = False,
    folder: Annotated[str | None, Option("--dir", metavar="DIR", help="Where pixi's manifest is, or goes.")] = None,
    frameworks: Annotated[list[str] | None, Option("--with", metavar="NAME", help=_WITH)] = None,
    channels: Annotated[
        list[str] | None, Option("--channel", metavar="CHANNEL", help="In place of conda-forge. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="With --pixi or --repair: only show it.")] = False,
    no_install: Annotated[bool, Option("--no-install", help="Stop after writing the lock files.")] = False,
    save_channel: Annotated[str | None, Option("--save-channel", metavar="DIR", help=_SAVE)] = None,
    repair: Annotated[bool, Option("--repair", help="First mend the served Python's broken packages.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="With --repair: do not ask first.")] = False,
    undo: Annotated[bool, Option("--undo-repair", help="Put back what the last repair replaced, and stop.")] = False,
    submit: Annotated[bool, Option("--submit", help=_SUBMIT)] = False,
    cancel: Annotated[bool, Option("--cancel", help="Withdraw the jobs that --submit left in the queue.")] = False,
    light: Annotated[bool, Option("--light", help=_LIGHT)] = False,
    shell: Annotated[
        str | None, Option(metavar="sh|fish|csh", help="The script's shell. Default: the calling one.")
    ] = None,
    require_gpu: RequireGpu = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> int:
    """Find a toolchain that passes the checks, and write its script. With --pixi it installs, and with --repair it
    mends the packages first.
    """
    if cancel:
        return _cancel(options, as_json)
    options = replace(options, submit=submit)
    install = PixiOptions(
        folder=folder,
        frameworks=frameworks or (),
        channels=channels or (),
        dry_run=dry_run,
        install=not no_install,
        save_channel=save_channel,
    )
    if undo and (repair or pixi):
        raise InputError("--undo-repair goes with neither --repair nor --pixi", "Run one after the other.")
    if yes and not (repair or undo):
        raise InputError("--yes goes with --repair", "Without it apply changes no package, and asks nothing.")
    if not pixi and install != PixiOptions(dry_run=dry_run and (repair or undo)):
        hint = "Add --pixi. To see what apply alone would pick: cudafix plan"
        raise InputError("--dir, --with, --channel, --dry-run, --no-install and --save-channel go with --pixi", hint)
    if frameworks and options.python:
        raise InputError("--with installs a Python of its own, so it cannot serve --python", "Drop one of the two.")
    if undo:
        return run_undo(options, dry_run=dry_run, as_json=as_json)
    dialect = choose_shell(shell)
    mend = RepairOptions(yes=yes, dry_run=dry_run, confirm=confirm) if repair else None
    how = VerifyOptions(
        deep=not light, require_gpu=require_gpu, timeout=timeout, progress=reporter.check, reporter=reporter
    )
    with tell.live():
        applied = apply_fix(
            options,
            how,
            pixi=install if pixi else None,
            repair=mend,
            command=command or (),
            shell=dialect,
            say=tell,
        )
    for finding in applied.plan.findings:
        if finding.is_side_effect and applied.script:
            reporter.warn(f"{finding.message} {finding.fix}")
    if as_json:
        print_json(applied.to_json())
    elif dry_run and applied.provided:
        tell(
            f"For {applied.provided.folder}/{applied.provided.manifest_name}, unless the channel lacks these versions:"
        )
        sys.stdout.write(applied.provided.manifest.text)
        tell(*block_lines(applied.still_blocked))
    else:
        show(*(_saved_lines(applied, options, install) if save_channel else _result_lines(applied, options)))
    return applied.exit_status


def _cancel(options: Options, as_json: bool) -> int:
    if not (options.slurm or options.partitions):
        raise InputError("--cancel needs --slurm or --partition")
    jobs = cancel_jobs(options)
    if as_json:
        print_json({"schema": SCHEMA, "cancelled": to_json(jobs)})
    else:
        lines = [f"Cancelled job {job.job} ({job.purpose} on {job.node})." for job in jobs]
        show(*lines or ["No job of cudafix's is in the queue."])
    return 0


def _saved_lines(applied: Applied, options: Options, install: PixiOptions) -> Iterator[str]:
    assert applied.provided and install.save_channel
    folder = absolute(install.save_channel)
    frameworks = (word for name in install.frameworks for word in ("--with", name))
    command = Fix.command("pixi", "cudafix", "apply", "--pixi", "--channel", folder, *frameworks)
    yield f"Target  {target_text(applied.plan.target)}"
    yield f"Saved   {applied.provided.recipe.label}, and pixi, in {folder}"
    yield from block_lines(applied.still_blocked)
    yield from (
        "",
        *command_lines("Copy it to the machine with no network, and run there", suggested(command, options)),
    )


def _result_lines(applied: Applied, options: Options) -> Iterator[str]:
    plan, provided = applied.plan, applied.provided
    yield f"Target  {target_text(plan.target)}"
    if provided:
        named = [] if provided.manifest.environment == "default" else ["-e", provided.manifest.environment]
        alone = shlex.join([provided.pixi, "shell", "--manifest-path", provided.folder, *named])
        yield from command_lines(f"Pixi    {provided.recipe.label}; to enter it without cudafix", alone)
    if applied.repair:
        yield from ("", *repair_lines(applied.repair, plan, options))
    if applied.report is None:
        if provided:
            files = f"{provided.manifest_name}, pixi.lock and conda-lock.yml"
            state = "Locked and installed already" if provided.prefix else "Locked, not installed"
            yield from ("", f"{state}: {provided.folder} has {files}.")
        yield from block_lines(applied.still_blocked)
        return
    if provided and provided.recipe.frameworks and plan.python:
        yield f"Python  {plan.python.executable}; give it to later cudafix commands as --python"
    # What a repair has left is not for another repair.
    blocked = block_lines(plan.blocks) if applied.repair else blocked_lines(plan, options)
    yield from ("", *report_lines(applied.report, plan, blocked))
    if tried := applied.command:
        runs = f"{tried.attempts} runs" if tried.attempts != 1 else "1 run"
        yield from ("", f"Your command {'failed' if tried.failure else 'passed'}, after {runs}.")
        yield from (f"  {line}".rstrip() for line in tried_lines(tried))
    elif applied.ruled_out and not applied.script:
        yield from ("", "Ruled out", *(f"  {attempt.label}" for attempt in applied.ruled_out))
        if not provided:
            yield from ("", *command_lines("To install another set", suggested(APPLY_PIXI, options)))
    # The fix of a block, told above, repairs the rest too.
    is_told = any(block.remedy.action.changes for block in plan.blocks)
    is_repair_left = not (applied.repair or is_told or (plan.python and plan.python.keeper))
    if is_repair_left and (broken := applied.report.broken_packages):
        yield from ("", *command_lines(f"To repair {', '.join(broken)}", suggested(APPLY_REPAIR, options)))
    if applied.script:
        served = f" for {', '.join(plan.ready)} only" if plan.blocks else ""
        if unproven := [node.name for node in applied.report.nodes if node.name not in applied.proven_on]:
            served += f" on {', '.join(applied.proven_on)} only (it is not proven on {', '.join(unproven)})"
        yield from ("", f"To use it{served}:", whole(f"source {shlex.quote(applied.script)}"))
