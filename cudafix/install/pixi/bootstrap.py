"""Fetch the pixi program itself, with py-rattler."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cudafix.install.pixi.failures import failure
from cudafix.install.pixi.manifest import parse
from cudafix.install.space import check_space
from cudafix.model.errors import CudafixError
from cudafix.system.files import make_folder, read_or_empty, temporary_name, writing


def fetch_pixi(
    path: str, spec: str, channels: Sequence[str], env: Mapping[str, str], say: Callable[[str], None]
) -> None:
    work = temporary_name(path)
    try:
        with writing(work):
            make_folder(work)
        try:
            asyncio.run(_install(work, spec, channels, mirrors(env), say))
        except CudafixError:
            raise
        except Exception as error:
            # rattler's exceptions share no narrower base.
            raise failure("fetch pixi", str(error)) from None
        with writing(path):
            # The program starts without the rest of its prefix.
            os.replace(f"{work}/prefix/bin/pixi", path)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def mirrors(env: Mapping[str, str]) -> dict[str, list[str]]:
    """The channel mirrors that pixi's configuration files name. A later file outranks an earlier one."""
    home = env.get("HOME", "/")
    xdg = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    found: dict[str, list[str]] = {}
    for folder in ("/etc/pixi", f"{xdg}/pixi", env.get("PIXI_HOME") or f"{home}/.pixi"):
        path = f"{folder}/config.toml"
        found |= parse(read_or_empty(path), path).get("mirrors", {})
    return {_as_folder(origin): list(map(_as_folder, copies)) for origin, copies in found.items()}


def _as_folder(url: str) -> str:
    return url.rstrip("/") + "/"


async def _install(
    work: str, spec: str, channels: Sequence[str], mirrored: dict[str, list[str]], say: Callable[[str], None]
) -> None:
    import rattler
    from rattler.networking import AuthenticationMiddleware, Client, MirrorMiddleware

    client = Client([MirrorMiddleware(mirrored), AuthenticationMiddleware()])
    gateway = rattler.Gateway(cache_dir=Path(work, "repodata"), client=client)
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(list(channels), [spec], gateway=gateway, virtual_packages=machine)
    sizes = [record.size or 0 for record in records]
    check_space(sizes, sizes, work, work, say)
    await rattler.install(
        records, f"{work}/prefix", cache_dir=Path(work, "packages"), client=client, show_progress=False
    )
