"""The files of a package that the served Python has installed. None of it is imported."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping

from cudafix.binary.gpu_code import files_under
from cudafix.model.errors import InputError
from cudafix.system import child

PACKAGE_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_ANSWER = "\ncudafix-answer:"
# Only a top-level name goes to find_spec, which would import the parents of a dotted one.
_QUESTION = f"""
import sys
del sys.path[0]
import json, os, re
from importlib import metadata, util
name, places = sys.argv[1], None
for spelling in (name, name.replace("-", "_")):
    try:
        files = metadata.files(spelling) or []
    except metadata.PackageNotFoundError:
        continue
    places = [str(file.locate()) for file in files if re.search(r"[.](so([.][0-9.]+)?|cubin|fatbin|ptx)$", file.name)]
top, *rest = name.replace("-", "_").split(".")
spec = util.find_spec(top)
roots = list(spec.submodule_search_locations or [spec.origin]) if spec else []
inside = [path for path in (os.path.join(root, *rest) for root in roots if root) if os.path.exists(path)]
print({_ANSWER!r} + json.dumps((places or []) + inside if inside else places))
"""


def package_files(python: str, name: str, env: Mapping[str, str]) -> Iterator[str]:
    """By the name that pip knows it by, or the one that it is imported by."""
    paths = [entry for entry in env.get("PYTHONPATH", "").split(":") if os.path.isabs(entry)]
    asked = {**env, "PYTHONPATH": ":".join(paths), "PYTHONSAFEPATH": ""}
    result = child.run([python, "-B", "-c", _QUESTION, name], asked)
    _, answered, answer = result.stdout.partition(_ANSWER)
    if not answered:
        raise InputError(f"{python} could not say where {name} is: {result.complaint}")
    places = json.loads(answer.partition("\n")[0])
    if places is None:
        raise InputError(f"{name} is neither a file nor a package of {python}", "Name another Python with --python.")
    for place in map(os.path.normpath, places):
        yield from files_under(place) if os.path.isdir(place) else [place]
