"""The installed packages, all together."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model.finding import Block
from cudafix.model.packages import PACKAGES
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.packages.fixes import fix_for
from cudafix.resolve.packages.scope import curing_links
from cudafix.resolve.packages.verdicts import package_verdicts
from cudafix.resolve.rules.served_python import not_installed


class Packages(Consumer):
    """The packages as one consumer. Unless asked for, it joins a plan only to be cured, and is never blocked."""

    name = PACKAGES

    def is_installed(self, context: Context) -> bool:
        return bool(curing_links(context))

    def obstacles(self, context: Context) -> Iterator[Block]:
        if self.name not in context.request.consumers:
            return
        if context.python is None:
            yield not_installed(context, "a package")
        if broken := [verdict for verdict in package_verdicts(context) if verdict.lasting_faults]:
            names = ", ".join(verdict.name for verdict in broken)
            headline = f"{names} {'is' if len(broken) == 1 else 'are'} broken"
            proof = tuple(verdict.message or "" for verdict in broken)
            yield Block.of(broken[0].lasting_faults[0].cause, headline, fix_for(context, broken[0]), proof)
