"""How the script edits LD_LIBRARY_PATH and LD_PRELOAD.

Whatever a program loaded before, it loads after, or a copy that serves it. So the right file goes in
front of a wrong one, and a folder leaves the path only if it holds nothing but a wrong driver.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from cudafix.model.environment import Assign, DropFlag, Edit, Insert, Prepend, Remove, path_entries
from cudafix.model.libraries import DRIVER_LIBRARY, Listing, first_library, preload_entries, stem
from cudafix.resolve.context import Context, libcuda_everywhere
from cudafix.resolve.records import Selection
from cudafix.resolve.rules import libstdcxx
from cudafix.resolve.rules.library_path import LIBCUDA, LIBCUDA_NAMES, Harm, harms, library_name, stub_in_service
from cudafix.resolve.rules.preload import wrong_preloads
from cudafix.resolve.rules.python_parts import wheel_folders
from cudafix.resolve.script.draft import Draft
from cudafix.resolve.script.folders import generated_folder
from cudafix.resolve.script.newest import keep_newer_copies
from cudafix.resolve.script.runtime import driver_links, runtime_links

_PATH = "LD_LIBRARY_PATH"
_SEPARATORS = ":;"


def begin_library_path(context: Context, selection: Selection, draft: Draft) -> None:
    """Cure what loads wrongly now, and start the runtime folder that the consumers add to."""
    wheels_matter = any(consumer.uses_wheels for consumer in selection.consumers)
    found = harms(context, wheels_matter=wheels_matter)
    draft.runtime |= runtime_links(context, selection, found)
    for harm in found:
        if harm.is_driver:
            _cure_driver(context, harm, found, draft)
        else:
            draft.runtime = _wheels_copies(context, harm) | draft.runtime
    if stub_in_service(context) and (usual := context.host.loader.from_system(libstdcxx.NAME)):
        # An image is built with no driver and run with one, which then appears among the system's libraries.
        draft.runtime |= dict.fromkeys(LIBCUDA_NAMES, f"{usual.folder}/{LIBCUDA}")
    _cure_preloads(context, selection, draft, wheels_matter=wheels_matter)


def finish_library_path(context: Context, selection: Selection, draft: Draft) -> None:
    """Put the runtime links on the path: in front, or behind the user's entries where those serve already."""
    keep_newer_copies(context, selection, draft)
    behind = {name: path for name, path in draft.runtime.items() if _goes_behind(context, name, path)}
    if front := {name: path for name, path in draft.runtime.items() if name not in behind}:
        folder = draft.add(generated_folder(context, "runtime", front, forbidden=_SEPARATORS))
        why = "only the libraries that programs would not otherwise find; they outrank a program's RUNPATH"
        draft.settings.append(Prepend(_PATH, folder, why))
    if behind:
        folder = draft.add(generated_folder(context, "runtime", behind, forbidden=_SEPARATORS))
        draft.settings.append(Insert(_PATH, folder, "the libraries that a job would lack without your own entries"))
    if not any(setting.name == _PATH for setting in draft.settings):
        draft.leave("the loader already finds the right libraries", _PATH)


def _goes_behind(context: Context, name: str, path: str) -> bool:
    """Whether the link need outrank no entry. In front, a link would move its library's $ORIGIN."""
    if DRIVER_LIBRARY.match(name):
        return False
    if found := first_library(context.host.loader.on_path(context.env), name):
        return found.path == path
    # What a relative entry holds depends on where a program is started, so it cannot be known.
    return any(entry and not os.path.isabs(entry) for entry in path_entries(context.env, _PATH))


def _cure_driver(context: Context, harm: Harm, found: Sequence[Harm], draft: Draft) -> None:
    """Put the real driver in front of a folder's wrong one, or else take the folder off the path."""
    folder, real = harm.folder, libcuda_everywhere(context)
    if context.target.edits_here and not harm.is_whole_folder:
        # Forward compatibility puts its own libcuda in front.
        return
    is_needed_here = LIBCUDA in harm.names and not _has_another_driver(context, found)
    if real and (is_needed_here or not harm.is_whole_folder):
        links = driver_links(context, real)
        by_stem = {stem(name): path for name, path in sorted(links.items(), reverse=True)}
        draft.runtime |= {name: by_stem[stem(name)] for name in harm.names if stem(name) in by_stem} | links
        return
    others = {name: f"{folder.path}/{name}" for name in folder.names if name not in harm.names}
    substitute = draft.add(generated_folder(context, "filtered", others, forbidden=_SEPARATORS)) if others else None
    draft.settings.append(Remove(_PATH, folder.path, f"a folder {harm.what}", substitute))
    fix = "Leave the script out where you need that, or plan with --slurm, which finds the nodes' own libcuda."
    if is_needed_here:
        _warn_of_no_driver(f"{folder.path}/{LIBCUDA}", draft, fix)
    if others:
        names = ", ".join(Listing(folder.path, tuple(others)).sonames or others)
        draft.warn(
            f"{folder.path} leaves LD_LIBRARY_PATH for its libcuda, and links stand in for {names}. "
            "They will not find what lies beside them through $ORIGIN, and libraries installed there later are unseen.",
            fix,
        )


def _has_another_driver(context: Context, found: Sequence[Harm]) -> bool:
    loader, wrong = context.host.loader, {harm.folder.path for harm in found if harm.is_driver}
    kept = [folder for folder in loader.on_path(context.env) if folder.path not in wrong]
    return bool(context.libcuda or first_library(kept, LIBCUDA) or loader.from_system(LIBCUDA))


def _warn_of_no_driver(path: str, draft: Draft, fix: str) -> None:
    draft.warn(
        f"The script drops {path}, which would hide the target's driver. "
        f"This machine has no other, so here programs that need {LIBCUDA} will no longer link or start.",
        fix,
    )


def _wheels_copies(context: Context, harm: Harm) -> dict[str, str]:
    """The wheels' files of each library that the folder has too old. Being newer, they serve its programs too."""
    wanted = set(map(library_name, harm.names))
    links = {
        name: f"{folder.path}/{name}"
        for folder in reversed(wheel_folders(context))
        for name in folder.sonames
        if library_name(name) in wanted
    }
    # A program that opened the old main file by its bare name would get the new parts beneath it.
    bare = {f"{stem(name)}.so": path for name, path in links.items() if name in harm.names}
    return links | {name: path for name, path in bare.items() if name in harm.names}


def _cure_preloads(context: Context, selection: Selection, draft: Draft, *, wheels_matter: bool) -> None:
    entries = preload_entries(context.env)
    for wrong in wrong_preloads(context, selection.compiler, wheels_matter=wheels_matter):
        old, new = wrong.preload.entry, wrong.better.path if wrong.better else None
        entries = list(filter(None, (new if entry == old else entry for entry in entries)))
        draft.settings.append(_preload_edit(context.env["LD_PRELOAD"], old, new, entries))
        if wrong.preload.soname == LIBCUDA and not _has_another_driver(context, harms(context, wheels_matter=False)):
            _warn_of_no_driver(old, draft, "Leave the script out where you need that.")


def _preload_edit(value: str, old: str, new: str | None, entries: Sequence[str]) -> Edit:
    """The narrowest edit that the value's separators allow, so that what a job adds to it is kept."""
    why = f"{old} would load in place of the right library"
    if " " not in value:
        return Remove("LD_PRELOAD", old, why, new)
    if ":" not in value:
        return DropFlag("LD_PRELOAD", old, why, new)
    return Assign("LD_PRELOAD", ":".join(entries) or None, why)
