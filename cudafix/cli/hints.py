"""Put this run's flags into the commands that it suggests, so that pasting one serves the same Python and target."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cudafix.inputs.options import Options

_SUGGESTION = re.compile(
    r"cudafix (?:apply --pixi(?: --with [\w-]+)?|emit --for [\w-]+)|(?<=\$\()cudafix emit(?=\))|(?<=  )cudafix verify$"
    r"|cudafix apply(?= (--partition|--host|--driver|--gpu) )"
)
_FLAGS = {
    "python": "--python",
    "consumers": "--for",
    "search": "--search",
    "toolkit": "--toolkit",
    "gcc": "--gcc",
    "driver": "--driver",
    "gpus": "--gpu",
    "hosts": "--host",
    "force_arch": "--force-arch",
    "slurm": "--slurm",
    "partitions": "--partition",
    "srun_args": "--srun-arg",
    "queue_wait": "--queue-wait",
}


def with_flags(lines: Iterable[str], options: Options) -> Iterator[str]:
    def completed(found: re.Match[str]) -> str:
        return shlex.join([*found[0].split(), *_words(_fitting(found, options))])

    return (_SUGGESTION.sub(completed, line) for line in lines)


def _fitting(found: re.Match[str], options: Options) -> Options:
    command, own_target = found[0], found[1]
    if own_target:
        options = options if own_target == "--partition" else replace(options, srun_args=(), queue_wait=None)
        return replace(options, hosts=(), slurm=False, partitions=())
    if "--pixi" in command:
        # What there is to install was worked out with no pin.
        options = replace(options, toolkit=None, gcc=None)
    if "--with" in command:
        return replace(options, python=None, consumers=())
    return replace(options, consumers=()) if "--for" in command else options


def _words(options: Options) -> Iterator[str]:
    for name, flag in _FLAGS.items():
        value = getattr(options, name)
        if value is True:
            yield flag
        elif value:
            for one in value if isinstance(value, tuple) else [str(value)]:
                yield from [f"{flag}={one}"] if one.startswith("-") else [flag, one]
