"""Prove what is in the staging folder, and swap it into the served Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from cudafix.api.emit import write_script
from cudafix.api.install.building import Built
from cudafix.api.install.gathering import Gatherer
from cudafix.api.install.proof import failure_of, unfitness
from cudafix.api.install.session import Session
from cudafix.api.packages import load_folder
from cudafix.api.plan import Environment, Planned, plan_in_full
from cudafix.install.wheels.contents import condas_among, swap_for
from cudafix.install.wheels.transaction import Turn
from cudafix.model.change import Step
from cudafix.model.errors import CudafixError
from cudafix.model.installation import Failure, Installation, InstalledPackage
from cudafix.model.packages import PackageCheck, PackageVerdict
from cudafix.model.request import Preference, Request
from cudafix.state.wheels import keep_wheel
from cudafix.verify import VerifyOptions

Results = Mapping[str, PackageCheck | Failure]
Confirm = Callable[[Sequence[Step]], bool]
"""Is given the packages that would be replaced although they were not asked for."""


class _Unproven(Exception):
    """Raised inside a swap to take it back."""


def finish(gatherer: Gatherer, turn: Turn, shell: str, confirm: Confirm | None) -> Installation:
    """Install the staging folder if every package on it passes; else change nothing."""
    session, executable = gatherer.session, gatherer.session.python.executable
    packages = _gathered(gatherer)
    if any(package.status == "failed" for package in packages):
        return Installation(executable, packages)
    editable = {made.wheel.name: made for made in gatherer.built if made.wheel and made.wanted.editable}
    packages = _proven(
        packages, _load_staged(gatherer, [package.name for package in packages if package.name not in editable])
    )
    if any(package.status == "failed" for package in packages):
        return Installation(executable, packages)
    _save_wheels(session, packages)
    steps = _agreed_steps(session, {package.name for package in packages}, confirm)
    swap = swap_for(session.python.prefix, session.installer.sites, session.staging.root)
    try:
        with turn.swapped(swap, steps) if steps else nullcontext():
            planned = _plan_for(gatherer, session.env)
            _refuse_to_break(gatherer.planned, planned, steps)
            script = write_script(planned.plan, shell, env=session.env) if planned.plan.ready else None
            there_already = [package.name for package in packages if package.name not in {step.name for step in steps}]
            packages = _proven(packages, _load_installed(session, planned, editable, there_already))
            if any(package.status == "failed" for package in packages):
                raise _Unproven
    except _Unproven:
        return Installation(executable, packages)
    return Installation(executable, packages, steps, script)


def _refuse_to_break(before: Planned, after: Planned, steps: Sequence[Step]) -> None:
    """Raise if the files show that a package which was sound, and is not part of the change, no longer is."""
    excused = {step.name for step in steps} | {one.name for one in before.plan.packages if one.lasting_faults}
    sound = {verdict.name for verdict in before.plan.packages} - excused
    for verdict in after.plan.packages:
        if verdict.name in sound and verdict.lasting_faults:
            hint = f"To go ahead, uninstall {verdict.name} or name it in the setting packages.ignore."
            raise CudafixError(f"nothing was installed, as afterwards {verdict.message}".rstrip("."), hint)


def _gathered(gatherer: Gatherer) -> tuple[InstalledPackage, ...]:
    """Each package that was asked for or built, before any proof."""
    present = gatherer.session.present
    ready_made = (
        InstalledPackage(name, present[name].version, "built") for name in gatherer.ready_made if name in present
    )
    return (*ready_made, *map(_of_build, gatherer.built))


def _of_build(made: Built) -> InstalledPackage:
    if made.wheel is None:
        return InstalledPackage(made.wanted.label, None, "failed", tried=made.tried)
    path = None if made.wanted.editable else made.wheel.path
    return InstalledPackage(made.wheel.name, made.wheel.version, "built", path, made.cached, made.tried)


def _plan_for(gatherer: Gatherer, env: Environment) -> Planned:
    """The plan to run the packages under: with the set that built them, and the libraries that they link."""
    plans = [made.planned for made in gatherer.built if made.planned.request.project]

    def as_built(request: Request) -> Request:
        for planned in plans:
            toolkit, compiler = planned.plan.toolkit, planned.plan.compiler
            linked = (need for need in planned.request.libraries if need.name in planned.plan.ready)
            prefer = Preference(toolkit.root, compiler.path if compiler else None) if toolkit else request.prefer
            request = replace(request, libraries=(*request.libraries, *linked), prefer=prefer)
        return request

    return plan_in_full(replace(gatherer.session.options, project=None), env, amend=as_built)


def _load_staged(gatherer: Gatherer, names: Sequence[str]) -> Results:
    """Prove those of these staged packages that have GPU code, or other code that was compiled here."""
    session, staging = gatherer.session, gatherer.session.staging
    if staging.packages.keys().isdisjoint(names):
        return {}
    planned = _plan_for(gatherer, staging.before(session.env))
    built = {made.wheel.name for made in gatherer.built if made.wheel}
    verdicts = session.verdicts(planned)
    for verdict in verdicts.values():
        if verdict.name not in names and (failure := unfitness(verdict.name, verdict)):
            session.reporter.warn(f"{failure.error}; after this install, see cudafix plan")
    asked = (verdict for name, verdict in verdicts.items() if name in names)
    proving = [verdict for verdict in asked if verdict.parts or (verdict.name in built and verdict.modules)]
    return _load(session, planned, staging.site, proving)


def _load_installed(
    session: Session, planned: Planned, editable: Mapping[str, Built], unchanged: Sequence[str]
) -> Results:
    """Prove the editable packages, which import only once they are installed, and those that were there already."""
    verdicts = {verdict.name: verdict for verdict in planned.plan.packages}
    judged = {name: unfitness(name, verdicts.get(name), made.project) for name, made in editable.items()}
    unfit = {name: failure for name, failure in judged.items() if failure}
    proving = [verdicts[name] for name in (*editable, *unchanged) if name in verdicts and name not in unfit]
    return {**_load(session, planned, session.installer.sites[0], proving), **unfit}


def _load(session: Session, planned: Planned, site: str, verdicts: Sequence[PackageVerdict]) -> Results:
    if not verdicts:
        return {}
    session.reporter.say(f"Checking {', '.join(verdict.name for verdict in verdicts)}")
    script = write_script(planned.plan, env=session.env) if planned.plan.ready else None
    checks = {check.name: check for check in load_folder(site, verdicts, planned, script, VerifyOptions(), session.env)}
    unasked = "even its import needs the driver, and this machine has none"
    return {
        verdict.name: checks.get(verdict.name) or PackageCheck(verdict.name, verdict.version, "imported", note=unasked)
        for verdict in verdicts
    }


def _proven(packages: Sequence[InstalledPackage], results: Results) -> tuple[InstalledPackage, ...]:
    return tuple(_with_result(package, results.get(package.name)) for package in packages)


def _with_result(package: InstalledPackage, result: PackageCheck | Failure | None) -> InstalledPackage:
    if result is None:
        return package
    if failure := result if isinstance(result, Failure) else failure_of(result):
        return replace(package, status="failed", tried=replace(package.tried, failure=failure))
    assert isinstance(result, PackageCheck)
    return replace(package, status="loaded" if result.status == "loaded" else "built", note=result.note)


def _save_wheels(session: Session, packages: Sequence[InstalledPackage]) -> None:
    for wheel in filter(None, (package.wheel for package in packages)):
        if session.wheel_dir and os.path.dirname(wheel) != session.wheel_dir:
            keep_wheel(wheel, session.wheel_dir)


def _agreed_steps(session: Session, asked: set[str], confirm: Confirm | None) -> tuple[Step, ...]:
    """The changes of this install, once the user has agreed to every replacement that they did not ask for."""
    installed, staged = session.installed, session.staging.packages
    steps = tuple(
        Step(name, installed[name].version if name in installed else None, staged[name].version)
        for name in sorted(staged)
    )
    replaced = [step for step in steps if step.before]
    if any(step.name == "torch" for step in replaced):
        raise CudafixError("nothing was installed: it would replace torch", "For another torch, make another venv.")
    if condas := condas_among([installed[step.name] for step in replaced], session.python.prefix):
        hint = f"Change {condas[0].name} with conda, or install without what needs it: --no-deps"
        raise CudafixError(f"nothing was installed: it would replace {condas[0].name}, which conda installed", hint)
    unasked = [step for step in replaced if step.name not in asked]
    if unasked and not (confirm and confirm(unasked)):
        listed = ", ".join(f"{step.name} {step.before} with {step.after}" for step in unasked)
        hint = "To allow that, add --yes; to leave them, add --no-deps. What was built is kept."
        raise CudafixError(f"nothing was installed: it would replace {listed}", hint)
    return steps
