"""A Python as a site provides it: from modules, or as a wrapper that starts a container."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from cudafix.model.environment import Assign, Edit, Prepend
from cudafix.model.finding import Finding
from cudafix.model.fix import Fix
from cudafix.model.python import ModuleNeeds, Python
from cudafix.model.versions import short, version
from cudafix.resolve.context import Context
from cudafix.resolve.rules.toolchain import driver_shortfall
from cudafix.resolve.rules.torch import uncovered_sms

RUN_INSIDE = Fix.by_user("Run cudafix inside that container, or name another Python with --python.")


def needs_to_carry(context: Context) -> ModuleNeeds:
    """What the script must give the Python in place of its modules. One for nvcc alone serves no Python."""
    needs = context.python.from_modules if context.python else None
    return needs if needs and context.request.consumers != ("nvcc",) else ModuleNeeds()


def python_edits(needs: ModuleNeeds) -> Iterator[Edit]:
    why = "what this Python takes from its modules, so that a job need not load them"
    for name, entries in needs.paths.items():
        yield from (Prepend(name, entry, why) for entry in reversed(entries))
    if needs.home:
        yield Assign("PYTHONHOME", needs.home, why)


def site_torch_first(context: Context, other: Fix) -> Fix:
    """The fix, after the site's newest PyTorch module that runs on the target, if there is one."""
    newest_first = sorted(context.host.torch_modules, key=lambda module: version(module.torch.version), reverse=True)
    for module in newest_first:
        torch = module.torch
        if torch.cuda and not (driver_shortfall(context, torch.cuda) or uncovered_sms(context, torch, torch.cuda)):
            load = Fix.by_user(shlex.join(["module", "load", *module.chain]))
            return load.noting(f"torch {torch.version} for Python {short(module.python)}").or_else("    or: ", other)
    return other


def python_findings(python: Python | None) -> Iterator[Finding]:
    if python is None:
        return
    if python.in_container is not None:
        unjudged = f"its {', '.join(python.in_container)}" if python.in_container else "its packages"
        message = f"{python.executable} starts a container whose files cudafix cannot see, so {unjudged} went unjudged."
        yield Finding.of("python-in-container", "warning", message, RUN_INSIDE)
    for lock in python.stale_locks:
        message = f"{lock} was left by a build that has ended, and this torch would wait on it for ever."
        yield Finding.of("stale-build-lock", "warning", message, Fix.command("user", "rm", lock))
