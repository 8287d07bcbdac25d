"""The planning options as a user types them, and their checked values."""

from __future__ import annotations

import os
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from cudafix.data.frameworks import CONSUMER_NAMES
from cudafix.data.tables import Tables
from cudafix.model.arch import Arch
from cudafix.model.driver import Gpu
from cudafix.model.errors import InputError
from cudafix.model.fix import Flags
from cudafix.model.record import record
from cudafix.model.versions import major

_VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,3})(?:\.[x*])?"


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
    refresh: bool = _flag(False, "--refresh", None, "Read the modules and probe the nodes again.", is_carried=False)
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


def _plain(text: str) -> str:
    """The text without the odd spaces, full-width digits and quotes that a web page or a chat adds."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return visible.strip().strip("\"'\u2018\u2019\u201c\u201d").strip()


def split_items(values: Iterable[str]) -> list[str]:
    items = [[item.strip() for item in re.split(r"[,;]", _plain(value)) if item.strip()] for value in values]
    return [item for group in items for item in group or [""]]


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def parse_consumers(values: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    names = [item.lower().replace("_", "-") for item in split_items(values)]
    for name in names:
        if name not in known:
            raise InputError(f"--for {name!r}: no such consumer", f"Choose from {', '.join(known)}.")
    return tuple(dict.fromkeys(names))


def parse_driver(text: str, tables: Tables) -> str:
    match = re.fullmatch(rf"[rv]?{_VERSION}", _plain(text).lower())
    hint = "Give it as nvidia-smi shows it, such as 535.183.01 or 535."
    if not match:
        raise InputError(f"--driver {text!r} is not a driver version", hint)
    if row := tables.release_of(match[1]):
        raise InputError(f"--driver {text} is a CUDA version", f"CUDA {row.cuda} came with driver {row.driver}.")
    if tables.cuda_of_driver(match[1]) is None:
        oldest = major(tables.releases[0].driver)
        raise InputError(f"--driver {text} is older than {oldest}, the oldest supported", hint)
    return match[1]


def parse_gpus(values: Iterable[str], tables: Tables) -> tuple[Gpu, ...]:
    # `8.0 8.6` is a list, as in TORCH_CUDA_ARCH_LIST; `rtx 4090` is one name.
    lists = (
        item.split() if re.fullmatch(r"(\d+\.\d\S* +)+\d+\.\d\S*", item) else [item] for item in split_items(values)
    )
    return tuple(dict.fromkeys(_gpu(word, tables) for words in lists for word in words))


def _gpu(text: str, tables: Tables) -> Gpu:
    hint = "Give its compute capability (8.6, sm_86) or its name (A100, RTX 4090)."
    try:
        sm = Arch.parse(text).sm
    except ValueError:
        if capability := tables.capability_of(text):
            return Gpu(text, capability)
        raise InputError(f"--gpu {text!r} is not a GPU that cudafix knows", hint) from None
    known = {Arch.parse(code).sm for row in tables.releases for code in row.codes}
    if sm not in known and sm < max(known):
        raise InputError(f"--gpu {text}: no GPU has that compute capability", hint)
    return Gpu(f"sm_{sm}", Arch(sm).dotted)


def parse_partitions(values: Iterable[str]) -> tuple[str, ...]:
    # sinfo marks the default partition with a star.
    names = [word.removesuffix("*") for item in split_items(values) for word in item.split() or [""]]
    if "" in names:
        raise InputError("--partition needs a name")
    return tuple(dict.fromkeys(names))


def parse_srun_args(values: Iterable[str]) -> tuple[str, ...]:
    """The words for srun. `-A proj` may come as one value or as two."""
    words: list[str] = []
    for value in values:
        try:
            words += shlex.split(re.sub("(?<!\\S)[\u2013\u2014]", "--", unicodedata.normalize("NFKC", value)))
        except ValueError:
            raise InputError(f"srun argument {value!r} has a quote that is not closed") from None
    for before, word in zip(["=", *words], words, strict=False):
        if re.match(r"-p|--partition", word):
            hint = 'Use --partition NAME. To name none, put omit = ["partition"] under [slurm] in the settings.'
            raise InputError(f"srun argument {word}: cudafix chooses the partition", hint)
        is_value = before.startswith("-") and "=" not in before
        if word in ("-", "--") or not (word.startswith("-") or is_value):
            raise InputError(f"srun argument {word!r} is not an option", "For example: --srun-arg=--account=NAME")
    return tuple(words)


def parse_pin(flag: str, text: str, prefix: str) -> str:
    """A version, which may follow `prefix` as in gcc-12 or cuda/12.4, or else an absolute path."""
    is_path = text.startswith(("/", ".", "~"))
    if not is_path and (match := re.fullmatch(rf"(?:(?:{prefix})[ /_-]?)?v?{_VERSION}", _plain(text).lower())):
        return match[1]
    if "/" in text or (text and os.path.exists(absolute(text))):
        return absolute(text)
    raise InputError(f"{flag} {text!r} is neither a version nor a path")
