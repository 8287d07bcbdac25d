"""What `install` is to install, from its arguments and from requirements files, as pip reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement

from cudafix.inputs.values import absolute
from cudafix.model.change import name_in
from cudafix.model.errors import InputError
from cudafix.model.installation import Wanted
from cudafix.system.files import read_user_text

_LIMIT = 1 << 20
_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[ \t=]*(.*)")
_BEFORE_AN_OPTION = re.compile(r" (?=--[a-z]|-[a-z]\b)")
_LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host", "--no-index", "--pre")
_PASSED_OVER = ("--no-build-isolation", "--prefer-binary", "--only-binary", "--use-feature")


@dataclass
class Wishlist:
    items: list[Wanted] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    """Lines of a requirements file, which say where to look for packages."""
    no_binary: set[str] = field(default_factory=set)
    """The names that a file says to build; `:all:` stands for every one."""

    def look_in(self, folder: str) -> None:
        """Have the installer also look for packages in a folder."""
        self.index_options.append(f"--find-links {Path(folder).as_uri()}")


def read_wishlist(what: Sequence[str], files: Sequence[str], editable: Sequence[str]) -> Wishlist:
    wishlist = Wishlist([*map(parse_wanted, what), *map(_editable, editable)])
    for path in files:
        _read_file(absolute(path), wishlist, ())
    if not (wishlist.items or files):
        raise InputError("there is nothing to install", "Name a folder, an sdist, a git address or a package.")
    return wishlist


def parse_wanted(text: str, *, may_be_folder: bool = True) -> Wanted:
    """A folder, a wheel, an sdist, an address or a requirement, each with or without extras."""
    text = text.strip()
    place, _, condition = text.partition("; ")
    if condition and not os.path.exists(text):
        return replace(parse_wanted(place, may_be_folder=may_be_folder), marker=_marker(condition))
    bare = re.sub(r"\[[\w, .-]*\]$", "", text)
    extras = tuple(re.findall(r"[\w.-]+", text.removeprefix(bare)))
    if not text or text.startswith("-"):
        raise InputError(f"{text!r} is not something to install")
    if re.match(r"[\w+]+://|file:", text):
        return _at_address(bare, extras)
    before_address = bare.partition("@")[0]
    if "/" in before_address or before_address.startswith((".", "~")) or before_address.endswith((".whl", *_ARCHIVES)):
        return _at_path(absolute(bare), extras)
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(f"{text!r} is neither a path, an address nor a requirement") from None
    extras, marker = tuple(sorted(requirement.extras)), str(requirement.marker) if requirement.marker else None
    if requirement.url:
        return replace(_at_address(requirement.url, extras), name=name_in(requirement.name), marker=marker)
    if may_be_folder and not requirement.specifier and _is_project(bare):
        # pip would take the index's package of that name, which is seldom what is meant.
        return _at_path(absolute(bare), extras)
    return Wanted("requirement", f"{requirement.name}{requirement.specifier}", name_in(text), extras, marker)


def _marker(text: str) -> str:
    try:
        return str(Marker(text))
    except InvalidMarker:
        raise InputError(f"{text!r} is not an environment marker") from None


def _at_address(address: str, extras: tuple[str, ...]) -> Wanted:
    if not address.startswith("file:"):
        return _archive(address, extras)
    parts = urlsplit(address)
    path, below = absolute(unquote(parts.path)), parse_qs(parts.fragment).get("subdirectory")
    if below and os.path.isfile(path):
        return _archive(address, extras)
    return _at_path(os.path.join(path, below[0]) if below else path, extras)


def _archive(place: str, extras: tuple[str, ...]) -> Wanted:
    """A wheel, whose file name gives its package's, or else a source."""
    wheel = re.search(r"([\w.]+)-[^/]*\.whl($|[?#])", place)
    return Wanted("wheel", place, name_in(wheel[1]), extras) if wheel else Wanted("source", place, extras=extras)


def _at_path(path: str, extras: tuple[str, ...]) -> Wanted:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist")
    if os.path.isfile(path):
        if not path.endswith((".whl", *_ARCHIVES)):
            hint = f"For a list of requirements: cudafix install -r {path}" if path.endswith(".txt") else None
            raise InputError(f"{path} is neither a wheel nor an sdist", hint)
        return _archive(path, extras)
    if not _is_project(path):
        hint = (
            "A submodule may be empty until: git submodule update --init. To run its own build: cudafix apply -- make"
        )
        raise InputError(f"{path} has neither a setup.py nor a pyproject.toml", hint)
    return Wanted("folder", path, extras=extras)


def _is_project(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("setup.py", "pyproject.toml"))


def _editable(text: str) -> Wanted:
    wanted = parse_wanted(text if re.search(r"/|^[.~]|^file:", text) else f"./{text}")
    if wanted.kind != "folder":
        raise InputError(f"-e {text} is not a folder", "Clone or unpack it, and name the folder.")
    return replace(wanted, editable=True)


def _read_file(path: str, wishlist: Wishlist, open_files: tuple[str, ...], *, constrains: bool = False) -> None:
    if path in open_files:
        raise InputError(f"requirements file {path} includes itself")
    text = "\n".join(read_user_text(path, "requirements file", _LIMIT).strip("\x1a\0").splitlines())
    for line in re.sub(r"\\[ \t]*\n", " ", text).splitlines():
        line = " ".join(re.sub(r"(^|\s)#.*", "", line).split())
        line = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), line)
        try:
            for part in filter(None, _BEFORE_AN_OPTION.split(line)):
                if option := _OPTION.fullmatch(part):
                    name, value = _LONG_NAMES.get(option[1], option[1]), option[2].strip("\"'")
                    _read_option(name, value, wishlist, (*open_files, path))
                elif constrains:
                    wishlist.constraints.append(part)
                else:
                    wishlist.items.append(replace(parse_wanted(part, may_be_folder=False), listed_by="file"))
        except InputError as error:
            where = "" if "requirements file" in error.message else f"requirements file {path}: "
            raise InputError(where + error.message, error.hint) from None


def _read_option(option: str, value: str, wishlist: Wishlist, open_files: tuple[str, ...]) -> None:
    beside = os.path.normpath(os.path.join(os.path.dirname(open_files[-1]), value))
    if option in ("--requirement", "--constraint"):
        _read_file(beside, wishlist, open_files, constrains=option == "--constraint")
    elif option == "--editable":
        wishlist.items.append(replace(_editable(value), listed_by="file"))
    elif option == "--no-binary":
        wishlist.no_binary.update(name if name == ":all:" else name_in(name) for name in value.split(","))
    elif option == "--find-links" and os.path.exists(beside):
        wishlist.look_in(beside)
    elif option in _INDEX_OPTIONS:
        wishlist.index_options.append(f"{option} {value}".strip())
    elif option in ("--hash", "--require-hashes"):
        raise InputError("cudafix cannot check hashes", "Install the rest with pip, and name the extensions here.")
    elif option not in _PASSED_OVER:
        raise InputError(f"cudafix does not know the option {option}")
