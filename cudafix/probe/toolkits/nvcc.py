"""From a file called nvcc to the real compiler behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from cudafix.model.plan import VIEW_MARKER
from cudafix.model.toolchain import Nvcc
from cudafix.system import child
from cudafix.system.files import is_program, read_or_empty

_WRAPPER_DEPTH = 4


def trace_nvcc(path: str, env: Mapping[str, str], depth: int = _WRAPPER_DEPTH) -> tuple[Nvcc, str | None]:
    """What kind of nvcc this is, and the real one's path with its folder's links resolved."""
    if not os.path.exists(path):
        return Nvcc(path, "dangling", detail=f"it links to {os.path.realpath(path)}, which is absent"), None
    if not is_program(path):
        return Nvcc(path, "broken", detail="it is not executable"), None
    folder = os.path.realpath(os.path.dirname(path))
    # nvcc reads the profile beside the name it was called by, so a link with one is a toolkit's own.
    if os.path.lexists(f"{folder}/nvcc.profile") and (
        not _is_script(path) or os.path.exists(f"{folder}/../{VIEW_MARKER}")
    ):
        return Nvcc(path, "real"), f"{folder}/nvcc"
    bare_link = os.path.islink(path) and not _is_script(path)
    behind = os.path.realpath(path) if bare_link else _wrapped(path, env)
    if behind is None or depth == 0:
        return Nvcc(path, "broken", detail="it has no nvcc.profile and leads to no other nvcc"), None
    if not os.path.lexists(behind):
        return Nvcc(path, "broken", detail=f"it runs {behind}, which is absent"), None
    inner, real = trace_nvcc(behind, env, depth - 1)
    if real is None:
        return replace(inner, path=path), None
    return Nvcc(path, "link" if bare_link and inner.kind == "real" else "wrapper"), real


def _is_script(path: str) -> bool:
    return read_or_empty(path, 2) == "#!"


def _wrapped(path: str, env: Mapping[str, str]) -> str | None:
    """The nvcc that a wrapper runs: by its text if that names one, else by asking it."""
    debian = os.path.join(os.path.dirname(os.path.dirname(path)), "lib/nvidia-cuda-toolkit/bin/nvcc")
    text = read_or_empty(path, 65536) if _is_script(path) else ""
    if "/nvidia-cuda-toolkit/" in text and os.path.exists(debian):
        return debian
    code = re.sub(r"(?m)^\s*#.*", "", text)
    named = {match[1] for match in re.finditer(r"""(?<![^\s"'=])(/[^\s"'$`]*/nvcc[\w.-]*)""", code)}
    if len(named) == 1:
        return named.pop()
    answer = child.run([path, "--dryrun", "-E", "-x", "cu", os.devnull], env)
    here = re.search(r"^#\$ _HERE_=(.+)$", answer.stderr, re.MULTILINE)
    return f"{here[1]}/nvcc" if here and f"{here[1]}/nvcc" != path else None
