"""The checked values of --std, --include and --jobs."""

from __future__ import annotations

import re

from cudafix.inputs.options import Options
from cudafix.inputs.values import split_items
from cudafix.model.errors import InputError
from cudafix.model.project import Adjustments

_STANDARDS = ("11", "14", "17", "20", "23")


def parse_adjustments(options: Options) -> Adjustments:
    if options.jobs is not None and options.jobs < 1:
        raise InputError(f"--jobs {options.jobs} is not a number of jobs")
    headers = tuple(dict.fromkeys(map(_header, split_items(options.includes))))
    return Adjustments(None if options.std is None else _standard(str(options.std)), headers, options.jobs)


def _standard(text: str) -> int:
    number = re.sub(r"^(?:-?std=)?(?:c|gnu)\+\+", "", "".join(split_items([text])).lower())
    if number not in _STANDARDS:
        raise InputError(f"--std {text!r} is not a C++ standard", f"Choose from {', '.join(_STANDARDS)}.")
    return int(number)


def _header(text: str) -> str:
    header = text.removeprefix("<").removesuffix(">")
    if not re.fullmatch(r"\w[\w.+-]*(?:/\w[\w.+-]*)*", header, re.ASCII):
        raise InputError(f"--include {text!r} is not a header's name", "For example: cstdint or thrust/sort.h")
    return header
