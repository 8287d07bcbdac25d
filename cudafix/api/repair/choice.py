"""From a plan's `repair` fixes to the exact wheels that carry them out. Nothing is installed here."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from urllib.parse import unquote, urlsplit

from cudafix.api.packages import judge_folder
from cudafix.api.plan import Environment, Planned
from cudafix.install.wheels.contents import condas_among, packages_in
from cudafix.install.wheels.installer import Installer, InstallerError, Release
from cudafix.model.change import Change, Keeper, Step, merged, name_in
from cudafix.model.packages import TORCH
from cudafix.model.record import record
from cudafix.model.reporter import Reporter
from cudafix.resolve.context import Context
from cudafix.resolve.repair.commands import keepers_fix
from cudafix.resolve.repair.remedies import DEPENDENCY, supplying
from cudafix.resolve.repair.torch import holding_torch

# How many releases of one package are fetched to be judged by their files.
MOST_CANDIDATES = 5


@record
class Resolved:
    """A change, with the wheels that it comes to."""

    change: Change = Change()
    installs: tuple[Release, ...] = ()
    restores: tuple[Release, ...] = ()
    steps: tuple[Step, ...] = ()


class Chooser:
    """Asks the user's indexes which of the choices of each repair can be had."""

    def __init__(self, planned: Planned, installer: Installer, env: Environment, reporter: Reporter) -> None:
        self.planned, self.installer, self.env, self.reporter = planned, installer, env, reporter
        self.installed = packages_in(installer.sites)
        self.ask = cache(installer.resolve)

    def choose(self, repairs: Sequence[Sequence[Change]]) -> tuple[Resolved, dict[Change, str]]:
        """The first choice of each repair that resolves together with those before it, and why any has none."""
        resolved, unmet = Resolved(), {}
        for choices in repairs:
            # Candidates are judged against the torch that is installed.
            if choices[0].hold and any(step.name == TORCH and step.verb == "replace" for step in resolved.steps):
                unmet[choices[0]] = f"{choices[0].seek} must fit the new torch; repair again once that is in place"
                continue
            reasons = []
            for choice in choices:
                try:
                    resolved = self._resolve(merged([resolved.change, self._sought(choice)]), choice)
                    break
                except InstallerError as error:
                    reasons.append(error.message)
            else:
                unmet[choices[0]] = reasons[0]
        return resolved, unmet

    def _resolve(self, change: Change, latest: Change) -> Resolved:
        installs = self._installs(change)
        versions = {package.name: package.version for package in self.installed}
        # Unlike pip's, our removal of a twin spares the shared files, so a package that is whole needs nothing.
        whole = [found.name for found in self.installer.python.distributions if not (found.gone or found.overwritten)]
        settled = {*whole, *(release.name for release in installs)}
        restores = [self._again(line, versions) for line in change.restore if name_in(line) not in settled]
        steps = [Step(new.name, versions.get(new.name), new.version, new.size) for new in (*installs, *restores)]
        leaving = [name for name in (*change.remove, *change.displace) if name not in {step.name for step in steps}]
        steps += (Step(name, versions[name], None) for name in leaving if name in versions)
        changed = {step.name for step in steps}
        if not changed or (changed.isdisjoint(latest.names) and not any("[" in line for line in latest.install)):
            raise InstallerError(f"the installer finds nothing to change for {' '.join(latest.names)}")
        python = self.installer.python
        if condas := condas_among([package for package in self.installed if package.name in changed], python.prefix):
            fix = keepers_fix(python, Keeper("conda", condas[0].name), change)
            raise InstallerError(f"that is conda's to do: {fix.text}")
        return Resolved(change, tuple(installs), tuple(restores), tuple(sorted(steps, key=lambda step: step.name)))

    def _again(self, requirement: str, versions: Mapping[str, str]) -> Release:
        """The wheel of an installed release: the file that it came from, or the index's."""
        name, _, address = requirement.partition(" @ ")
        if not address:
            # `==2.13.0` would take 2.13.0+cpu.
            return self.ask((requirement.replace("==", "==="),), alone=True)[0]
        path = unquote(urlsplit(address).path)
        if not os.path.isfile(path):
            raise InstallerError(f"{name} was installed from {path}, which is gone")
        return Release(name, versions.get(name, ""), os.path.getsize(path), path)

    def _installs(self, change: Change) -> list[Release]:
        """The wheels for a change's requirements. torch stays unless it is named, and no CPU build is taken."""
        if not change.install:
            return []
        python = self.installer.python
        torch = python.torch
        hold = holding_torch(python) if TORCH not in change.names else ()
        releases = self.ask(change.install, hold)
        # An index that has both 2.13.0 and 2.13.0+cpu gives the latter.
        not_cpu = [f"{release.name}!={release.version}" for release in releases if release.version.endswith("+cpu")]
        if not_cpu and (not hold or (torch and torch.cuda)):
            releases = self.ask(change.install, (*hold, *not_cpu))
        unasked = [release for release in releases if release.name not in change.names]
        if not (hold and unasked):
            return releases
        # Wherever torch is required, pip would also undo what the user has done to torch's own dependencies.
        try:
            torchs_own = self.ask(hold)
        except InstallerError:
            return releases
        return [release for release in releases if release not in unasked or release not in torchs_own]

    def _sought(self, choice: Change) -> Change:
        """The choice with the package that it seeks pinned to the newest release whose files fit."""
        if choice.seek is None:
            return choice
        requirement = choice.install[0]
        rejected: list[str] = []
        while len(rejected) < MOST_CANDIDATES:
            try:
                releases = self._installs(replace(choice, install=(requirement,)))
            except InstallerError:
                if rejected:
                    break
                raise
            candidate = next((release for release in releases if release.name == choice.seek), None)
            if candidate is None:
                break
            needs = self._needs_of(candidate)
            if isinstance(needs, Change):
                return merged([Change(install=(f"{candidate.name}=={candidate.version}",), hold=choice.hold), needs])
            rejected.append(needs)
            requirement += f",!={candidate.version}"
        raise InstallerError(" ".join([f"no release of {choice.seek} was found that fits.", *rejected[:2]]))

    def _needs_of(self, candidate: Release) -> Change | str:
        """What a release needs besides itself in order to work here, judged by its files; or why it cannot."""
        self.reporter.say(f"Trying {candidate.name} {candidate.version}")
        root = f"{self.installer.scratch}/candidate"
        shutil.rmtree(root, ignore_errors=True)
        self.installer.unpack([candidate.pin], root)
        sites = {
            package.metadata.rpartition("/")[0] for package in packages_in(root + site for site in self.installer.sites)
        }
        verdicts = [verdict for site in sites for verdict in judge_folder(site, self.planned, self.env)]
        context = Context.of(self.planned.host, self.planned.request, self.planned.host.env)
        for verdict in verdicts:
            # The resolver adds the packages that it requires.
            if faults := [fault for fault in verdict.lasting_faults if fault.cause != DEPENDENCY]:
                return (
                    supplying(context, candidate.name, faults)
                    or f"{verdict.name} {verdict.version} {faults[0].message}."
                )
        return Change()
