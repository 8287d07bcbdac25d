"""The environments that `apply --pixi` installed to the end."""

from __future__ import annotations

from cudafix.model.record import record
from cudafix.state import stored
from cudafix.state.home import PREFIXES


@record
class Installed:
    folder: str
    """Where its manifest is."""
    prefix: str
    solve: str = ""
    """A digest of the manifest and lock files that it was installed from."""
    packages: tuple[str, ...] = ()


def all_installed(home: str) -> dict[str, Installed]:
    return stored.load_all(Installed, home, PREFIXES)


def installed_in(home: str, folder: str) -> Installed | None:
    return stored.load(Installed, stored.record_path(home, PREFIXES, folder))


def register(home: str, installed: Installed) -> None:
    stored.save(stored.record_path(home, PREFIXES, installed.folder), installed)


def unregister(home: str, folder: str) -> None:
    stored.discard(stored.record_path(home, PREFIXES, folder))
