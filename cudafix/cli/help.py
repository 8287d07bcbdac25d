"""The text of --help: commands and flags in groups, and examples. Only a call for help loads this."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cudafix.cli.output import table
from cudafix.cli.wrapping import fitted, whole

_WIDEST = 100
COMMAND_GROUPS = {
    "Find out what is wrong": ("plan", "explain", "inspect", "probe"),
    "Make it work": ("apply", "install", "emit", "run", "verify"),
    "Other": ("example", "clean"),
}
# A flag that is in no group is listed first, as the command's own.
_FLAG_GROUPS = {
    "Installing with pixi": ("--pixi", "--dir", "--with", "--channel", "--no-install", "--save-channel"),
    "Repairing packages": ("--repair", "--undo-repair"),
    "What to serve": ("--python", "--for", "--lib", "--project"),
    "Another machine as the target": ("--driver", "--gpu", "--host"),
    "Choosing the toolchain": ("--toolkit", "--gcc", "--search"),
    "Steering builds": ("--force-arch", "--std", "--include", "--jobs"),
    "Clusters": (
        *("--slurm", "--partition", "--srun-arg", "--queue-wait", "--wake"),
        *("--submit", "--cancel", "--refresh"),
    ),
}
EXAMPLES = {
    "cudafix": {
        "See what is wrong, and the next step": "cudafix plan",
        "Install a toolchain that fits, and prove it": "cudafix apply --pixi",
        "See a command's flags and examples": "cudafix plan --help",
    },
    "plan": {
        "Judge this machine and the active Python": "cudafix plan",
        "Plan for another machine": "cudafix plan --driver 535 --gpu A100",
    },
    "explain": {
        "Explain a saved log": "cudafix explain build.log",
        "Explain a failure as it happens": "python train.py 2>&1 | cudafix explain",
    },
    "inspect": {
        "See whether the installed torch runs here": "cudafix inspect torch",
        "See whether a library runs on a T4": "cudafix inspect build/libops.so --gpu T4",
    },
    "probe": {"Take a snapshot, for plan --host or --replay elsewhere": "cudafix probe > host.json"},
    "apply": {
        "Install what is missing, and mend the broken packages": "cudafix apply --pixi --repair",
        "Make your own build pass": "cudafix apply -- make",
        "Prove one script on every GPU partition": "cudafix apply --slurm",
    },
    "install": {
        "Build the project that you cloned": "cudafix install ./project",
        "Install a list, with any toolchain that it needs": "cudafix install -r requirements.txt --pixi",
    },
    "emit": {
        "Use the script in this shell; cudafix_deactivate undoes it": 'source "$(cudafix emit)"',
        "Write a modulefile": "cudafix emit --format lmod",
    },
    "run": {"Build with this shell left as it is": "cudafix run -- python setup.py build_ext --inplace"},
    "verify": {
        "Prove the script": "cudafix verify",
        "Test the environment as it stands": "cudafix verify --current",
    },
    "example": {"Copy it into ./nbody": "cudafix example nbody"},
    "clean": {"See what could be freed": "cudafix clean --all --dry-run"},
}


def help_text(command: Any, context: Any) -> str:
    """The help of a command of typer's, or of the group of them all."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    return "\n".join(piece for line in _lines(command, context) for piece in fitted(line, width))


def _lines(command: Any, context: Any) -> Iterator[str]:
    parameters = command.get_params(context)
    arguments = [(one.metavar, one.help) for one in parameters if one.param_type_name == "argument"]
    flags = [one for one in parameters if one.param_type_name == "option"]
    commands = getattr(command, "commands", {})
    operands = ["COMMAND"] if commands else []
    yield " ".join(["Usage:", context.command_path, *operands, "[OPTIONS]", *(name for name, _ in arguments)])
    yield from ("", _joined(command.help))
    if commands:
        summaries = {name: (name, _joined(one.help)) for name, one in commands.items()}
        yield from _sections({title: [summaries[name] for name in names] for title, names in COMMAND_GROUPS.items()})
    yield from _sections({"Arguments": arguments, **_grouped(flags)})
    yield from ("", "Examples:")
    for purpose, example in EXAMPLES[context.info_name].items():
        yield from (f"  {purpose}:", f"    {whole(example)}")


def _grouped(flags: Iterable[Any]) -> dict[str, list[tuple[str, str]]]:
    groups: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_FLAG_GROUPS)}
    for flag in flags:
        title = next((title for title, names in _FLAG_GROUPS.items() if {*names} & {*flag.opts}), "Options")
        spelling = ", ".join(sorted(flag.opts, key=len)) + ("" if flag.is_flag else f" {flag.metavar}")
        groups[title].append((spelling, flag.help))
    return groups


def _sections(groups: Mapping[str, Sequence[tuple[str, str]]]) -> Iterator[str]:
    """Each group that has rows under its title, with the columns of all in line."""
    lines = iter(table([row for rows in groups.values() for row in rows]))
    for title, rows in groups.items():
        if rows:
            yield from ("", f"{title}:", *(next(lines) for _ in rows))


def _joined(docstring: str) -> str:
    return " ".join(docstring.split())
