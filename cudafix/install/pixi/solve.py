"""The packages that pixi locked for one environment."""

from __future__ import annotations

from pathlib import Path

from cudafix.install.pixi.program import Pixi
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.json_records import from_json
from cudafix.model.recipe import Package


def locked_packages(pixi: Pixi, manifest: str, environment: str, platform: str) -> list[Package]:
    """The conda packages that the lock holds for one environment.

    pixi is asked first, as only it is sure to know the format of its lock.
    """
    which = ["--manifest-path", manifest, "--environment", environment, "--platform", platform]
    rows = pixi.ask("read the solve", ["list", *which, "--frozen", "--no-install"])
    rows = [row for row in rows if row.get("kind") == "conda"]
    if not all("url" in row for row in rows):
        return _from_lock(Path(manifest).with_name("pixi.lock"), environment, platform)
    try:
        return [from_json(Package, row) for row in rows]
    except InputError as error:
        raise CudafixError(f"cannot read the solve: in what {pixi.path} lists, {error.message}") from None


def _from_lock(path: Path, environment: str, platform: str) -> list[Package]:
    """The packages read from the lock file itself, for a pixi before 0.63, which lists no addresses or hashes."""
    import rattler

    locked = rattler.LockFile.from_path(path).environment(environment)
    assert locked is not None
    records = {str(key): found for key, found in locked.conda_repodata_records().items()}[platform]
    return [
        Package(
            record.name.source,
            str(record.version),
            str(record.build),
            record.url,
            record.md5.hex() if record.md5 else None,
            record.sha256.hex() if record.sha256 else None,
            record.size,
            tuple(record.depends),
        )
        for record in records
    ]
