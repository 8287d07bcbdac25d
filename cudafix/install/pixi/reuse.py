"""Whether a manifest that is already there serves a recipe, so that nothing need be changed or downloaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cudafix.install.pixi.manifest import DEFAULT_GLIBC, NAME, Manifest, environment_of, is_signed, parse, table_in
from cudafix.model.errors import InputError
from cudafix.model.recipe import Recipe, Requirement

_NVCC_FLAGS = "NVCC_PREPEND_FLAGS"


def serving(text: str, recipe: Recipe, channels: Sequence[str]) -> Manifest | None:
    """The manifest as it stands, if its feature has all that the recipe needs and is for the same target."""
    try:
        document = _parsed(text)
        environment = environment_of(document, "")
    except InputError:
        return None
    feature = table_in(document, "feature", NAME)
    dependencies, variables = table_in(feature, "dependencies"), table_in(feature, "activation", "env")
    lacking = [wanted.name for wanted in recipe.requirements if not _meets(dependencies, wanted)]
    own_channels = feature.get("channels")
    if not (environment and is_signed(text) and isinstance(own_channels, list)):
        return None
    is_same_kind = ("python" in dependencies, "CUDA_HOME" in variables) == (bool(recipe.frameworks), bool(recipe.cuda))
    is_same_target = (
        feature.get("platforms") == [recipe.platform]
        and table_in(feature, "system-requirements", "libc").get("version", DEFAULT_GLIBC) == recipe.glibc
        and all(variables.get(name) == value for name, value in recipe.variables.items() if name != _NVCC_FLAGS)
    )
    if not (is_same_kind and is_same_target and set(lacking) <= set(recipe.optional)):
        return None
    if channels and list(channels) != own_channels:
        return None
    if variables.get(_NVCC_FLAGS) != recipe.variables.get(_NVCC_FLAGS):
        lacking.append("this target's architectures for a bare nvcc under pixi run")
    return Manifest(text, environment, tuple(map(str, own_channels)), tuple(lacking))


@cache
def _parsed(text: str) -> dict[str, Any]:
    """Parse once, as every recipe is held against every manifest."""
    return parse(text, "")


def _meets(dependencies: Mapping[str, Any], wanted: Requirement) -> bool:
    spec = {"version": wanted.version, "build": wanted.build} if wanted.build else wanted.version
    is_any = spec == "*"
    return wanted.name in dependencies and (is_any or dependencies[wanted.name] == spec)
