"""How to get a project built for a Python that cudafix must not write to."""

from __future__ import annotations

import shlex

from cudafix.model.change import Keeper
from cudafix.model.python import Python

_ADDS = {
    "pixi": "pixi add --pypi",
    "uv": "uv add",
    "poetry": "poetry add",
    "pdm": "pdm add",
    "pipenv": "pipenv install",
}


def way_out(python: Python, keeper: Keeper) -> str:
    if add := _ADDS.get(keeper.kind):
        return f"Let its own tool build it, under the script: cudafix apply --project DIR -- {add} DIR"
    if python.kind == "venv":
        return "Make a venv of your own with the same torch, and give it as --python."
    on_top = shlex.join([python.executable, "-m", "venv", "--system-site-packages", ".venv"])
    return f"Make a venv on top of it, which keeps its torch: {on_top}, and add --python .venv/bin/python"
