"""The things that must work. Each is one file of rules and settings."""

from __future__ import annotations

from cudafix.model.finding import Finding
from cudafix.model.fix import Action, Fix
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers.cupy import Cupy
from cudafix.resolve.consumers.jax import Jax
from cudafix.resolve.consumers.library import LibraryConsumer
from cudafix.resolve.consumers.numba import Numba
from cudafix.resolve.consumers.nvcc import NvccConsumer
from cudafix.resolve.consumers.packages import Packages
from cudafix.resolve.consumers.project import project_consumers
from cudafix.resolve.consumers.torch import TorchConsumer
from cudafix.resolve.consumers.torch_ext import TorchExtensions
from cudafix.resolve.consumers.triton import Triton
from cudafix.resolve.context import Context
from cudafix.resolve.packages.scope import cannot_import
from cudafix.resolve.rules.libraries import needs_of

# In the order that settles a conflict.
CONSUMERS: tuple[Consumer, ...] = (
    TorchConsumer(),
    TorchExtensions(),
    Triton(),
    Numba(),
    Cupy(),
    Jax(),
    NvccConsumer(),
    Packages(),
)


def in_scope(context: Context) -> list[Consumer]:
    """The consumers to serve, in order of precedence. A project comes first, and brings in its kind of build."""
    # The libraries come last, so that a missing one blocks nothing else.
    usual = [*_asked_or_installed(context), *map(LibraryConsumer, needs_of(context))]
    if context.request.project is None:
        return usual
    project, kind = project_consumers(context, context.request.project)
    return [project, *usual] if any(consumer.name == kind.name for consumer in usual) else [project, kind, *usual]


def _asked_or_installed(context: Context) -> list[Consumer]:
    if named := context.request.consumers:
        return [one.adapted(context) for one in CONSUMERS if one.name in named]
    return [one.adapted(context) for one in CONSUMERS if _is_there(context, one)]


def _is_there(context: Context, consumer: Consumer) -> bool:
    """Whether it is installed for the GPU. A framework too damaged to be recognised stays in, to be blocked."""
    if consumer.is_installed(context):
        return not consumer.cpu_only(context)
    return any(cannot_import(context, consumer.name))


def cpu_only_notes(context: Context) -> list[Finding]:
    installed = [] if context.request.consumers else [one for one in CONSUMERS if one.is_installed(context)]
    return [
        Finding.of(
            "cpu-only-framework",
            "note",
            f"{one.name} is left out: {why}.",
            Fix(
                f"For the way to the GPU: --for {one.name}",
                Action("flag", ("cudafix", "plan", "--for", one.name), ("--for",)),
            ),
        )
        for one in installed
        if (why := one.cpu_only(context))
    ]
