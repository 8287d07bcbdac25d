"""The conda packages of the CUDA libraries that go with a toolkit that is to be installed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.data.libraries import LIBRARIES
from cudafix.model.libraries import Need
from cudafix.model.recipe import Requirement
from cudafix.model.toolchain import Toolkit
from cudafix.model.versions import major
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.rules.lending import missing_headers
from cudafix.resolve.rules.libraries import best_copy, conda_versions, dependencies, needs_of

_SMALL_TOOLS = ("cuda-cuobjdump",)


def library_packages(
    context: Context, toolkit: Toolkit, consumers: Sequence[Consumer]
) -> tuple[list[Requirement], list[str]]:
    """The packages of the needed libraries that nothing here can lend, and the small ones that always come along."""
    cuda, bare = major(toolkit.version), replace(toolkit, includes=(), libraries=())
    lenders = _without_own_installs(context)
    included = (name for consumer in consumers for name in (*consumer.libraries, *consumer.usual_libraries))
    needs = {name: Need(name) for name in included if missing_headers(lenders, bare, [name])}
    for need in needs_of(context):
        unlent = (each for each in (need, *dependencies(toolkit, need)) if best_copy(lenders, bare, each) is None)
        needs |= {each.name: each for each in unlent if each is need or each.name not in needs}
    required = [
        Requirement(package, versions)
        for need in needs.values()
        if (versions := conda_versions(context, need, cuda))
        for package in LIBRARIES[need.name].conda_for(cuda)
    ]
    small = (row for row in LIBRARIES.values() if row.role == "small" and row.name not in needs)
    return required, [*(package for row in small for package in row.conda_for(cuda)), *_SMALL_TOOLS]


def _without_own_installs(context: Context) -> Context:
    """The context with no library that cudafix installed, or a second run would ask for less than the first."""
    ours = context.request.installed_prefixes
    others = tuple(copy for copy in context.host.libraries if copy.prefix not in ours)
    return replace(context, host=replace(context.host, libraries=others))
