"""Run the served Python's pip or uv, with the user's index settings, without letting it write to that Python."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

from packaging.version import Version

from cudafix.model.change import name_in
from cudafix.model.errors import CudafixError
from cudafix.model.python import Python
from cudafix.model.record import record
from cudafix.model.variables import command_paths
from cudafix.model.versions import version
from cudafix.system import child
from cudafix.system.answers import ask_python
from cudafix.system.files import is_program, make_folder, read_or_empty, write_atomically, writing

_TIMEOUT = 6 * 3600.0
# The first with --report, and with --python.
_OLDEST_PIP = "22.3"
# These would send the files elsewhere, or change more than was asked.
_NOT_INHERITED = (
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PIP_UPGRADE",
    "PIP_FORCE_REINSTALL",
    "UV_COMPILE_BYTECODE",
    "UV_QUIET",
)
_PIP_SETTINGS = {"PIP_USER": "0", "PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off"}
_QUESTION = """
import site, sysconfig
from importlib.util import find_spec
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE and sys.prefix == sys.base_prefix else []
pip = None
if find_spec("pip"):
    from pip import __version__ as pip
answer = dict(sites=[sysconfig.get_path("purelib"), sysconfig.get_path("platlib")], user=user, pip=pip)
"""


class InstallerError(CudafixError):
    """pip or uv could not do what it was asked."""


@record
class Release:
    """What the resolver chose of one package."""

    name: str
    version: str
    size: int | None = None
    file: str | None = None
    """The wheel itself, if it comes from no index."""
    has_wheel: bool = True

    @property
    def pin(self) -> str:
        """The requirement that only this build meets: `==` would also take one with a local label, such as +cpu."""
        return self.file or f"{self.name}==={Version(self.version)}"


@record
class Installer:
    """What pip and uv have in common."""

    program: tuple[str, ...]
    python: Python
    sites: tuple[str, ...]
    """The folders of packages that a change may touch; the one that it installs in first."""
    env: Mapping[str, str]
    scratch: str
    index_options: tuple[str, ...] = ()
    """Lines of a requirements file, which add to the user's settings."""
    takes_sources: bool = False
    """`resolve` may choose an sdist, whose code the installer then runs to read its metadata."""

    def command(self, verb: str, *arguments: str) -> list[str]:
        """The command line for `pip VERB` or `uv pip VERB` on the served Python."""
        raise NotImplementedError

    def resolve(self, requirements: Sequence[str], hold: Sequence[str] = (), *, alone: bool = False) -> list[Release]:
        """The wheels that the requirements would install. `alone` means anew, and without their dependencies."""
        raise NotImplementedError

    def unpack(self, wheels: Sequence[str], root: str, *, fresh: bool = False) -> None:
        """Install wheel files or pinned releases, and nothing else, below `root` as if that were `/`.

        `fresh` leaves out the installer's cache, which may share its files with a damaged package.
        """
        raise NotImplementedError

    def run(self, doing: str, command: Sequence[str]) -> child.Result:
        """Run a command in the user's folder, where uv finds its settings, and raise if it fails."""
        result = child.run(command, self.env, _TIMEOUT, cwd=os.curdir)
        if not result.ok:
            raise InstallerError(f"cannot {doing}: {result.failure or _complaint(result)}")
        return result

    def held(self, hold: Sequence[str] = ()) -> list[str]:
        """The arguments that give a command these constraints and the index options."""
        # An address may hold a password, so it goes in a file that only the user can read.
        with (
            writing(self.scratch),
            tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt", dir=self.scratch, delete=False) as file,
        ):
            file.writelines(f"{line}\n" for line in (*self.index_options, *hold))
        return ["--constraint", file.name]

    def _resolving(self, requirements: Sequence[str], hold: Sequence[str], *for_sources: str) -> list[str]:
        """The arguments of a dry run. `for_sources` are this installer's own, for one that may choose an sdist."""
        kinds = ("--no-build-isolation", *for_sources) if self.takes_sources else ("--only-binary", ":all:")
        return ["--dry-run", *kinds, *self.held(hold), *requirements]


class Pip(Installer):
    def command(self, verb: str, *arguments: str) -> list[str]:
        return [*self.program, verb, *arguments]

    def resolve(self, requirements: Sequence[str], hold: Sequence[str] = (), *, alone: bool = False) -> list[Release]:
        report = os.path.join(self.scratch, "report.json")
        anew = ["--no-deps", "--ignore-installed"] if alone else []
        resolving = self._resolving(requirements, hold, "--prefer-binary")
        self.run(f"resolve {' '.join(requirements)}", self.command("install", "--report", report, *anew, *resolving))
        return child.parallel(_reported, json.loads(read_or_empty(report, 256 << 20))["install"])

    def unpack(self, wheels: Sequence[str], root: str, *, fresh: bool = False) -> None:
        # pip's cache holds only archives, so what it unpacks is always fresh.
        flags = ("--no-deps", "--ignore-installed", "--no-compile", "--only-binary", ":all:", "--root", root)
        self.run("fetch the packages", self.command("install", *flags, *self.held(), *wheels))


class Uv(Installer):
    def command(self, verb: str, *arguments: str) -> list[str]:
        return [*self.program, "pip", verb, "--python", self.python.executable, "--color", "never", *arguments]

    def resolve(self, requirements: Sequence[str], hold: Sequence[str] = (), *, alone: bool = False) -> list[Release]:
        anew = ["--no-deps", "--reinstall"] if alone else []
        command = self.command("install", *anew, *self._resolving(requirements, hold, "--no-cache"))
        # Even a dry run makes this file, and leaves it.
        lock = os.path.join(self.python.prefix, ".lock")
        was_there = os.path.lexists(lock)
        try:
            result = self.run(f"resolve {' '.join(requirements)}", command)
        finally:
            if not was_there:
                with contextlib.suppress(OSError):
                    os.unlink(lock)
        # Only recent releases can give this list as JSON.
        chosen = [Release(*pair) for pair in re.findall(r"(?m)^ [+~] ([\w.-]+)==(\S+)", result.stderr)]
        locked = self._locked(chosen, hold) if chosen else {}
        return [_with_files(release, locked[release.name]) if release.name in locked else release for release in chosen]

    def _locked(self, releases: Sequence[Release], hold: Sequence[str]) -> dict[str, Any]:
        """The rows of a lock of just these releases, by name. An old uv gives none."""
        import tomlkit

        pins = os.path.join(self.scratch, "pins.txt")
        write_atomically(pins, "".join(f"{release.pin}\n" for release in releases))
        with contextlib.suppress(InstallerError):
            flags = ("--no-deps", "--format", "pylock.toml", *self.held(hold))
            lock = self.run("lock", self.command("compile", *flags, pins))
            return {row["name"]: row for row in tomlkit.parse(lock.stdout).unwrap().get("packages", ())}
        return {}

    def unpack(self, wheels: Sequence[str], root: str, *, fresh: bool = False) -> None:
        flags = ["--no-deps", "--only-binary", ":all:", "--prefix", root + self.python.prefix]
        if fresh:
            flags.append("--no-cache")
        self.run("fetch the packages", self.command("install", *flags, *self.held(), *wheels))


def find_installer(
    python: Python, env: Mapping[str, str], scratch: str, index_options: Sequence[str] = ()
) -> Installer:
    """The installer for the served Python: its own pip or uv, else a pip that can stand in."""
    reply = ask_python(python.executable, _QUESTION, env)
    if reply.answer is None:
        raise CudafixError(f"{python.executable} could not say where its packages go: {reply.result.complaint}")
    sites = tuple(dict.fromkeys([*reply.answer["sites"], *reply.answer["user"]]))
    make_folder(f"{scratch}/tmp")
    env = {name: value for name, value in env.items() if name not in _NOT_INHERITED}
    env |= _PIP_SETTINGS | {"TMPDIR": f"{scratch}/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
    common = (python, sites, env, scratch, tuple(index_options))
    uv = next(filter(is_program, command_paths("uv", env)), None)
    # uv's --prefix lays files out as in a venv, which Debian's own Python does not.
    if uv and python.installer == "uv" and sites[0].endswith("/site-packages"):
        return Uv((uv,), *common)
    if own := reply.answer["pip"]:
        pip = Pip((python.executable, "-m", "pip"), *common)
        return pip if version(own) >= version(_OLDEST_PIP) else _with_newer_pip(pip)
    with contextlib.suppress(metadata.PackageNotFoundError):
        if version(metadata.version("pip")) >= version(_OLDEST_PIP):
            return Pip((sys.executable, "-m", "pip", "--python", python.executable), *common)
    hint = f"Put uv on PATH, or run: {python.executable} -m ensurepip"
    raise CudafixError(f"{python.executable} has no pip, and there is no uv", hint)


def _with_newer_pip(old: Pip) -> Pip:
    """A pip that the old one fetches from the user's index. It runs from its wheel, and is not installed."""
    folder = os.path.join(old.scratch, "pip")
    flags = ("--no-deps", "--only-binary", ":all:", "--dest", folder)
    old.run(f"fetch pip {_OLDEST_PIP} or newer", old.command("download", *flags, *old.held(), f"pip>={_OLDEST_PIP}"))
    (wheel,) = glob.glob(f"{glob.escape(folder)}/pip-*.whl")
    return replace(old, program=(old.python.executable, f"{wheel}/pip"))


def _reported(row: Mapping[str, Any]) -> Release:
    """A release of pip's report."""
    named, url = row["metadata"], row["download_info"]["url"]
    return Release(name_in(named["name"]), named["version"], _size_at(url), has_wheel=".whl" in url)


def _with_files(release: Release, row: Mapping[str, Any]) -> Release:
    """The release with what its row in a lock says of its files."""
    if wheels := row.get("wheels"):
        return replace(release, size=wheels[0].get("size") or _size_at(wheels[0].get("url", "")))
    return replace(release, has_wheel="sdist" not in row)


def _size_at(url: str) -> int | None:
    """The size of the file at an address that the user's index gave; None if it will not say."""
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    try:
        with urlopen(Request(url, method="HEAD"), timeout=10) as response:
            return int(response.headers["Content-Length"])
    except (OSError, HTTPException, TypeError, ValueError):
        return None


def _complaint(result: child.Result) -> str:
    """The installer's own account of a failure, on one line, without passwords or lists of every version."""
    stderr = result.stderr
    # pip gives the only useful part of a conflict on stdout.
    if conflict := re.search(r"The conflict is caused by:\n((?: +.*\n)+)", result.stdout):
        stderr = "; ".join(line.strip() for line in conflict[1].splitlines())
    retried = re.findall(r"Retrying .* after connection broken by '(\w+)", stderr)
    first = re.search(r"(?m)^\W*(ERROR|error|No solution found|Failed to)", stderr)
    text = " ".join(re.sub(r"[\u00d7\u2500-\u25ff]|ERROR:", " ", stderr[first.start() if first else 0 :]).split())
    text = re.sub(r"(?<=://)[^/@\s]+@| \(from versions: [^)]*\)", "", text)
    if len(text) > 500:
        text = f"{text[:250]} ... {text[-245:]}"
    return f"the index cannot be reached ({retried[-1]}). {text}" if retried else text or "the installer gave no reason"
