"""`cudafix clean` as a function."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any

from cudafix.api.plan import Environment, or_ours
from cudafix.model.json_records import SCHEMA, to_json
from cudafix.model.record import record
from cudafix.state.clean import Unused, find_unused, remove_unused, shows_a_run
from cudafix.state.home import home_folder
from cudafix.state.running import cleaning


@record
class Cleaned:
    home: str
    unused: tuple[Unused, ...] = ()
    """What was removed, or would be."""
    removed: bool = False
    superseded: tuple[Unused, ...] = ()
    """What was kept, and `everything` would remove."""
    busy: bool = False
    """Another run was in progress, so all that it could use was spared."""

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **to_json(self)}


def clean_home(
    *,
    everything: bool = False,
    forget: bool = False,
    dry_run: bool = False,
    confirm: Callable[[Cleaned], bool] | None = None,
    env: Environment | None = None,
) -> Cleaned:
    """Remove what nothing can depend on; with `everything`, also what a later plan has replaced.

    `confirm` is shown what would go, and may decline.
    """
    env = or_ours(env)
    home = home_folder(env)
    if not os.path.isdir(home):
        return Cleaned(home)
    wanted = {"always": True, "all": everything, "forget": forget}

    def sweep(*, removes: bool, agreed: Collection[str] | None = None) -> Cleaned:
        with cleaning(home) as is_idle:
            if not is_idle:
                return Cleaned(home, busy=True)
            found = find_unused(home, env)
            going = tuple(item for item in found if wanted[found[item]] and (agreed is None or item.path in agreed))
            if removes:
                remove_unused(home, going)
        superseded = tuple(item for item in found if found[item] == "all" and not everything)
        return Cleaned(home, going, removes and bool(going), superseded, shows_a_run(home))

    if confirm is None or dry_run:
        return sweep(removes=not dry_run)
    listed = sweep(removes=False)
    if not (listed.unused and confirm(listed)):
        return listed
    # No lock is held while the question stands, so what has come into use since is spared.
    return sweep(removes=True, agreed={item.path for item in listed.unused})
