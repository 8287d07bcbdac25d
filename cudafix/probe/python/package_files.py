"""The files of a package that the served Python has installed. None of it is imported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from cudafix.binary.gpu_code import files_under
from cudafix.model.errors import InputError
from cudafix.system.answers import ask_python

PACKAGE_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
# Only a top-level name goes to find_spec, which would import the parents of a dotted one.
_QUESTION = """
import os, re
from importlib import util
name, places = sys.argv[1], None
# Python 3.7 has no importlib.metadata, and finds a package only by the name that imports it.
spellings = (name, name.replace("-", "_")) if sys.version_info >= (3, 8) else ()
for spelling in spellings:
    from importlib import metadata
    try:
        files = metadata.files(spelling) or []
    except metadata.PackageNotFoundError:
        continue
    places = [str(file.locate()) for file in files if re.search(r"[.](so([.][0-9.]+)?|cubin|fatbin|ptx)$", file.name)]
top, *rest = name.replace("-", "_").split(".")
spec = util.find_spec(top)
roots = list(spec.submodule_search_locations or [spec.origin]) if spec else []
inside = [path for path in (os.path.join(root, *rest) for root in roots if root) if os.path.exists(path)]
answer = {"places": (places or []) + inside if inside else places}
"""


def package_files(python: str, name: str, env: Mapping[str, str]) -> Iterator[str]:
    """The files of a package that could hold GPU code. `name` is pip's for it, or the one it is imported by."""
    reply = ask_python(python, _QUESTION, env, name)
    if reply.answer is None:
        raise InputError(f"{python} could not say where {name} is: {reply.result.complaint}")
    places = reply.answer["places"]
    if places is None:
        raise InputError(f"{name} is neither a file nor a package of {python}", "Name another Python with --python.")
    for place in map(os.path.normpath, places):
        yield from files_under(place) if os.path.isdir(place) else [place]
