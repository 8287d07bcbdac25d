"""A change to the environment as data, and the record that undoes it.

templates/shell/functions.sh does the same in the user's shell; the tests hold the two together.

The record is a set of exported variables. CUDAFIX_ACTIVE lists the names that were changed.
CUDAFIX_OLD_<name> is the earlier value, absent if there was none. CUDAFIX_NEW_<name> is what a
search path became, which tells our entries from those that the user adds later.
CUDAFIX_SET_<name> is what any other variable became, which shows if the user has changed it since.
CUDAFIX_CONDA is the conda environment that was active, if any.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from cudafix.model.record import record

ACTIVE = "CUDAFIX_ACTIVE"
OLD = "CUDAFIX_OLD_"
NEW = "CUDAFIX_NEW_"
SET = "CUDAFIX_SET_"
CONDA = "CUDAFIX_CONDA"
CCBIN_FLAGS = ("-ccbin", "--compiler-bindir")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_WORD = re.compile(r"""(?:"[^"]*"?|'[^']*'?|[^\s"'])+""")


@record
class Assign:
    """Set a variable, or unset it if the value is None."""

    name: str
    value: str | None
    why: str


@record
class Prepend:
    """Put an entry first in a search path, and nowhere else in it."""

    name: str
    entry: str
    why: str


@record
class Remove:
    """Take an entry out of a search path; `substitute` takes its place."""

    name: str
    entry: str
    why: str
    substitute: str | None = None


@record
class HostCompilerFlag:
    """Drop every -ccbin from a variable of nvcc flags, then add `flag`."""

    name: str
    why: str
    flag: str | None = None


@record
class DropFlag:
    """Take one flag out of a variable of compiler flags."""

    name: str
    flag: str
    why: str
    kind: Literal["drop"] = "drop"
    """Tells it from a HostCompilerFlag in JSON."""


Edit = Assign | Prepend | Remove | HostCompilerFlag | DropFlag


def path_entries(env: Mapping[str, str], name: str) -> list[str]:
    return _split(env.get(name))


def split_host_compiler(flags: str) -> tuple[str | None, list[str]]:
    """The -ccbin that wins among nvcc flags, and the other words."""
    compiler, others = None, []
    words = iter(_WORD.findall(flags))
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in CCBIN_FLAGS:
            compiler = (value if equals else next(words, "")).strip("\"'")
        else:
            others.append(word)
    return compiler, others


def after_sourcing(env: Mapping[str, str], settings: Iterable[Edit]) -> dict[str, str]:
    """The environment after sourcing a script with these settings, undo record included."""
    result = after_undoing(env)
    for setting in settings:
        name = setting.name
        changed = result.get(ACTIVE, "").split()
        if name not in changed:
            result[ACTIVE] = " ".join([*changed, name])
            _store(result, OLD + name, result.get(name))
            _store(result, CONDA, result.get("CONDA_PREFIX") or None)
        value = _new_value(setting, result.get(name))
        _store(result, name, value)
        result[(NEW if isinstance(setting, Prepend | Remove) else SET) + name] = value or ""
    return result


def after_undoing(env: Mapping[str, str]) -> dict[str, str]:
    """The environment with the active cudafix script, if any, taken back."""
    result = dict(env)
    conda = result.pop(CONDA, "")
    for name in filter(_VARIABLE.fullmatch, result.pop(ACTIVE, "").split()):
        now = result.get(name, "")
        old, new, ours = result.pop(OLD + name, None), result.pop(NEW + name, None), result.pop(SET + name, now)
        # What conda has set or restored since is its own; our earlier value was another environment's.
        is_condas = now != ours or (conda and not now and f"{conda}/" in (old or ""))
        if conda == result.get("CONDA_PREFIX", "") or not is_condas:
            _store(result, name, old if new is None else _undo_path(now, old, new))
    return result


def users_own(env: Mapping[str, str]) -> dict[str, str]:
    """What plans are made from: the environment beneath the script, with what the user has set since."""
    since = {name: value for name, value in env.items() if env.get(SET + name, value) != value}
    return after_undoing(env) | since


def _split(value: str | None) -> list[str]:
    return value.split(":") if value else []


def _store(env: dict[str, str], name: str, value: str | None) -> None:
    if value is None:
        env.pop(name, None)
    else:
        env[name] = value


def _new_value(setting: Edit, value: str | None) -> str | None:
    if isinstance(setting, Assign):
        return setting.value
    if isinstance(setting, HostCompilerFlag):
        compiler, others = split_host_compiler(value or "")
        if compiler is None and setting.flag is None:
            return value
        return " ".join(filter(None, [*others, setting.flag])) or None
    if isinstance(setting, DropFlag):
        return value and re.sub(f" {re.escape(setting.flag)}(?= )", "", f" {value} ")[1:-1]
    entries = _split(value)
    if isinstance(setting, Prepend):
        return ":".join([setting.entry, *(entry for entry in entries if entry != setting.entry)])
    if setting.entry not in entries:
        return value
    edited = (setting.substitute if entry == setting.entry else entry for entry in entries)
    return ":".join(entry for entry in edited if entry is not None) or None


def _undo_path(value: str, old: str | None, new: str) -> str | None:
    if value == new:
        return old
    if new and f":{new}:" in f":{value}:":
        # The user only added at the ends, so the earlier order can be given back exactly.
        middle = f":{old}:" if old else ":"
        return f":{value}:".replace(f":{new}:", middle, 1)[1:-1] or None
    before, after = _split(old), _split(new)
    kept = [entry for entry in _split(value) if entry in before or entry not in after]
    taken_out = [entry for entry in dict.fromkeys(before) if entry not in after and entry not in kept]
    return ":".join(kept + taken_out) or None
