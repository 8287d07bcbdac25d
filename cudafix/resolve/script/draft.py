"""What the script will hold, as the resolver and the consumers add to it."""

from __future__ import annotations

from dataclasses import dataclass, field

from cudafix.model.environment import Assign, Edit
from cudafix.model.finding import SIDE_EFFECT, Finding
from cudafix.model.fix import Fix
from cudafix.model.plan import Folder, GeneratedFile


@dataclass
class Draft:
    settings: list[Edit] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)
    left_unset: dict[str, str] = field(default_factory=dict)
    cuda_home: str | None = None
    compilers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The words of CC and its like. A path with a space in it is one word, which the value does not show."""
    runtime: dict[str, str] = field(default_factory=dict)
    """Links for the folder that goes on LD_LIBRARY_PATH."""
    tools: dict[str, str] = field(default_factory=dict)
    """Links for the folder that goes on PATH."""
    tool_files: list[GeneratedFile] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def warn(self, message: str, fix: str) -> None:
        """Name something of the user's that the script will stop, where no script could serve that as well."""
        # In a plan it is a note, being no fault of the environment. Whatever hands out the script warns of it.
        finding = Finding.of(SIDE_EFFECT, "note", message, Fix.by_user(fix))
        if finding not in self.warnings:
            self.warnings.append(finding)

    def assign(self, why: str, **values: str | None) -> None:
        self.settings += (Assign(name, value, why) for name, value in values.items())

    def leave(self, why: str, *names: str) -> None:
        self.left_unset |= dict.fromkeys(names, why)

    def add(self, folder: Folder) -> str:
        if folder not in self.folders:
            self.folders.append(folder)
        return folder.path
