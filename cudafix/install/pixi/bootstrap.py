"""Fetch the pixi program itself, with py-rattler."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cudafix.install.pixi.channels import awaited, client_for
from cudafix.install.space import check_space
from cudafix.system.files import make_folder, temporary_name, writing


def fetch_pixi(
    path: str, spec: str, channels: Sequence[str], env: Mapping[str, str], say: Callable[[str], None]
) -> None:
    work = temporary_name(path)
    try:
        with writing(work):
            make_folder(work)
        awaited("fetch pixi", _install(work, spec, channels, env, say))
        with writing(path):
            # The program starts without the rest of its prefix.
            os.replace(f"{work}/prefix/bin/pixi", path)
    finally:
        shutil.rmtree(work, ignore_errors=True)


async def _install(
    work: str, spec: str, channels: Sequence[str], env: Mapping[str, str], say: Callable[[str], None]
) -> None:
    import rattler

    client = client_for(env)
    gateway = rattler.Gateway(cache_dir=Path(work, "repodata"), client=client)
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(list(channels), [spec], gateway=gateway, virtual_packages=machine)
    sizes = [record.size or 0 for record in records]
    check_space(sizes, sizes, work, work, say)
    await rattler.install(
        records, f"{work}/prefix", cache_dir=Path(work, "packages"), client=client, show_progress=False
    )
