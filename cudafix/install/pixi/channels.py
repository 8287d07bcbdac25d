"""Ask a channel directly, with py-rattler and pixi's own mirror settings."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cudafix.install.pixi.document import parse
from cudafix.install.pixi.failures import failure
from cudafix.model.errors import CudafixError
from cudafix.model.recipe import Package, Requirement
from cudafix.system.files import read_or_empty

if TYPE_CHECKING:
    from rattler import RepoDataRecord
    from rattler.networking import Client

T = TypeVar("T")


def client_for(env: Mapping[str, str]) -> Client:
    from rattler.networking import AuthenticationMiddleware, Client, MirrorMiddleware

    return Client([MirrorMiddleware(mirrors(env)), AuthenticationMiddleware()])


def awaited(doing: str, work: Coroutine[Any, Any, T]) -> T:
    """The result of rattler's work, or an error that names the cause."""
    try:
        return asyncio.run(work)
    except CudafixError:
        raise
    except Exception as error:
        # rattler's exceptions share no narrower base.
        raise failure(doing, str(error)) from None


def mirrors(env: Mapping[str, str]) -> dict[str, list[str]]:
    """The mirrors in pixi's own configuration files, where a later file outranks an earlier one."""
    home = env.get("HOME", "/")
    xdg = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    found: dict[str, list[str]] = {}
    for folder in ("/etc/pixi", f"{xdg}/pixi", env.get("PIXI_HOME") or f"{home}/.pixi"):
        path = f"{folder}/config.toml"
        found |= parse(read_or_empty(path), path).get("mirrors", {})
    return {_as_folder(origin): list(map(_as_folder, copies)) for origin, copies in found.items()}


def _as_folder(url: str) -> str:
    return url.rstrip("/") + "/"


def package_of(record: RepoDataRecord) -> Package:
    return Package(
        record.name.source,
        str(record.version),
        str(record.build),
        record.url,
        record.md5.hex() if record.md5 else None,
        record.sha256.hex() if record.sha256 else None,
        record.size,
        tuple(record.depends),
    )


def lacking_versions(
    wanted: Iterable[Requirement], channels: Sequence[str], platform: str, env: Mapping[str, str]
) -> dict[Requirement, list[str]]:
    """For each requirement that no package meets, the versions that the channels have of it, oldest first."""

    async def ask(cache: str) -> dict[Requirement, list[str]]:
        import rattler

        gateway = rattler.Gateway(cache_dir=Path(cache), client=client_for(env))
        lacking = {}
        for requirement in wanted:
            platforms: Any = [platform, "noarch"]
            found = await gateway.query(channels, platforms, [requirement.name], recursive=False)
            any_version = rattler.MatchSpec(f"{requirement.name} * {requirement.build or '*'}")
            records = [record for listed in found for record in listed if any_version.matches(record)]
            if not any(map(rattler.MatchSpec(f"{requirement.name} {requirement.version}").matches, records)):
                records.sort(key=lambda record: record.version)
                lacking[requirement] = list(dict.fromkeys(str(record.version) for record in records))
        return lacking

    with tempfile.TemporaryDirectory() as cache:
        return awaited("read the channel", ask(cache))
