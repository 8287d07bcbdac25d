"""Run the checks, here or on the nodes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from cudafix.api.emit import write_script
from cudafix.api.plan import Environment, Planned, or_ours
from cudafix.model.environment import path_entries
from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.state.home import home_folder
from cudafix.state.running import spared_by_clean

if TYPE_CHECKING:
    from cudafix.model.report import Report
    from cudafix.verify import Subject, VerifyOptions


def verify_plan(
    plan: Plan,
    host: Host,
    options: VerifyOptions | None = None,
    *,
    current: bool = False,
    env: Environment | None = None,
) -> Report:
    """Run the N-body checks under the plan's script, or with `current` in the environment as it stands."""
    from cudafix.verify import VerifyOptions

    env = or_ours(env)
    with spared_by_clean(home_folder(env)):
        script = write_script(plan, env=env) if plan.ready and not current else None
        report = run_checks(plan, host, script, options or VerifyOptions(), env, "this machine")
    return _with_compat(report, plan, env)


def _with_compat(report: Report, plan: Plan, env: Environment) -> Report:
    compat = plan.target.compat
    is_in_force = compat and (report.script or compat.folder in path_entries(env, "LD_LIBRARY_PATH"))
    return replace(report, compat=compat) if is_in_force else report


def run_checks(
    plan: Plan, host: Host, script: str | None, options: VerifyOptions, env: Environment, place: str
) -> Report:
    """Run the checks from this process. The report calls the host `place`."""
    from cudafix.verify import verify

    return verify(subject_of(plan, host, script, options, env), place)


def subject_of(plan: Plan, host: Host, script: str | None, options: VerifyOptions, env: Environment) -> Subject:
    """The environment to check, with `explain` to name the causes in a failed child's output."""
    from cudafix.explain import causes_of, scan_text
    from cudafix.explain.machine import Machine
    from cudafix.verify import Subject

    machine = Machine(host, plan.findings, plan)
    machine = machine.under_script() if script else machine
    return Subject(plan, host, script, env, home_folder(env), lambda log: causes_of(scan_text(log), machine), options)


def prove(planned: Planned, options: VerifyOptions, env: Environment, *, current: bool = False) -> Report:
    """Run the checks where the plan is meant to run."""
    if planned.request.slurm and planned.plan.ready:
        from cudafix.api.cluster.checks import prove_on_nodes

        with spared_by_clean(planned.request.home):
            script = None if current else write_script(planned.plan, env=env)
            return _with_compat(prove_on_nodes(planned.plan, planned.request, script, options, env), planned.plan, env)
    report = verify_plan(planned.plan, planned.host, options, current=current, env=env)
    return replace(report, waiting=planned.request.slurm.waiting) if planned.request.slurm else report
