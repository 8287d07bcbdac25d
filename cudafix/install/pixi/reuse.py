"""Whether a manifest that is already there serves a recipe, so that nothing need be changed or downloaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cudafix.install.pixi.document import NAME, pixi_tables, table_in
from cudafix.install.pixi.manifest import DEFAULT_GLIBC, Manifest, channels_in_use, environment_of, is_signed
from cudafix.model.errors import InputError
from cudafix.model.recipe import Recipe, Requirement

_NVCC_FLAGS = "NVCC_PREPEND_FLAGS"
# Every recipe is held against every manifest.
_tables = cache(pixi_tables)


def serving(text: str, path: str, recipe: Recipe, channels: Sequence[str]) -> Manifest | None:
    """The manifest as it stands, if its feature has all that the recipe needs and is for the same target."""
    try:
        document = _tables(text, path)
        environment = environment_of(document, path)
    except InputError:
        return None
    feature = table_in(document, "feature", NAME)
    scope = table_in(feature, "target", recipe.platform) if recipe.joins else feature
    dependencies, variables = table_in(scope, "dependencies"), table_in(scope, "activation", "env")
    lacking = [wanted.name for wanted in recipe.requirements if not _meets(dependencies, wanted)]
    if not (environment and is_signed(text) and set(lacking) <= set(recipe.optional)):
        return None
    own_channels = channels_in_use(document)
    is_same_kind = ("python" in dependencies, "CUDA_HOME" in variables) == (bool(recipe.frameworks), bool(recipe.cuda))
    glibc = table_in(feature, "system-requirements", "libc").get("version", DEFAULT_GLIBC)
    is_same_system = recipe.joins or (feature.get("platforms"), glibc) == ([recipe.platform], recipe.glibc)
    is_same_set = all(variables.get(name) == value for name, value in recipe.variables.items() if name != _NVCC_FLAGS)
    if not (is_same_kind and is_same_system and is_same_set and tuple(channels) in ((), own_channels)):
        return None
    if variables.get(_NVCC_FLAGS) != recipe.variables.get(_NVCC_FLAGS):
        lacking.append("this target's architectures for a bare nvcc under pixi run")
    return Manifest(text, environment, own_channels, tuple(lacking))


def _meets(dependencies: Mapping[str, Any], wanted: Requirement) -> bool:
    spec = {"version": wanted.version, "build": wanted.build} if wanted.build else wanted.version
    is_any = spec == "*"
    return wanted.name in dependencies and (is_any or dependencies[wanted.name] == spec)
