"""Fetch a source tree, copy one without its stale build products, and name one by its content."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from email.parser import HeaderParser

from cudafix.install.wheels.installer import Installer, InstallerError, Release
from cudafix.model.change import name_in
from cudafix.model.errors import InputError
from cudafix.model.installation import Wanted
from cudafix.model.record import record
from cudafix.system.files import make_folder, names_in, read_or_empty, writing
from cudafix.system.templates import template_path

MOST_FILES = 500_000
# No build writes to a file of this size; it is a data set or a checkpoint.
_LARGE = 16 << 20
_SAMPLES, _SAMPLE_SIZE = 64, 16 << 10
_PRODUCT = re.compile(r"(^|/)(__pycache__|\.pixi|\.eggs|\.\w+_cache|[^/]+\.(o|cpython-[^/]+\.so))$")
# Only in a project's own folder: elsewhere, `dist` is a subpackage or the web page that a package serves.
_PRODUCT_OF_A_PROJECT = re.compile(
    r"(.*/)??(build/((temp|lib|bdist)([.-][^/]*)?|.*\.(so|a|cubin|fatbin|ptx))|_skbuild|dist)"
)
_BUILD_FILES = ("setup.py", "pyproject.toml")
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt")
_REACHES_UP = re.compile(r"""["']\.\.["'/]|dirname\([\w.]*dirname\(|\.parent\.parent|\.parents\[[1-9]|pardir""")
_TOP_OF_A_REPOSITORY = (".git", "CMakeLists.txt", "LICENSE", "LICENSE.txt")


@record
class Source:
    tree: str
    """The folder that holds all that the build may read."""
    project: str
    """The folder of setup.py or pyproject.toml, in the tree or the tree itself."""


def local_source(project: str) -> Source:
    """A folder of the user's, within its repository if its build reads from the folders above."""
    project = os.path.realpath(project)
    texts = (read_or_empty(os.path.join(project, name)) for name in _BUILD_FILES)
    if any(map(_REACHES_UP.search, texts)) and not os.path.exists(f"{project}/.git"):
        above = [os.path.normpath(project + "/.." * levels) for levels in (1, 2, 3)]
        for marker in _TOP_OF_A_REPOSITORY:
            if tree := next((folder for folder in above if os.path.exists(f"{folder}/{marker}")), None):
                return Source(tree, project)
    return Source(project, project)


def fetch_source(installer: Installer, wanted: Wanted, constraints: Sequence[str], destination: str) -> Source:
    """Have the installer find, download and unpack a source, by the user's settings. None of its code runs."""
    hooked = _hooked(installer, destination)
    flags = ("--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-binary", ":all:", *hooked.held(constraints))
    project = os.path.join(destination, "project")
    try:
        hooked.run(
            f"fetch {wanted.origin}",
            hooked.command("install", *flags, "--target", f"{destination}-unused", wanted.text),
        )
    except InstallerError:
        if not os.path.isdir(project):
            raise
    return Source(os.path.join(os.path.realpath(destination), "tree"), os.path.realpath(project))


def resolve_up_to_a_source(installer: Installer, requirements: Sequence[str], hold: Sequence[str]) -> list[Release]:
    """What the requirements would install; or only the first sdist that the installer would have to run to tell.

    To ask for wheels alone would have it go back to old releases, from before a package required that sdist.
    """
    destination = os.path.join(installer.scratch, "met")
    try:
        return replace(_hooked(installer, destination), takes_sources=True).resolve(requirements, hold)
    except InstallerError:
        fields = HeaderParser().parsestr(read_or_empty(f"{destination}/project/PKG-INFO"))
        if not (fields["Name"] and fields["Version"]):
            raise
        return [Release(name_in(fields["Name"]), fields["Version"], has_wheel=False)]
    finally:
        shutil.rmtree(destination, ignore_errors=True)


def _hooked(installer: Installer, destination: str) -> Installer:
    """An installer that fails where it would first run a source's code, and leaves that source in `destination`."""
    hook = os.path.dirname(template_path("install/sitecustomize.py"))
    path = ":".join(filter(None, [hook, installer.env.get("PYTHONPATH")]))
    return replace(installer, env={**installer.env, "PYTHONPATH": path, "CUDAFIX_SOURCE": destination})


def copy_source(source: Source, destination: str) -> str:
    """Make a fresh copy to build in, and return the project's folder in it."""
    shutil.rmtree(destination, ignore_errors=True)
    with writing(destination):
        make_folder(destination)
        for name, entry in _entries(source.tree):
            copy = os.path.join(destination, name)
            if entry.is_symlink():
                is_inside = os.path.realpath(entry).startswith(f"{source.tree}/")
                target = os.path.realpath(entry)
                os.symlink(destination + target.removeprefix(source.tree) if is_inside else target, copy)
            elif _is_shared(name, entry):
                os.symlink(entry.path, copy)
            elif entry.is_dir():
                os.mkdir(copy)
            else:
                shutil.copy2(entry, copy)
    return destination + source.project.removeprefix(source.tree)


def source_digest(source: Source) -> str:
    """A digest of what the build may read, the same wherever and whenever the tree was unpacked."""
    content = hashlib.sha256(os.fsencode(source.project.removeprefix(source.tree)))
    for name, entry in _entries(source.tree, with_git=False):
        content.update(os.fsencode(f"\0{name}\0"))
        if entry.is_file() and entry.stat().st_size > _LARGE:
            content.update(_sampled(entry.path))
        elif entry.is_file():
            with open(entry, "rb") as file:
                content.update(file.read())
        elif entry.is_symlink() and not os.path.realpath(entry).startswith(f"{source.tree}/") and _has_code(entry.path):
            content.update(source_digest(Source(entry.path, entry.path)).encode())
    return content.hexdigest()


def _sampled(path: str) -> bytes:
    """A large file's size and evenly spread pieces, which tell one checkpoint from another without reading all."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        starts = (number * (size - _SAMPLE_SIZE) // (_SAMPLES - 1) for number in range(_SAMPLES))
        return b"%d" % size + b"".join(os.pread(file.fileno(), _SAMPLE_SIZE, start) for start in starts)


def _is_product(tree: str, name: str) -> bool:
    """Whether an earlier build left this file or folder."""
    if name.endswith(".egg-info"):
        # An sdist's own lists the data files, which setuptools may otherwise learn only from git.
        return not os.path.exists(f"{tree}/PKG-INFO")
    if found := _PRODUCT_OF_A_PROJECT.fullmatch(name):
        folder = os.path.join(tree, found[1] or "")
        if any(os.path.exists(folder + file) for file in _BUILD_FILES):
            return True
    return bool(_PRODUCT.search(name))


def _has_code(folder: str) -> bool:
    """Whether a linked folder is worth reading; most lead to data sets."""
    return any(name.endswith((".cu", ".cuh", ".cpp", ".h", ".hpp")) or name == "include" for name in names_in(folder))


def _is_shared(name: str, entry: os.DirEntry[str]) -> bool:
    """Whether the copy can link to this: a large file, or git's objects, which are only ever added to."""
    return bool(re.search(r"(^|/)\.git/(.*/)?objects$", name)) or (entry.is_file() and entry.stat().st_size > _LARGE)


def _entries(tree: str, *, with_git: bool = True) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file, link and folder of the source by its path in the tree, a folder before what it holds."""
    waiting, count = [""], 0
    while waiting:
        folder, entries = waiting.pop(), []
        with contextlib.suppress(PermissionError), os.scandir(os.path.join(tree, folder)) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if (count := count + len(entries)) > MOST_FILES:
            raise InputError(f"{tree} has more than {MOST_FILES:,} files", "Move its data out, and leave a link.")
        for entry in entries:
            name, is_folder = os.path.join(folder, entry.name), entry.is_dir(follow_symlinks=False)
            if _is_product(tree, name) or (entry.name == ".git" and not with_git):
                continue
            if is_folder and any(os.path.exists(f"{entry.path}/{marker}") for marker in _NOT_SOURCE):
                continue
            if is_folder or entry.is_symlink() or (entry.is_file() and os.access(entry, os.R_OK)):
                yield name, entry
            if is_folder and not _is_shared(name, entry):
                waiting.append(name)
