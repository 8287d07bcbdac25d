"""cudafix clean"""

import os
import sys
from typing import Annotated

from typer import Option

from cudafix.cli.flags import Json
from cudafix.cli.output import print_json, show, table, tell
from cudafix.model.errors import EXIT_OK
from cudafix.model.json_records import SCHEMA, to_json
from cudafix.state.clean import find_unused, remove_unused
from cudafix.state.home import home_folder
from cudafix.system.sizes import size_text


def clean(
    dry_run: Annotated[bool, Option("--dry-run", help="Only list.")] = False,
    yes: Annotated[bool, Option("-y", "--yes", help="Do not ask first. Only a terminal is ever asked.")] = False,
    forget: Annotated[
        bool, Option("--forget", help="Also forget the outcomes and targets of apply, and node snapshots.")
    ] = False,
    as_json: Json = False,
) -> int:
    """List and remove the scripts, views, environments and caches that nothing uses."""
    home = home_folder(os.environ)
    unused = find_unused(home, os.environ, forget=forget)
    # With --json, stdout holds only the object.
    write = tell if as_json else show
    write(*table([(size_text(item.bytes), item.path, item.reason) for item in unused], indent=""))
    removes = bool(unused) and not dry_run and (yes or _agrees())
    if removes:
        # The question may have stood for a while, so spare what has come into use since.
        still = {item.path for item in find_unused(home, os.environ, forget=forget)}
        unused = [item for item in unused if item.path in still]
        remove_unused(home, unused)
    total = f"{len(unused)} item{'s' * (len(unused) != 1)}, {size_text(sum(item.bytes for item in unused))}"
    write(f"{'Removed' if removes else 'Would remove'} {total}." if unused else f"Nothing to remove in {home}.")
    if as_json:
        print_json({"schema": SCHEMA, "removed": removes, "unused": to_json(unused)})
    return EXIT_OK


def _agrees() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return True
    tell("Remove these? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
