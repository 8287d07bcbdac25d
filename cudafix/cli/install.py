"""cudafix install"""

import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Argument, Option

from cudafix.api.apply import PixiOptions
from cudafix.api.install import InstallOptions, install_packages
from cudafix.cli.flags import Json, takes_options
from cudafix.cli.output import agrees, print_json, show, table, tell
from cudafix.cli.tried_text import tried_lines
from cudafix.emit.calling_shell import choose_shell
from cudafix.inputs.options import Options
from cudafix.model.change import Step
from cudafix.model.errors import InputError
from cudafix.model.installation import Installation

_WHAT = "A folder, an sdist, a wheel, a git address or a requirement."
_WHEEL_DIR = "Also save the wheels in DIR, and take fitting ones from there."


@takes_options()
def install(
    options: Options,
    what: Annotated[list[str] | None, Argument(metavar="WHAT...", help=_WHAT)] = None,
    requirements: Annotated[
        list[str] | None, Option("-r", "--requirement", metavar="FILE", help="All that FILE lists. Repeatable.")
    ] = None,
    editable: Annotated[
        list[str] | None, Option("-e", "--editable", metavar="DIR", help="Build DIR in place. Repeatable.")
    ] = None,
    no_deps: Annotated[bool, Option("--no-deps", help="Leave out what the packages require.")] = False,
    no_binary: Annotated[bool, Option("--no-binary", help="Build, even where a ready-made wheel fits.")] = False,
    yes: Annotated[bool, Option("-y", "--yes", help="Replace other packages without asking.")] = False,
    wheel_dir: Annotated[str | None, Option("--wheel-dir", metavar="DIR", help=_WHEEL_DIR)] = None,
    pixi: Annotated[bool, Option("--pixi", help="Install the toolchain and libraries that are missing.")] = False,
    folder: Annotated[str | None, Option("--dir", metavar="DIR", help="Where the pixi.toml is, or goes.")] = None,
    channels: Annotated[
        list[str] | None, Option("--channel", metavar="CHANNEL", help="In place of conda-forge. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Build a project for this torch and these GPUs, prove it, and install it."""
    if not pixi and (folder is not None or channels):
        raise InputError("--dir and --channel go with --pixi")
    how = InstallOptions(
        requirements=requirements or (),
        editable=editable or (),
        no_deps=no_deps,
        no_binary=no_binary,
        yes=yes,
        wheel_dir=wheel_dir,
    )
    with tell.live():
        done = install_packages(
            what or (),
            options,
            how,
            pixi=PixiOptions(folder=folder, channels=channels or ()) if pixi else None,
            shell=choose_shell(None),
            say=tell,
            confirm=_agrees if sys.stdin and sys.stdin.isatty() else None,
        )
    if as_json:
        print_json(done.to_json())
    else:
        show(*_lines(done))
    return done.exit_status


def _agrees(steps: Sequence[Step]) -> bool:
    tell("This also replaces", *table([(step.name, f"{step.before} with {step.after}") for step in steps]))
    return bool(agrees("Go on?"))


def _lines(done: Installation) -> Iterator[str]:
    for package in done.packages:
        origin = "from a kept wheel" if package.cached else "built" if package.tried.attempts else "ready-made"
        state = (
            "failed" if package.status == "failed" else f"loaded, {origin}" if package.status == "loaded" else origin
        )
        yield f"{package.name} {package.version or ''}".rstrip() + f"  {state}"
        yield from (f"  {line}" if line else "" for line in tried_lines(package.tried))
    yield ""
    if done.exit_status:
        yield f"Nothing was installed; {done.python} is as it was."
        return
    named = {package.name for package in done.packages}
    if others := [f"{step.name} {step.after}" for step in done.changes if step.name not in named]:
        yield f"Also installed: {', '.join(others)}."
    yield f"Installed into {done.python}." if done.changes else f"{done.python} has it all already."
    if loaded := [package.name for package in done.packages if package.status == "loaded"]:
        yield f"The GPU code of {', '.join(loaded)} loads on the GPU; its answers were not checked."
    yield from (f"{package.name} was not loaded on a GPU: {package.note}." for package in done.packages if package.note)
    if done.script:
        yield from ("", "It was checked under:", f"source {shlex.quote(done.script)}")
