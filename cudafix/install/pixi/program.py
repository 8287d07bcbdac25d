"""Find and run pixi."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

from cudafix.install.pixi.failures import failure
from cudafix.model.errors import CudafixError
from cudafix.model.record import record
from cudafix.model.variables import command_paths
from cudafix.model.versions import version
from cudafix.state.home import DOWNLOADS, PROGRAMS, user_home
from cudafix.system import child
from cudafix.system.files import is_program

Say = Callable[[str], None]

# The oldest that is known to have both `pixi lock` and the [workspace] table.
OLDEST = "0.41"
_QUERY_TIMEOUT = 300.0
_DOWNLOAD_TIMEOUT = 6 * 3600.0
# These would redirect or skip what we ask for. A `pixi shell` sets the last three.
_NOT_INHERITED = (
    "PIXI_FROZEN",
    "PIXI_LOCKED",
    "PIXI_NO_INSTALL",
    "PIXI_PROJECT_MANIFEST",
    "PIXI_ENVIRONMENT_NAME",
    "PIXI_IN_SHELL",
)


@record
class Pixi:
    path: str
    env: Mapping[str, str]
    is_ours: bool = False
    """cudafix fetched it, so it may be newer than the one that the user's projects go with."""

    def change(self, doing: str, arguments: Sequence[str], log: IO[bytes], environment: str, **more: str) -> None:
        """Run a command that may use the network. Its output goes to `log`."""
        log.seek(0)
        log.truncate()
        result = child.run([self.path, *arguments], {**self.env, **more}, _DOWNLOAD_TIMEOUT, log=log)
        if not result.ok:
            log.seek(0)
            raise failure(doing, result.failure or log.read().decode("utf-8", "replace"), environment)

    def ask(self, doing: str, arguments: Sequence[str]) -> Any:
        result = child.run([self.path, *arguments, "--json"], self.env, _QUERY_TIMEOUT)
        if not result.ok:
            raise failure(doing, result.failure or result.stderr)
        try:
            return json.loads(result.stdout)
        except ValueError:
            raise CudafixError(f"cannot {doing}: {self.path} did not answer in JSON") from None


def cache_folder(home: str, env: Mapping[str, str]) -> str:
    """Where pixi keeps downloads: the user's choice, else our own folder, from which they can be hard-linked."""
    chosen = env.get("PIXI_CACHE_DIR") or env.get("RATTLER_CACHE_DIR")
    return os.path.abspath(chosen) if chosen else os.path.join(home, DOWNLOADS)


def own_pixi(home: str) -> str:
    return os.path.join(home, PROGRAMS, "pixi")


def find_pixi(home: str, env: Mapping[str, str], channels: Sequence[str], say: Say) -> Pixi:
    """The pixi on PATH if it is new enough, else our own, which is fetched the first time."""
    inherited = {name: value for name, value in env.items() if name not in _NOT_INHERITED}
    ours = {"PIXI_CACHE_DIR": cache_folder(home, env), "PIXI_COLOR": "never", "PIXI_NO_PROGRESS": "true"}
    if not (env.get("PIXI_HOME") or os.path.exists(os.path.join(user_home(env) or "/", ".pixi"))):
        # It would create ~/.pixi, though it puts nothing there.
        ours["PIXI_HOME"] = os.path.join(home, DOWNLOADS, "pixi-home")
    env = inherited | ours
    own, reason = own_pixi(home), "pixi is not on PATH"
    for path in filter(is_program, [*command_paths("pixi", env), own]):
        found = re.match(r"pixi (\d+(?:\.\d+)+)", child.run([path, "--version"], env).stdout)
        if found and version(found[1]) >= version(OLDEST):
            return Pixi(path, env, path == own)
        reason = f"{path} is not pixi {OLDEST} or newer"
    from cudafix.install.pixi.bootstrap import fetch_pixi

    say(f"{reason}; fetching pixi from {', '.join(channels)} into {own}")
    fetch_pixi(own, f"pixi >={OLDEST}", channels, env, say)
    return Pixi(own, env, is_ours=True)
