"""From a file called nvcc to the real compiler behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from cudafix.model.plan import VIEW_MARKER
from cudafix.model.toolchain import Nvcc
from cudafix.state.probe_cache import ProbeCache, Sources
from cudafix.system import child
from cudafix.system.files import is_program, is_script, read_or_empty

_WRAPPER_DEPTH = 4


def trace_nvcc(
    path: str, env: Mapping[str, str], cache: ProbeCache, depth: int = _WRAPPER_DEPTH
) -> tuple[Nvcc, str | None]:
    """What kind of nvcc this is, and the real one's path with its folder's links resolved."""
    folder = cache.real_path(os.path.dirname(path))
    if cache.answer(bool, ("own nvcc", folder, path), lambda: _is_toolkits_own(path, folder)):
        return Nvcc(path, "real"), f"{folder}/nvcc"
    if not os.path.exists(path):
        return Nvcc(path, "dangling", detail=f"it links to {os.path.realpath(path)}, which is absent"), None
    if not is_program(path):
        return Nvcc(path, "broken", detail="it is not executable"), None
    bare_link = os.path.islink(path) and not is_script(path)
    behind = os.path.realpath(path) if bare_link else _wrapped(path, env)
    if behind is None or depth == 0:
        return Nvcc(path, "broken", detail="it has no nvcc.profile and leads to no other nvcc"), None
    if not os.path.lexists(behind):
        return Nvcc(path, "broken", detail=f"it runs {behind}, which is absent"), None
    inner, real = trace_nvcc(behind, env, cache, depth - 1)
    if real is None:
        return replace(inner, path=path), None
    return Nvcc(path, "link" if bare_link and inner.kind == "real" else "wrapper"), real


def _is_toolkits_own(path: str, folder: str) -> tuple[bool, Sources]:
    # nvcc reads the profile beside the name it was called by, so a link with one is a toolkit's own.
    has_profile = is_program(path) and os.path.lexists(f"{folder}/nvcc.profile")
    is_own = has_profile and (not is_script(path) or os.path.exists(f"{folder}/../{VIEW_MARKER}"))
    return is_own, (path, folder, os.path.dirname(folder))


def _wrapped(path: str, env: Mapping[str, str]) -> str | None:
    """The nvcc that a wrapper runs: by its text if that names one, else by asking it."""
    debian = os.path.join(os.path.dirname(os.path.dirname(path)), "lib/nvidia-cuda-toolkit/bin/nvcc")
    text = read_or_empty(path, 65536) if is_script(path) else ""
    if "/nvidia-cuda-toolkit/" in text and os.path.exists(debian):
        return debian
    code = re.sub(r"(?m)^\s*#.*", "", text)
    named = {match[1] for match in re.finditer(r"""(?<![^\s"'=])(/[^\s"'$`]*/nvcc[\w.-]*)""", code)}
    if len(named) == 1:
        return named.pop()
    answer = child.run([path, "--dryrun", "-E", "-x", "cu", os.devnull], env)
    here = re.search(r"^#\$ _HERE_=(.+)$", answer.stderr, re.MULTILINE)
    return f"{here[1]}/nvcc" if here and f"{here[1]}/nvcc" != path else None
