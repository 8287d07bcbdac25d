"""A machine as the probe saw it: all that the resolver may know."""

from __future__ import annotations

from dataclasses import field
from functools import cached_property
from typing import Any

from cudafix.model.driver import Driver
from cudafix.model.errors import InputError
from cudafix.model.json_records import SCHEMA, from_json, to_json
from cudafix.model.libraries import Library, LibraryCopy, Loader
from cudafix.model.python import Python, TorchModule
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Nvcc, Ptxas, Toolkit
from cudafix.model.versions import VersionText


@record
class System:
    machine: str = "x86_64"
    name: str = "Linux"
    hostname: str = ""
    glibc: VersionText | None = None
    wsl: bool = False
    container: bool = False


@record
class Host:
    system: System
    driver: Driver
    env: dict[str, str] = field(default_factory=dict)
    """Only the variables that matter to CUDA."""
    loader: Loader = field(default_factory=Loader)
    toolkits: tuple[Toolkit, ...] = ()
    nvccs: tuple[Nvcc, ...] = ()
    ptxas: tuple[Ptxas, ...] = ()
    nvrtc: tuple[Library, ...] = ()
    compilers: tuple[Compiler, ...] = ()
    python: Python | None = None
    present: tuple[str, ...] = ()
    """Of the programs, headers and libraries that the environment points at, those that exist."""
    cuda_folders: dict[str, VersionText] = field(default_factory=dict)
    """Of the folders that include paths and compiler flags name, those that hold a toolkit's files."""
    module_failures: dict[str, str] = field(default_factory=dict)
    """The modules that were tried and did not load, and why."""
    python_failure: str | None = None
    """Why the default Python is not served, where there is one."""
    unusable: dict[str, str] = field(default_factory=dict)
    """Why a folder to write in (as NAME=path) or a compiler's launcher cannot be used."""
    torch_modules: tuple[TorchModule, ...] = ()
    is_partial: bool = False
    """It was read from pasted output, so what it does not hold is unknown rather than absent."""
    libraries: tuple[LibraryCopy, ...] = ()
    """The CUDA libraries that lie outside the toolkits' own folders and the wheels."""

    @cached_property
    def _present(self) -> frozenset[str]:
        return frozenset(self.present)

    def has(self, path: str) -> bool:
        return path in self._present

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **to_json(self)}

    @classmethod
    def from_json(cls, value: object) -> Host:
        schema = value.get("schema") if isinstance(value, dict) else None
        if type(schema) is not int or schema < 1:
            raise InputError('it has no "schema" number')
        if schema > SCHEMA:
            hint = "Upgrade cudafix, or take the snapshot with this version."
            raise InputError(f"it has schema {schema}, and this cudafix reads up to {SCHEMA}", hint)
        return from_json(cls, value)
