"""The options that every planning command takes, declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from cudafix.cli import completion
from cudafix.cli.output import tell
from cudafix.inputs.options import Options

Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


def _text(flag: str, metavar: str, description: str) -> tuple[Any, None]:
    return Annotated[str | None, Option(flag, metavar=metavar, help=description)], None


def _texts(
    flag: str, metavar: str, description: str, values: Callable[[], list[str]] | None = None
) -> tuple[Any, None]:
    option = Option(flag, metavar=metavar, help=f"{description} Repeatable.", autocompletion=values)
    return Annotated[list[str] | None, option], None


def _switch(flag: str, description: str) -> tuple[Any, bool]:
    return Annotated[bool, Option(flag, help=description)], False


# By the name of the field of Options that each fills.
_FLAGS: dict[str, tuple[Any, object]] = {
    "python": _text("--python", "PATH", "The Python to serve. Default: the active environment's."),
    "consumers": _texts(
        "--for", "NAME", "Serve only this: nvcc, torch, torch-ext, triton, numba, cupy or jax.", completion.consumers
    ),
    "search": _texts("--search", "DIR", "Also look for toolkits and compilers in DIR and its children."),
    "toolkit": _text("--toolkit", "VERSION|DIR", "Use this toolkit, or say why it cannot work."),
    "gcc": _text("--gcc", "VERSION|PATH", "Use this compiler, or say why it cannot work."),
    "driver": _text("--driver", "VERSION", "Plan for this driver, such as 535.183.01."),
    "gpus": _texts("--gpu", "GPU", "Plan for this GPU: 8.6, sm_86 or A100.", completion.gpus),
    "hosts": _texts("--host", "FILE", "Plan for the machine in this snapshot from cudafix probe."),
    "force_arch": _switch("--force-arch", "Replace the GPU architectures that a build hard-codes."),
    "slurm": _switch("--slurm", "Plan for every GPU partition, by probing its nodes with srun."),
    "partitions": _texts("--partition", "NAME", "Plan for this Slurm partition.", completion.partitions),
    "srun_args": _texts("--srun-arg", "ARG", "Pass this to srun, as in --srun-arg=--account=NAME."),
    "queue_wait": (
        Annotated[int | None, Option(min=1, max=86400, metavar="SECONDS", help="How long a job may queue; 60.")],
        None,
    ),
    "refresh": _switch("--refresh", "Read the modules and probe the nodes again."),
}
Command = Callable[..., int]


def takes_options(*only: str) -> Callable[[Command], Command]:
    """Give a command the shared flags, or only those named, gathered into its first parameter."""
    names = only or tuple(_FLAGS)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> int:
            chosen = {name: value for name in names if (value := given.pop(name)) is not None}
            return command(Options(**chosen, progress=tell), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        keyword = inspect.Parameter.KEYWORD_ONLY
        shared = [inspect.Parameter(n, keyword, annotation=_FLAGS[n][0], default=_FLAGS[n][1]) for n in names]
        gathered.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
        return gathered

    return decorate
