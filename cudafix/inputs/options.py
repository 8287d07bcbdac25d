"""The planning options as a user types them: the table of flags."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from cudafix.data.frameworks import CONSUMER_NAMES
from cudafix.model.fix import Flags
from cudafix.model.record import record


@record
class Flag:
    """How the command line spells a field of Options."""

    name: str
    metavar: str | None
    help: str
    is_carried: bool = True
    """The commands that a run suggests repeat it."""


def _flag(default: Any, name: str, metavar: str | None, description: str, *, is_carried: bool = True) -> Any:
    """A field that is also a flag. Its default tells its kind: None takes a value, () several, and False none."""
    return field(default=default, metadata={"flag": Flag(name, metavar, description, is_carried)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each option of `cudafix plan`, taking the same text. This is the table of planning flags."""

    python: str | None = _flag(None, "--python", "PATH", "The Python to serve. Default: the active environment's.")
    consumers: Sequence[str] = _flag((), "--for", "NAME", f"Serve only one of {', '.join(CONSUMER_NAMES)}.")
    libraries: Sequence[str] = _flag((), "--lib", "NAME[==MAJOR]", "A CUDA library that builds need: cublas, cudnn==9.")
    search: Sequence[str] = _flag(
        (), "--search", "DIR", "Also look for toolkits and compilers in DIR and its children."
    )
    toolkit: str | None = _flag(None, "--toolkit", "VERSION|DIR", "Use this toolkit, or say why it cannot work.")
    gcc: str | None = _flag(None, "--gcc", "VERSION|PATH", "Use this compiler, or say why it cannot work.")
    driver: str | None = _flag(None, "--driver", "VERSION", "Plan for this driver, such as 535.183.01.")
    gpus: Sequence[str] = _flag((), "--gpu", "GPU", "Plan for this GPU: 8.6, sm_86 or A100.")
    hosts: Sequence[str] = _flag((), "--host", "FILE", "Plan for the machine in this snapshot from cudafix probe.")
    force_arch: bool = _flag(False, "--force-arch", None, "Replace the GPU architectures that a build hard-codes.")
    project: str | None = _flag(None, "--project", "DIR", "Also serve the build of the project in DIR.")
    std: str | None = _flag(None, "--std", "N", "Compile as C++N, whatever a build asks for.")
    includes: Sequence[str] = _flag((), "--include", "HEADER", "Include this header in every file that is compiled.")
    jobs: int | None = _flag(None, "--jobs", "N", "Let builds run at most N compilers at once.")
    slurm: bool = _flag(False, "--slurm", None, "Plan for every GPU partition, by probing its nodes with srun.")
    partitions: Sequence[str] = _flag((), "--partition", "NAME", "Plan for this Slurm partition.")
    srun_args: Sequence[str] = _flag((), "--srun-arg", "ARG", "Pass this to srun, as in --srun-arg=--account=NAME.")
    queue_wait: int | None = _flag(None, "--queue-wait", "SECONDS", "How long a job may queue. Default: 60.")
    wake: bool = _flag(False, "--wake", None, "Let a job boot a node that is powered down.")
    refresh: bool = _flag(False, "--refresh", None, "Read everything again, nodes too; use no cache.", is_carried=False)
    submit: bool = False
    """`apply --submit`: leave the jobs in the queue, for the same call to collect later."""
    progress: Callable[[str], None] | None = field(default=None, compare=False)
    """Called with a line whenever modules or nodes make the plan slow."""

    def __post_init__(self) -> None:
        as_typed(self)

    def as_flags(self) -> Flags:
        """The options that are set, as the words that would set them again."""
        given = ((flag, getattr(self, name)) for name, flag in FLAGS.items() if flag.is_carried)
        return {flag.name: tuple(_words(flag.name, value)) for flag, value in given if value}


FLAGS: dict[str, Flag] = {option.name: option.metadata["flag"] for option in fields(Options) if option.metadata}
"""The planning flags, by the field of Options that each fills."""


def _words(flag: str, value: object) -> Iterator[str]:
    if value is True:
        yield flag
        return
    for text in value if isinstance(value, tuple) else [str(value)]:
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


@dataclass(frozen=True, kw_only=True)
class RepairOptions:
    """The options of `cudafix apply --repair`. With neither `yes` nor `confirm`, the changes are only shown."""

    yes: bool = False
    dry_run: bool = False
    confirm: Callable[[str], bool] | None = None
    """Is asked a question once the changes have been shown, and says whether to make them."""


def as_typed(options: Any) -> None:
    """Take a path for text, and one value for a list of them, as callers of the API write them."""
    for one in fields(options):
        value = getattr(options, one.name)
        if one.default == ():
            value = tuple(map(str, [value] if isinstance(value, str | os.PathLike) else value))
        object.__setattr__(options, one.name, os.fspath(value) if isinstance(value, os.PathLike) else value)
