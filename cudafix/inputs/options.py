"""The planning options as a user types them, and their checked values."""

from __future__ import annotations

import os
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from cudafix.data import capability_of
from cudafix.data.releases import cuda_of_driver, release_of, releases
from cudafix.model.arch import Arch
from cudafix.model.driver import Gpu
from cudafix.model.errors import InputError
from cudafix.model.versions import major

_VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,3})(?:\.[x*])?"


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each option of `cudafix plan`, taking the same text."""

    python: str | None = None
    consumers: Sequence[str] = ()
    search: Sequence[str] = ()
    toolkit: str | None = None
    gcc: str | None = None
    driver: str | None = None
    gpus: Sequence[str] = ()
    hosts: Sequence[str] = ()
    force_arch: bool = False
    slurm: bool = False
    partitions: Sequence[str] = ()
    srun_args: Sequence[str] = ()
    queue_wait: int | None = None
    refresh: bool = False
    progress: Callable[[str], None] | None = field(default=None, compare=False)
    """Called with a line whenever modules or nodes make the plan slow."""

    def __post_init__(self) -> None:
        as_typed(self)


def as_typed(options: Any) -> None:
    """Take a path for text, and one value for a list of them, as callers of the API write them."""
    for one in fields(options):
        value = getattr(options, one.name)
        if one.default == ():
            value = tuple(map(str, [value] if isinstance(value, str | os.PathLike) else value))
        object.__setattr__(options, one.name, os.fspath(value) if isinstance(value, os.PathLike) else value)


def _plain(text: str) -> str:
    """As pasted from a web page or a chat: odd spaces, full-width digits and quotes are undone."""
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


def parse_driver(text: str) -> str:
    match = re.fullmatch(rf"[rv]?{_VERSION}", _plain(text).lower())
    hint = "Give it as nvidia-smi shows it, such as 535.183.01 or 535."
    if not match:
        raise InputError(f"--driver {text!r} is not a driver version", hint)
    if row := release_of(match[1]):
        raise InputError(f"--driver {text} is a CUDA version", f"CUDA {row.cuda} came with driver {row.driver}.")
    if cuda_of_driver(match[1]) is None:
        raise InputError(f"--driver {text} is older than {major(releases()[0].driver)}, the oldest supported", hint)
    return match[1]


def parse_gpus(values: Iterable[str]) -> tuple[Gpu, ...]:
    # `8.0 8.6` is a list, as in TORCH_CUDA_ARCH_LIST; `rtx 4090` is one name.
    lists = (
        item.split() if re.fullmatch(r"(\d+\.\d\S* +)+\d+\.\d\S*", item) else [item] for item in split_items(values)
    )
    return tuple(dict.fromkeys(_gpu(word) for words in lists for word in words))


def _gpu(text: str) -> Gpu:
    hint = "Give its compute capability (8.6, sm_86) or its name (A100, RTX 4090)."
    try:
        sm = Arch.parse(text).sm
    except ValueError:
        if capability := capability_of(text):
            return Gpu(text, capability)
        raise InputError(f"--gpu {text!r} is not a GPU that cudafix knows", hint) from None
    known = {Arch.parse(code).sm for row in releases() for code in row.gpu_codes.split()}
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
    """`-A proj` may come as one value or as two."""
    words: list[str] = []
    for value in values:
        try:
            words += shlex.split(re.sub("(?<!\\S)[\u2013\u2014]", "--", unicodedata.normalize("NFKC", value)))
        except ValueError:
            raise InputError(f"srun argument {value!r} has a quote that is not closed") from None
    for before, word in zip(["=", *words], words, strict=False):
        if re.match(r"-p|--partition", word):
            raise InputError(f"srun argument {word}: cudafix chooses the partition", "Use --partition NAME.")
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
