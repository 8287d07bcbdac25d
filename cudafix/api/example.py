"""Copy out the N-body extension as a project of its own."""

from __future__ import annotations

import os

from cudafix.inputs.values import absolute
from cudafix.model.errors import InputError
from cudafix.system.files import read_or_empty, write_atomically
from cudafix.system.templates import render

# The kernel is the very one that verify proves.
_TEMPLATES = ("nbody/nbody.cu", "nbody/nbody.h", "example/binding.cpp", "example/setup.py", "example/simulate.py")


def copy_example(folder: str | os.PathLike[str] = "nbody") -> list[str]:
    """Write the example's files and return their paths. If any would replace another file, none is written."""
    if not os.fspath(folder).strip():
        raise InputError("the example's folder needs a name")
    root, elsewhere = absolute(os.fspath(folder)), "Name a new folder: cudafix example DIR"
    if os.path.lexists(root) and not os.path.isdir(root):
        raise InputError(f"{root} is not a folder", elsewhere)
    texts = {os.path.join(root, os.path.basename(name)): render(name) for name in _TEMPLATES}
    for path, text in texts.items():
        if os.path.lexists(path) and read_or_empty(path) != text:
            raise InputError(f"{path} exists, and differs from the example's", elsewhere)
    for path, text in texts.items():
        write_atomically(path, text)
    return list(texts)
