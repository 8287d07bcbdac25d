"""Word a blocked build's fix as the same install with `--pixi`, since a fetched source is gone after the run."""

from __future__ import annotations

import shlex
from dataclasses import replace

from cudafix.model.finding import Block
from cudafix.model.fix import Action, Flags
from cudafix.model.installation import Failure, Wanted


def with_pixi_again(failure: Failure, wanted: Wanted, flags: Flags) -> Failure:
    if not failure.blocks:
        return failure
    blocks = tuple(_reworded(block, wanted).carrying(flags) for block in failure.blocks)
    return replace(failure, fix=blocks[0].fix, action=blocks[0].action, blocks=blocks)


def _reworded(block: Block, wanted: Wanted) -> Block:
    remedy, own = block.remedy, block.remedy.action.own_words
    if own[:3] != ("cudafix", "apply", "--pixi") or "--with" in own:
        return block
    what = ("-e" if wanted.editable else "--no-binary", wanted.origin)
    action = Action("pixi", ("cudafix", "install", *own[2:], *what), (*remedy.action.drops, "--project"))
    text = remedy.text.replace(shlex.join(own), shlex.join(action.argv), 1)
    return block.with_fix(replace(remedy, text=text, action=action))
