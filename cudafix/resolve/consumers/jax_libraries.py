"""The libraries that JAX's plugin loads at start-up. With one absent or too old, JAX falls back to the CPU."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.data.libraries import LIBRARIES, library_of_file
from cudafix.model.libraries import Library, Listing, first_library
from cudafix.model.versions import major, release, short
from cudafix.resolve.context import Context

_LOADED = ("cudart", "cublas", "cufft", "cusparse", "cupti", "cudnn")
# The plugin's own check, in jax_plugins/xla_cuda12/__init__.py.
_LOWEST = {"cudart": "12.1", "cublas": "12.1", "cusparse": "12.1"}


def _lowest(context: Context, name: str) -> str:
    """The oldest release of a library that JAX takes. For cuDNN, that is the one that XLA was built with."""
    built_with = context.own_parts.jax_cudnn if name == "cudnn" else None
    return built_with or _LOWEST.get(name, "0")


def _sonames(context: Context, name: str, cuda: int) -> list[str]:
    row, lowest = LIBRARIES[name], major(_lowest(context, name))
    return [f"{row.stems[0]}.so.{number}" for number in row.sonames.get(str(cuda), ()) if major(number) >= lowest]


def _is_too_old(context: Context, name: str, library: Library) -> bool:
    return library.version is not None and release(library.version) < release(_lowest(context, name))


def _own(context: Context, name: str, cuda: int) -> Library | None:
    """The copy in JAX's own environment, which its RPATH puts ahead of LD_LIBRARY_PATH."""
    folders = [tree.lib for tree in context.wheels if cuda in (tree.cuda_majors or (cuda,))]
    folders += filter(None, [context.own_parts.conda_libraries])
    return next(filter(None, (first_library(folders, soname) for soname in _sonames(context, name, cuda))), None)


def _loaded(context: Context, name: str, cuda: int) -> Library | None:
    found = (context.host.loader.find(soname, context.env) for soname in _sonames(context, name, cuda))
    return _own(context, name, cuda) or next(filter(None, found), None)


def _spare(context: Context, name: str, cuda: int) -> Listing | None:
    """A folder that the loader does not search, with a copy that would serve."""
    toolkits = [toolkit for toolkit in context.host.toolkits if major(toolkit.version) == cuda and not toolkit.view_of]
    toolkits.sort(key=lambda toolkit: release(toolkit.version), reverse=True)
    apart = (copy for copy in context.host.libraries if copy.name == name and major(copy.cuda or str(cuda)) == cuda)
    for folder in [*(folder for toolkit in toolkits for folder in toolkit.libraries), *(copy.lib for copy in apart)]:
        copies = filter(None, map(folder.library, _sonames(context, name, cuda)))
        if any(not _is_too_old(context, name, copy) for copy in copies):
            return folder
    return None


def faults(context: Context, cuda: int) -> dict[str, str]:
    """By library, what is wrong with the copy that JAX would load now."""
    found = {}
    for name in (name for name in _LOADED if _sonames(context, name, cuda)):
        label, library = LIBRARIES[name].label, _loaded(context, name, cuda)
        if library is None:
            found[name] = f"{label}: no {_sonames(context, name, cuda)[0]} is in the wheels or on the loader's path"
        elif _is_too_old(context, name, library):
            lowest = short(_lowest(context, name))
            found[name] = f"{label}: {library.path} is {library.version}, and this JAX needs {lowest} or newer"
    return found


def incurable(context: Context, cuda: int) -> dict[str, str]:
    """The faults that no link to an installed copy can put right."""
    found = faults(context, cuda)
    return {name: found[name] for name in found if _own(context, name, cuda) or not _spare(context, name, cuda)}


def links(context: Context, cuda: int) -> Iterator[tuple[str, str]]:
    """The links for the runtime folder: each library at fault, with its other parts and those that it needs."""
    for name in faults(context, cuda):
        if folder := _spare(context, name, cuda):
            for soname in folder.sonames:
                owner = library_of_file(soname)
                if owner and owner.name in (name, *LIBRARIES[name].needs):
                    yield soname, f"{folder.path}/{soname}"
