"""Read the site's settings file, then the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cudafix.inputs.setting_keys import KEYS
from cudafix.model.errors import InputError
from cudafix.model.settings import Settings
from cudafix.state.home import user_home
from cudafix.system.files import read_user_text

SITE_FILE = "/etc/cudafix/settings.toml"
_LIMIT = 1 << 20
_LAST_WINS = ("srun_args", "gpu_rules", "partition_rules", "releases")


def read_settings(env: Mapping[str, str]) -> Settings:
    settings = Settings()
    for path in _files(env):
        try:
            for key, value in _entries(_parse(path)):
                name, check = KEYS[key]
                folder = os.path.dirname(path)
                merged = _merged(name, getattr(settings, name), check(key, value, folder, env))
                settings = replace(settings, **{name: merged})
        except InputError as error:
            where = "" if path in error.message else f"settings file {path}: "
            raise InputError(where + error.message, error.hint) from None
    return settings


def _files(env: Mapping[str, str]) -> Iterator[str]:
    """The settings files to read. One that a variable names must be there; one in its usual place need not."""
    home, config = user_home(env), env.get("XDG_CONFIG_HOME", "")
    config = config if os.path.isabs(config) else f"{home}/.config" if home else ""
    usual = {"CUDAFIX_SITE_SETTINGS": SITE_FILE, "CUDAFIX_SETTINGS": config and f"{config}/cudafix/settings.toml"}
    for variable, path in usual.items():
        if env.get(variable):
            yield os.path.abspath(os.path.expanduser(env[variable]))
        elif variable not in env and os.path.exists(path):
            yield path


def _parse(path: str) -> dict[str, Any]:
    import tomlkit

    text = re.sub(r"\r+\n?", "\n", read_user_text(path, "settings file", _LIMIT).strip("\ufeff\x1a\0"))
    try:
        return tomlkit.parse(f"{text}\n").unwrap()
    except (tomlkit.exceptions.TOMLKitError, ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}", 'Text goes in straight quotes: search = ["/opt/apps"]') from None


def _entries(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = above + name.strip().lower().replace("-", "_")
        if key in KEYS:
            yield key, value
        elif isinstance(value, dict) and any(known.startswith(f"{key}.") for known in KEYS):
            yield from _entries(value, f"{key}.")
        else:
            import difflib

            close = difflib.get_close_matches(key, KEYS, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(KEYS)}."
            raise InputError(f"there is no setting {key}", hint)


def _merged(name: str, earlier: Any, later: Any) -> Any:
    """Two files' values as one, where the later wins. That puts it last for srun and releases, else first."""
    if isinstance(earlier, tuple):
        return (*earlier, *later) if name in _LAST_WINS else (*later, *earlier)
    return earlier | later if isinstance(earlier, dict) else later
