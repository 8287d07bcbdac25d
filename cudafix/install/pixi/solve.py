"""The packages that pixi locked for one environment."""

from __future__ import annotations

from pathlib import Path

from cudafix.install.pixi.channels import package_of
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
    if rows and all("url" in row for row in rows):
        try:
            return [from_json(Package, row) for row in rows]
        except InputError as error:
            raise CudafixError(f"cannot read the solve: in what {pixi.path} lists, {error.message}") from None
    lock = Path(manifest).with_name("pixi.lock")
    if packages := _from_lock(lock, environment, platform):
        return packages
    message = f"cannot read the solve: neither {pixi.path} nor {lock} shows a package for {platform}"
    raise CudafixError(message, "Upgrade cudafix and py-rattler, or put an older pixi first on PATH.")


def _from_lock(path: Path, environment: str, platform: str) -> list[Package]:
    """The packages read from the lock file itself; none if it cannot be read.

    Before 0.63 pixi lists no addresses. From 0.71 on it renames a platform that has system requirements, and then
    lists nothing under the plain name.
    """
    import rattler

    try:
        locked = rattler.LockFile.from_path(path).environment(environment)
    except Exception:
        # rattler's exceptions share no narrower base.
        return []
    if locked is None:
        return []
    named = next((candidate for candidate in locked.platforms() if str(candidate.subdir) == platform), None)
    return list(map(package_of, locked.conda_repodata_records_for_platform(named) or ())) if named else []
