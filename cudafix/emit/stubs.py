"""Make the stub of a driver library from the headers that declare its functions."""

from __future__ import annotations

import os
import re

from cudafix.binary.link_stub import link_stub
from cudafix.model.plan import GeneratedFile
from cudafix.system.files import read_or_empty

# The macros of cuda.h paste these on when a build asks for a default stream for each thread.
_SUFFIXES = ("", "_ptds", "_ptsz")
_LARGEST_HEADER = 8 << 20


def stub_content(file: GeneratedFile) -> bytes:
    (soname,), (start,) = file.values["SONAME"], file.values["SYMBOLS"]
    code = "\n".join(read_or_empty(header, _LARGEST_HEADER) for header in file.values["HEADERS"])
    names = sorted(set(re.findall(rf"\b(?:{start})\w*", code)))
    return link_stub(soname, (name + suffix for name in names for suffix in _SUFFIXES), os.uname().machine)
