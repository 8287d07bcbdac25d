"""Judge and load packages that lie unpacked in a folder, as they would fare in the served Python."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudafix.api.plan import Environment, Planned
from cudafix.api.verify import subject_of
from cudafix.model.packages import PackageCheck, PackageVerdict
from cudafix.probe.packages import with_folder
from cudafix.resolve.context import Context
from cudafix.resolve.packages.verdicts import verdict_on

if TYPE_CHECKING:
    from cudafix.verify import VerifyOptions


def judge_folder(folder: str, planned: Planned, env: Environment) -> tuple[PackageVerdict, ...]:
    """Returns a verdict on each package in a folder laid out like site-packages. Nothing is imported.

    A fault that the next script would cure is among `faults`, and not among `lasting_faults`.
    """
    host = planned.host
    assert host.python is not None
    host = replace(host, python=with_folder(host.python, folder, env, host.system.machine))
    context = Context.of(host, planned.request, host.env)
    return tuple(verdict_on(context, package) for package in context.distributions if package.site == folder)


def load_folder(
    folder: str,
    verdicts: Sequence[PackageVerdict],
    planned: Planned,
    script: str | None,
    options: VerifyOptions,
    env: Environment,
) -> tuple[PackageCheck, ...]:
    """Imports each verdict's `modules` in a child that has `folder` first on its path, and loads its GPU code.

    One that needs the driver is left out where this machine has no GPU.
    """
    from cudafix.verify import verify_packages

    lasting = [replace(verdict, faults=verdict.lasting_faults) for verdict in verdicts]
    return verify_packages(subject_of(planned.plan, planned.host, script, options, env), lasting, folder)
