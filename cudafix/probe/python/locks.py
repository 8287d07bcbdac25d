"""The `lock` files that a killed build leaves in torch's cache, on which older torches wait for ever."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Mapping

from cudafix.model.environment import cache_home
from cudafix.model.jit_caches import TORCH_EXTENSIONS, folder_for_torch
from cudafix.model.python import Torch
from cudafix.model.versions import short
from cudafix.system.files import names_in
from cudafix.system.stamps import stamp

# A build on another node cannot be seen, so only silence shows that it is dead.
_SILENT_SECONDS = 1800


def stale_locks(torch: Torch | None, python_version: str, env: Mapping[str, str]) -> tuple[str, ...]:
    if not (torch and torch.cuda and torch.waits_on_lock_file):
        return ()
    own, cache = env.get(TORCH_EXTENSIONS.variable, ""), cache_home(env)
    roots = [glob.escape(own)] if os.path.isabs(own) else []
    if cache and not own:
        default = f"torch_extensions/py{short(python_version)}_cu{short(torch.cuda)}".replace(".", "")
        ours = f"{glob.escape(folder_for_torch(torch.version))}/*/{TORCH_EXTENSIONS.folder}"
        roots = [f"{glob.escape(cache)}/{below}" for below in (default, ours)]
    return tuple(sorted(path for root in roots for path in glob.glob(f"{root}/*/lock") if _is_silent(path)))


def _is_silent(lock: str) -> bool:
    folder = os.path.dirname(lock)
    stamps = filter(None, (stamp(os.path.join(folder, name)) for name in names_in(folder)))
    return all(time.time() - found.modified_ns / 1e9 > _SILENT_SECONDS for found in stamps)
