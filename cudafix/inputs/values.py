"""The checked values of the planning flags, from the text that a user types or pastes."""

from __future__ import annotations

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

from cudafix.data.tables import Tables
from cudafix.model.arch import Arch
from cudafix.model.driver import Gpu
from cudafix.model.errors import InputError
from cudafix.model.versions import major

VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,3})(?:\.[x*])?"


def _plain(text: str) -> str:
    """The text without the odd spaces, full-width digits and quotes that a web page or a chat adds."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return visible.strip().strip("\"'\u2018\u2019\u201c\u201d").strip()


def split_items(values: Iterable[str]) -> list[str]:
    """The items of flags that may each hold a list. A flag with none gives one empty item, to be refused."""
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
    match = re.fullmatch(rf"[rv]?{VERSION}", _plain(text).lower())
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
    if not is_path and (match := re.fullmatch(rf"(?:(?:{prefix})[ /_-]?)?v?{VERSION}", _plain(text).lower())):
        return match[1]
    if "/" in text or (text and os.path.exists(absolute(text))):
        return absolute(text)
    raise InputError(f"{flag} {text!r} is neither a version nor a path")
