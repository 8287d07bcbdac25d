"""The adjustments that a build or a command took, and why it failed if it did."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.cli.fix_text import block_lines
from cudafix.cli.wrapping import whole
from cudafix.model.fix import pasteable
from cudafix.model.installation import Tried

_LONGEST_LINE = 400


def tried_lines(tried: Tried) -> Iterator[str]:
    for adjustment in tried.adjustments:
        yield f"with {adjustment.what}"
        yield f"  by hand: {whole(adjustment.by_hand)}"
    failure = tried.failure
    if failure is None:
        return
    if failure.blocks:
        yield from block_lines(failure.blocks)
    else:
        yield failure.error[:_LONGEST_LINE]
        if failure.cause and failure.cause.startswith("not-env-"):
            yield "The fault is in the project's own code, so no other set was tried."
        if failure.cause:
            yield f"cause: {failure.cause}" + (
                f"; fix: {pasteable(failure.fix, failure.action)}" if failure.fix else ""
            )
    if failure.log:
        yield f"full log: {failure.log}"
