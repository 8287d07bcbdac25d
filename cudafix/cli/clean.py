"""cudafix clean"""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Option

from cudafix.api.clean import Cleaned, clean_home
from cudafix.cli.flags import Json
from cudafix.cli.output import agrees, print_json, show, table, tell
from cudafix.model.errors import EXIT_OK
from cudafix.state.clean import ABANDONED_AFTER, Unused
from cudafix.system.sizes import size_text

_ALL = "Also remove the scripts, views and environments that a later plan has replaced."


def clean(
    everything: Annotated[bool, Option("--all", help=_ALL)] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List it, and remove nothing.")] = False,
    yes: Annotated[bool, Option("-y", "--yes", help="Do not ask first. Only a terminal is ever asked.")] = False,
    forget: Annotated[
        bool, Option("--forget", help="Also forget the outcomes and targets of apply, and node snapshots.")
    ] = False,
    as_json: Json = False,
) -> int:
    """List and remove the caches, logs and leftovers that nothing can depend on."""
    # With --json, stdout holds only the object.
    write = tell if as_json else show
    asks = not (yes or dry_run) and bool(sys.stdin and sys.stdin.isatty())

    def confirm(listed: Cleaned) -> bool:
        write(*_listing(listed))
        return bool(agrees("Remove these?"))

    cleaned = clean_home(everything=everything, forget=forget, dry_run=dry_run, confirm=confirm if asks else None)
    if not asks:
        write(*_listing(cleaned))
    write(*_summary(cleaned))
    if as_json:
        print_json(cleaned.to_json())
    return EXIT_OK


def _listing(cleaned: Cleaned) -> list[str]:
    return table([(size_text(item.bytes), item.path, item.reason) for item in cleaned.unused], indent="")


def _total(items: Sequence[Unused]) -> str:
    return f"{len(items)} {'item' if len(items) == 1 else 'items'}, {size_text(sum(item.bytes for item in items))}"


def _summary(cleaned: Cleaned) -> Iterator[str]:
    if cleaned.unused:
        yield f"{'Removed' if cleaned.removed else 'Would remove'} {_total(cleaned.unused)}."
    else:
        yield f"Nothing to remove in {cleaned.home}."
    if cleaned.busy:
        hours = ABANDONED_AFTER // 3600
        yield f"Another cudafix is at work, or was killed in the last {hours} hours, so all that it could use is kept."
    elif cleaned.superseded:
        yield f"cudafix clean --all would free {_total(cleaned.superseded)}, which old jobs and programs may need."
