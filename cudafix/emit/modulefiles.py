"""The script's settings as a modulefile, in Lua for Lmod or in Tcl for either module system."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby

from cudafix.emit import deliver, prepare, refuse_unless_file
from cudafix.emit.shells import comment, compat_call, header
from cudafix.model.digests import digest
from cudafix.model.environment import Assign, CacheFolder, DropFlag, Edit, Insert, Prepend, Remove
from cudafix.model.errors import InputError
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.model.reporter import SILENT, Reporter
from cudafix.model.versions import short
from cudafix.state.home import MODULEFILES
from cudafix.system.templates import render


def _lua_quote(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03d}", text) + '"'


def _tcl_quote(text: str) -> str:
    return '"' + re.sub(r'["\\$\[\]{}\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text) + '"'


@record
class _Language:
    template: str
    extension: str
    comment_mark: str
    quote: Callable[[str], str]
    call: str
    separator: str
    commands: dict[str, str]

    def text(self, plan: Plan) -> str:
        edits: dict[str, list[Edit]] = {}
        for setting in plan.settings:
            edits.setdefault(setting.name, []).append(setting)
        lines = []
        for whys, group in groupby(edits.values(), key=lambda same: list(dict.fromkeys(edit.why for edit in same))):
            calls = [self._line(*call) for same_name in group for call in _calls(same_name)]
            lines += [*map(self._comment, whys), *calls, ""]
        if plan.target.compat:
            why, call = compat_call(plan.target.compat)
            functions = render(f"modulefile/compat{os.path.splitext(self.template)[1]}")
            lines += [functions, self._comment(why), self._line(*call)]
        values = {
            "HEADER": "\n".join(map(self._comment, header(plan))),
            "SUMMARY": self.quote(summary(plan)),
            "SETTINGS": "\n".join(lines).rstrip(),
        }
        return render(f"modulefile/{self.template}", values)

    def _comment(self, text: str) -> str:
        return self.comment_mark + comment(text).removeprefix("#")

    def _line(self, command: str, *words: str) -> str:
        return self.call.format(self.commands.get(command, command), self.separator.join(map(self.quote, words)))


_LANGUAGES = {
    "lmod": _Language(
        "module.lua", ".lua", "--", _lua_quote, "{}({})", ", ", {"assign": "pushenv", "unset": "unset_until_unload"}
    ),
    "tcl": _Language("module.tcl", "", "#", _tcl_quote, "{} {}", " ", {"unset": "unsetenv"}),
}


def _calls(edits: Sequence[Edit]) -> Iterator[tuple[str, ...]]:
    """The calls for one variable. Its edits go into one call, as unloading must take them back together."""
    for command, group in groupby(map(_words, edits), key=lambda words: words[0]):
        arguments = [words[1:] for words in group]
        yield command, edits[0].name, *(arguments[-1] if command == "assign" else chain(*arguments))


def _words(edit: Edit) -> tuple[str, ...]:
    if isinstance(edit, Assign):
        return ("unset",) if edit.value is None else ("assign", edit.value)
    if isinstance(edit, CacheFolder):
        return "cache_folder", edit.below
    if isinstance(edit, Prepend):
        return "edit_path", "prepend", edit.entry, ""
    if isinstance(edit, Insert):
        return "edit_path", "insert", edit.entry, edit.before or ""
    if isinstance(edit, Remove):
        return "edit_path", "remove", edit.entry, edit.substitute or ""
    if isinstance(edit, DropFlag):
        return "edit_flags", "drop", edit.flag, edit.substitute or ""
    return "edit_flags", "ccbin", edit.flag or "", ""


def summary(plan: Plan) -> str:
    parts = []
    if plan.toolkit:
        parts.append(f"CUDA {short(plan.toolkit.version)}")
    if plan.compiler:
        parts.append(plan.compiler.label)
    return f"{' and '.join(parts) or 'CUDA settings'} for {', '.join(plan.ready)}"


def emit_modulefile(
    plan: Plan, home: str, language: str, output: str | None = None, reporter: Reporter = SILENT
) -> str:
    if language not in _LANGUAGES:
        raise InputError(f"{language!r} is not a language of modulefiles", "Use lmod or tcl.")
    extension = _LANGUAGES[language].extension
    refuse_unless_file(output)
    if output and output.endswith(".lua") != bool(extension):
        raise InputError(f"-o {output}: Lmod reads a modulefile as Lua if, and only if, its name ends in .lua")
    prepare(plan)
    text = _LANGUAGES[language].text(plan)
    name = "-".join([*([short(plan.toolkit.version)] if plan.toolkit else []), digest(text, 8)])
    default = os.path.join(home, MODULEFILES, language, "cudafix", name + extension)
    return deliver(text, home, output, default, reporter)


def closed_folder(plan: Plan) -> str | None:
    """A folder on the way to the plan's views that other users cannot enter."""
    for folder in plan.folders:
        path = os.path.realpath(folder.path)
        while path != "/":
            if not os.stat(path).st_mode & stat.S_IXOTH:
                return path
            path = os.path.dirname(path)
    return None
