"""Give commands the planning flags of Options, and --json."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field
from typing import Annotated, Any

from typer import Option

from cudafix.cli import completion
from cudafix.cli.output import tell
from cudafix.inputs.options import FLAGS, Options

Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


_COMPLETIONS = {
    "--for": completion.consumers,
    "--lib": completion.libraries,
    "--gpu": completion.gpus,
    "--partition": completion.partitions,
}
_LARGEST_COUNT = 86400


def _parameter(option: Field[Any]) -> inspect.Parameter:
    """A field of Options as typer wants it declared."""
    flag = FLAGS[option.name]
    described: dict[str, Any] = {"metavar": flag.metavar, "help": flag.help}
    kind: Any = str | None
    if option.default is False:
        kind = bool
    elif option.default == ():
        kind, described["help"] = list[str] | None, f"{flag.help} Repeatable."
    elif option.type == "int | None":
        kind = int | None
        described |= {"min": 1, "max": _LARGEST_COUNT}
    annotation = Annotated[kind, Option(flag.name, autocompletion=_COMPLETIONS.get(flag.name), **described)]
    default = False if kind is bool else None
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


Command = Callable[..., int]


def takes_options(*only: str) -> Callable[[Command], Command]:
    """Give a command the shared flags, or only those named, gathered into its first parameter."""
    names = only or tuple(FLAGS)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> int:
            chosen = {name: value for name in names if (value := given.pop(name)) is not None}
            return command(Options(**chosen, progress=tell), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        shared = [_parameter(Options.__dataclass_fields__[name]) for name in names]
        gathered.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
        return gathered

    return decorate
