"""Save packages as a channel in a folder, for a machine with no network."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from cudafix.install.pixi.channels import awaited, client_for, package_of
from cudafix.install.pixi.failures import UnsolvableError
from cudafix.install.pixi.program import OLDEST
from cudafix.install.space import check_room
from cudafix.model.errors import CudafixError
from cudafix.model.recipe import Package, Recipe
from cudafix.model.reporter import Reporter
from cudafix.system.files import make_folder, temporary_name, write_atomically, writing
from cudafix.system.sizes import size_text

if TYPE_CHECKING:
    from rattler.networking import Client

_INDEX = "repodata.json"


def is_channel(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "noarch", _INDEX))


def save_channel(
    folder: str,
    recipe: Recipe,
    packages: Sequence[Package],
    channels: Sequence[str],
    env: Mapping[str, str],
    reporter: Reporter,
) -> None:
    """Add the packages and pixi to the channel in `folder`. What it holds already stays, and is not fetched again."""
    try:
        pixi = awaited("find pixi in the channel", _pixi_packages(recipe, channels, env))
    except UnsolvableError as error:
        raise CudafixError(f"cannot save pixi: {error.message}", "Add --channel conda-forge.") from None
    by_path = {Path(folder, *unquote(package.url).split("/")[-2:]): package for package in (*pixi, *packages)}
    absent = {path: package for path, package in by_path.items() if not _is_whole(path, package)}
    size = sum(package.size_bytes or 0 for package in absent.values())
    reporter.say(f"Saving {len(by_path)} packages in {folder}: {size_text(size)} to download")
    check_room(folder, size, len(absent))
    with writing(folder):
        for subdir in ("noarch", recipe.platform):
            make_folder(os.path.join(folder, subdir))
    awaited("save the channel", _fill(folder, absent, env, reporter))
    for subdir in ("noarch", recipe.platform):
        _restore_dependencies(Path(folder, subdir), by_path)


async def _pixi_packages(recipe: Recipe, channels: Sequence[str], env: Mapping[str, str]) -> list[Package]:
    import rattler

    overrides = rattler.VirtualPackageOverrides(libc=rattler.Override.string(recipe.glibc))
    machine = rattler.VirtualPackage.detect(overrides)
    platforms: Any = [recipe.platform, "noarch"]
    with tempfile.TemporaryDirectory() as cache:
        gateway = rattler.Gateway(cache_dir=Path(cache), client=client_for(env))
        records = await rattler.solve(
            list(channels), [f"pixi >={OLDEST}"], gateway=gateway, platforms=platforms, virtual_packages=machine
        )
    return list(map(package_of, records))


async def _fill(folder: str, absent: Mapping[Path, Package], env: Mapping[str, str], reporter: Reporter) -> None:
    from rattler.index import index_fs

    client = client_for(env)
    megabytes = {path: (package.size_bytes or 0) / 1e6 for path, package in absent.items()}
    with reporter.activity(unit="MB") as activity:
        for (path, package), done in zip(absent.items(), accumulate(megabytes.values(), initial=0), strict=False):
            activity.advance(round(done), round(sum(megabytes.values())), path.name.rsplit("-", 2)[0])
            await _download(client, package, path)
    await index_fs(Path(folder), write_zst=False, write_shards=False)


async def _download(client: Client, package: Package, path: Path) -> None:
    from rattler.package_streaming import download_to_path

    partial = Path(temporary_name(str(path)))
    try:
        url = package.url if "://" in package.url else Path(package.url).as_uri()
        await download_to_path(client, url, partial)
        if not _is_whole(partial, package):
            raise CudafixError(f"the download of {path.name} does not have the locked checksum", "Run it again.")
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _is_whole(path: Path, package: Package) -> bool:
    if not path.is_file():
        return False
    checksum = hashlib.sha256() if package.sha256 else hashlib.md5()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest() == (package.sha256 or package.md5)


def _restore_dependencies(subdir: Path, packages: Mapping[Path, Package]) -> None:
    """Give each package the dependencies that it was locked with: channels correct those that a package states."""
    index = json.loads((subdir / _INDEX).read_text())
    for entries in (index.get("packages", {}), index.get("packages.conda", {})):
        for name, entry in entries.items():
            if package := packages.get(subdir / name):
                entry["depends"] = list(package.depends)
    write_atomically(str(subdir / _INDEX), json.dumps(index))
