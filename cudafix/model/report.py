"""What verify reports."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any, Literal

from cudafix.model.cluster import Waiting
from cudafix.model.driver import ForwardCompat
from cudafix.model.errors import EXIT_BLOCKED, EXIT_FAILED, EXIT_OK
from cudafix.model.fix import Action
from cudafix.model.json_records import SCHEMA, to_json
from cudafix.model.packages import PackageCheck
from cudafix.model.record import record

_WORSE = ("ran", "built", "failed", "blocked")
_WORSE_PACKAGE = ("loaded", "imported", "failed")


@record
class Check:
    name: str
    status: Literal["ran", "built", "failed", "blocked"]
    seconds: float = 0.0
    error: str | None = None
    """The line that matters, if it failed or is blocked."""
    cause: str | None = None
    fix: str | None = None
    loaded: dict[str, str] = field(default_factory=dict)
    """The CUDA and C++ libraries that the process really mapped."""
    tools: dict[str, str] = field(default_factory=dict)
    """The nvcc and compilers that the build really called."""
    relative_error: float | None = None
    """The worst body's, against the float64 reference."""
    log: str | None = None
    action: Action | None = None


@record
class NodeReport:
    """The checks on one kind of node."""

    name: str
    checks: tuple[Check, ...] = ()
    not_run: str | None = None
    not_checked: str | None = None
    """Why no check got as far as this node."""
    skipped: dict[str, str] = field(default_factory=dict)
    packages: tuple[PackageCheck, ...] = ()


@record
class Report:
    checks: tuple[Check, ...]
    script: str | None = None
    """None if the environment was checked as it stands."""
    not_run: str | None = None
    """Why the checks only built."""
    nodes: tuple[NodeReport, ...] = ()
    """Under Slurm. Each of `checks` is then the worst that any node gave."""
    untested: str | None = None
    """The target's driver or GPUs that the checks could not meet on this machine."""
    gpus_met: tuple[int, ...] = ()
    """The architectures of this machine's GPUs, as 90 for sm_90."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The checks that were left out for want of their tool, and why."""
    compat: ForwardCompat | None = None
    """The forward-compatibility libcuda of the script or, with no script, of the environment."""
    packages: tuple[PackageCheck, ...] = ()
    """Under Slurm, the worst that any node gave."""
    waiting: tuple[Waiting, ...] = ()
    """The jobs that `apply --submit` has left in the queue."""

    @classmethod
    def of_nodes(cls, nodes: tuple[NodeReport, ...], script: str | None) -> Report:
        everywhere = [check for node in nodes for check in node.checks]
        worst = [
            max((one for one in everywhere if one.name == name), key=lambda one: _WORSE.index(one.status))
            for name in dict.fromkeys(check.name for check in everywhere)
        ]
        if any(node.not_checked for node in nodes):
            # A kernel that ran on some of the nodes has not run on the target.
            worst = [replace(check, status="built") if check.status == "ran" else check for check in worst]
        reasons = (f"on {node.name}, {why}" for node in nodes if (why := node.not_checked or node.not_run))
        skipped = {name: f"on {node.name}, {why}" for node in nodes for name, why in node.skipped.items()}
        imported = [check for node in nodes for check in node.packages]
        packages = {check.name: check for check in sorted(imported, key=lambda c: _WORSE_PACKAGE.index(c.status))}
        return cls(
            tuple(worst), script, "; ".join(reasons) or None, nodes, skipped=skipped, packages=tuple(packages.values())
        )

    @property
    def checks_ran(self) -> bool:
        """Whether our own kernel gave the right numbers in every check, on all that the target has."""
        return {check.status for check in self.checks} == {"ran"} and not self.untested and not self.waiting

    @property
    def broken_packages(self) -> list[str]:
        return [check.name for check in self.packages if check.status == "failed"]

    @property
    def verified(self) -> bool:
        return self.checks_ran and not any(
            check.status == "failed" or check.has_unloaded_code for check in self.packages
        )

    @property
    def exit_status(self) -> int:
        if self.waiting:
            return EXIT_FAILED
        return self.checks_status or (EXIT_FAILED if self.broken_packages else EXIT_OK)

    @property
    def checks_status(self) -> int:
        """The exit status but for the packages, none of which keeps the script from serving the rest."""
        statuses = {check.status for check in self.checks}
        failed = "failed" in statuses or any(node.not_checked for node in self.nodes)
        return EXIT_BLOCKED if "blocked" in statuses else EXIT_FAILED if failed else EXIT_OK

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "verified": self.verified, **to_json(self)}
