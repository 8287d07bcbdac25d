"""Write a view or another folder of links, whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil

from cudafix.emit.stubs import stub_content
from cudafix.model.plan import LINK_STUB, VIEW_MARKER, Folder
from cudafix.system.files import make_folder, names_in, temporary_name, write_atomically, writing
from cudafix.system.templates import render


def write_folder(folder: Folder) -> None:
    with writing(folder.path):
        if os.path.isdir(folder.path):
            # Its name is its content, so only what a scratch purge has deleted is ever written again.
            _fill(folder, folder.path)
            return
        temporary = temporary_name(folder.path)
        try:
            make_folder(temporary)
            _fill(folder, temporary)
            os.rename(temporary, folder.path)
        except OSError:
            # Another run may have got there first, with the same content.
            if not os.path.isdir(folder.path):
                raise
        finally:
            shutil.rmtree(temporary, ignore_errors=True)


def _fill(folder: Folder, root: str) -> None:
    files = {file.name: file for file in folder.files}
    wanted = [*folder.links, *files]
    if folder.marker:
        wanted.append(VIEW_MARKER)
    parents = set(map(os.path.dirname, wanted))
    present = {os.path.join(parent, name) for parent in parents for name in names_in(f"{root}/{parent}")}
    for name in (name for name in wanted if name not in present):
        path = os.path.join(root, name)
        if name in folder.links:
            make_folder(os.path.dirname(path))
            with contextlib.suppress(FileExistsError):
                os.symlink(folder.links[name], path)
        elif (file := files.get(name)) and file.template == LINK_STUB:
            write_atomically(path, stub_content(file).decode("utf-8", "surrogateescape"))
        elif file:
            values = {key: shlex.join(words) for key, words in file.values.items()}
            write_atomically(path, render(file.template, values), executable=file.executable)
        else:
            write_atomically(path, json.dumps(folder.marker) + "\n")
