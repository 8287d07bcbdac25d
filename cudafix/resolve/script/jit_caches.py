"""Give each torch, toolkit and set of architectures its own folder for what is built at run time."""

from __future__ import annotations

from cudafix.model.digests import fingerprint
from cudafix.model.environment import CacheFolder
from cudafix.model.jit_caches import JIT_CACHES, folder_for_torch
from cudafix.model.versions import short
from cudafix.resolve.context import Context
from cudafix.resolve.records import Selection
from cudafix.resolve.script.draft import Draft


def separate_jit_caches(context: Context, selection: Selection, draft: Draft) -> None:
    python, toolkit, compiler = context.python, selection.toolkit, selection.compiler
    if not (python and python.torch and toolkit):
        return
    archs = "_".join(arch.torch for arch in selection.archs) or "any"
    # A build also names the folders of its headers and its compiler, and is redone when one differs.
    paths = (python.version, python.modules.get("torch"), draft.cuda_home, toolkit.version, compiler and compiler.path)
    folder = f"{folder_for_torch(python.torch.version)}/cuda{short(toolkit.version)}-{archs}"
    why = "so that builds for other GPUs or toolkits do not overwrite these; a folder of your own stays"
    for cache in JIT_CACHES:
        if cache.package in ("torch", *python.jit_packages):
            below = f"{folder}-{fingerprint(paths, length=8)}/{cache.folder}"
            draft.settings.append(CacheFolder(cache.variable, below, why))
