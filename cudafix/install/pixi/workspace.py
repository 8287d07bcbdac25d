"""A folder with a manifest: lock it and install it, or leave it as it was."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO

import tomlkit

from cudafix.install.pixi import conda_lock, prefix
from cudafix.install.pixi.document import NAME, PIXI_TOML, PYPROJECT, pixi_tables, table_in
from cudafix.install.pixi.joining import has_python, is_joined
from cudafix.install.pixi.manifest import Manifest, compose
from cudafix.install.pixi.program import Pixi, Say
from cudafix.install.pixi.reuse import serving
from cudafix.install.pixi.solve import locked_packages
from cudafix.install.space import check_space
from cudafix.model.digests import fingerprint
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.recipe import Package, Recipe
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.state.home import LOCKS
from cudafix.state.prefixes import Installed, installed_in, register, unregister
from cudafix.state.user_files import write_user_file
from cudafix.system.files import make_folder, read_or_empty, write_atomically, writing
from cudafix.system.locks import take_lock

LOCK, CONDA_LOCK = "pixi.lock", "conda-lock.yml"
_FILE_LIMIT = 64 << 20


@record
class Workspace:
    home: str
    folder: str

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    @cached_property
    def manifest_name(self) -> str:
        """pixi.toml, unless there is none and a pyproject.toml is the manifest."""
        is_pyproject = not os.path.lexists(self.path(PIXI_TOML)) and _configures_pixi(
            read_or_empty(self.path(PYPROJECT))
        )
        return PYPROJECT if is_pyproject else PIXI_TOML

    @property
    def _files(self) -> tuple[str, ...]:
        return self.manifest_name, LOCK, CONDA_LOCK

    def is_python_project(self) -> bool:
        """Whether it is a project with a Python of its own, to which no earlier run has added a separate toolchain."""
        document = pixi_tables(self.read(self.manifest_name) or "", self.path(self.manifest_name))
        if NAME in table_in(document, "feature"):
            return is_joined(document)
        return self.manifest_name == PYPROJECT or has_python(document)

    def read(self, name: str) -> str | None:
        """The exact text of one of the workspace's files, so that it can be written back; None if it is absent."""
        path = self.path(name)
        if not os.path.lexists(path):
            return None
        if not (os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) <= _FILE_LIMIT):
            raise InputError(f"{path} is not a readable file of at most {_FILE_LIMIT >> 20} MiB")
        return read_or_empty(path, _FILE_LIMIT)

    def manifest_for(self, recipe: Recipe, channels: Sequence[str]) -> Manifest:
        existing, elsewhere = self.read(self.manifest_name), "Give --dir another folder."
        if not (self.read(CONDA_LOCK) or conda_lock.HEADER).startswith(conda_lock.HEADER.strip()):
            raise InputError(f"{self.path(CONDA_LOCK)} exists, and cudafix did not write it", elsewhere)
        return self.serving(recipe, channels) or compose(recipe, channels, existing, self.path(self.manifest_name))

    def serving(self, recipe: Recipe, channels: Sequence[str]) -> Manifest | None:
        """The manifest that is here, if it needs no change for this recipe."""
        return serving(
            read_or_empty(self.path(self.manifest_name), _FILE_LIMIT), self.path(self.manifest_name), recipe, channels
        )

    def is_locked_for(self, manifest: Manifest) -> bool:
        return self.read(self.manifest_name) == manifest.text and os.path.isfile(self.path(LOCK))

    def would_replace(self, manifest: Manifest) -> bool:
        return bool(installed_in(self.home, self.folder)) and self.read(self.manifest_name) != manifest.text

    def up_to_date(self, manifest: Manifest) -> Installed | None:
        """What is installed, if that is all that the manifest asks for. It needs neither pixi nor a network."""
        installed = installed_in(self.home, self.folder)
        if installed is None or not self.is_locked_for(manifest) or installed.solve != self._solve():
            return None
        return None if prefix.damaged(installed.prefix, installed.packages) else installed

    @contextlib.contextmanager
    def turn(self, say: Say) -> Iterator[IO[bytes]]:
        """Wait for other runs in this folder, and give the file for pixi's output.

        That file is also the lock, so a pixi that outlives a killed run is waited for too.
        """
        path = os.path.join(self.home, LOCKS, fingerprint(self.folder))
        with contextlib.ExitStack() as stack:
            with writing(path):
                make_folder(os.path.dirname(path))
                log = stack.enter_context(open(path, "a+b", buffering=0))
            if not take_lock(log, wait=False):
                say(f"Waiting for another install in {self.folder}")
                take_lock(log, wait=True)
            try:
                yield log
            finally:
                # pixi's output may hold a mirror's address with its password.
                if os.path.getsize(path):
                    log.truncate(0)

    @contextlib.contextmanager
    def restored_on_failure(self) -> Iterator[None]:
        before = {name: self.read(name) for name in self._files}
        new_folders = [folder for folder in (self.path(".pixi"), self.folder) if not os.path.exists(folder)]
        try:
            yield
        except BaseException:
            # The new files go first, which makes room on a full disk.
            for name, text in sorted(before.items(), key=lambda item: item[1] is not None):
                if text is None:
                    with contextlib.suppress(OSError):
                        os.unlink(self.path(name))
                else:
                    write_atomically(self.path(name), text)
            if self.path(".pixi") in new_folders:
                shutil.rmtree(self.path(".pixi"), ignore_errors=True)
            if self.folder in new_folders:
                with contextlib.suppress(OSError):
                    os.rmdir(self.folder)
            raise

    def lock(self, pixi: Pixi, manifest: Manifest, platform: str, log: IO[bytes], reporter: Reporter) -> list[Package]:
        """Write all three files. pixi solves only if its lock does not satisfy the manifest."""
        write_atomically(self.path(self.manifest_name), manifest.text)
        before = self._lock_format()
        pixi.change("solve", ["lock", *self._named], log, manifest.environment)
        if pixi.is_ours and before not in (None, self._lock_format()):
            message = (
                f"cudafix's pixi would change the format of {self.path(LOCK)}, which an older pixi then cannot read"
            )
            raise InputError(message, "Put the project's own pixi on PATH, or delete the lock to have a new one made.")
        packages = locked_packages(pixi, self.path(self.manifest_name), manifest.environment, platform)
        text = conda_lock.conda_lock(packages, platform, self.manifest_name)
        write_user_file(self.home, self.path(CONDA_LOCK), text, reporter)
        return packages

    def install(
        self,
        pixi: Pixi,
        manifest: Manifest,
        recipe: Recipe,
        packages: Sequence[Package],
        log: IO[bytes],
        reporter: Reporter,
    ) -> Installed:
        described = pixi.ask("find the environment's folder", ["info", *self._named])["environments_info"]
        root = next(info["prefix"] for info in described if info["name"] == manifest.environment)
        stems = tuple(package.stem for package in packages)
        absent, cache = prefix.damaged(root, stems), pixi.env["PIXI_CACHE_DIR"]
        sizes = {package.stem: package.size_bytes or 0 for package in packages if package.stem in absent}
        downloads = [size for stem, size in sizes.items() if not os.path.isdir(f"{cache}/pkgs/{stem}")]
        reporter.say(f"Installing it in {self.folder}")
        check_space(downloads, list(sizes.values()), cache, root, reporter.say)
        # A login node has no driver, and pixi would refuse a CUDA build there.
        override = {"CONDA_OVERRIDE_CUDA": recipe.cuda} if recipe.cuda else {}
        arguments = ["install", *self._named, "--environment", manifest.environment, "--frozen"]
        earlier = installed_in(self.home, self.folder)
        try:
            # No plan may pick from a prefix that a kill has left half changed.
            unregister(self.home, self.folder)
            with prefix.restored_on_failure(root), prefix.progress(root, sizes, reporter):
                prefix.disown(root, absent)
                pixi.change("install", arguments, log, manifest.environment, **override)
                if skipped := prefix.unrecorded(root, stems):
                    raise CudafixError(f"pixi did not install {skipped[0]}", f"Delete {root} and run it again.")
        except BaseException:
            if earlier:
                register(self.home, earlier)
            raise
        installed = Installed(self.folder, root, self._solve(), stems)
        register(self.home, installed)
        return installed

    @property
    def _named(self) -> tuple[str, str]:
        return "--manifest-path", self.path(self.manifest_name)

    def _lock_format(self) -> str | None:
        found = re.search(r"^version: *(\d+)", self.read(LOCK) or "", re.MULTILINE)
        return found[1] if found else None

    def _solve(self) -> str:
        return fingerprint(*map(self.read, self._files))


def _configures_pixi(pyproject: str) -> bool:
    try:
        return "pixi" in tomlkit.parse(pyproject.removeprefix("\ufeff")).get("tool", ())
    except (tomlkit.exceptions.TOMLKitError, TypeError):
        return "[tool.pixi" in pyproject
