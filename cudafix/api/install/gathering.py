"""Stage all that was asked for and all that it requires: ready-made where that fits, else built."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement

from cudafix.api.install.building import Built, build
from cudafix.api.install.proof import unfitness
from cudafix.api.install.session import Session
from cudafix.api.plan import Planned, plan_in_full
from cudafix.inputs.wanted import parse_wanted
from cudafix.install.building.staging import WheelFile, applying
from cudafix.install.wheels.installer import InstallerError, Release
from cudafix.model.change import name_in
from cudafix.model.errors import CudafixError
from cudafix.model.installation import Wanted


class _BuildFailed(Exception):
    """Ends the gathering. The failure is the last of `built`."""


class _NeedsSource(InstallerError):
    """The resolver can go on only once this has been built."""

    def __init__(self, release: Release) -> None:
        super().__init__(f"the installer does not take the wheel that was built of {release.name} {release.version}")
        self.wanted = Wanted("requirement", f"{release.name}=={release.version}", release.name, listed_by="package")


@dataclass
class Gatherer:
    session: Session
    planned: Planned
    """The plan for the served Python as it is."""
    with_dependencies: bool = True
    built: list[Built] = field(default_factory=list)
    ready_made: list[str] = field(default_factory=list)
    """The names that were asked for and needed no build, whether or not they were there already."""
    limits: list[str] = field(default_factory=list)
    """The versions that were asked for, which also hold where another package requires the same one."""

    def gather(self, asked: Sequence[Wanted]) -> None:
        """Work through the list and then through what each build requires, until a build fails."""
        waiting = [wanted for wanted in asked if self._applies(wanted)]
        self.limits += (wanted.text for wanted in waiting if wanted.kind == "requirement")
        with suppress(_BuildFailed):
            while waiting:
                packaged = [wanted for wanted in waiting if wanted.kind in ("requirement", "wheel")]
                sources = [*self._stage_ready_made(packaged), *(one for one in waiting if one not in packaged)]
                required: list[Requirement] = []
                for wanted in sources:
                    required += applying(self._wheel_of(wanted).requires, self.session.python, wanted.extras)
                waiting = list(self._unmet(required)) if self.with_dependencies else []

    @property
    def _wheels(self) -> dict[str, WheelFile]:
        """Those built so far, by name."""
        return {made.wheel.name: made.wheel for made in self.built if made.wheel}

    def _wheel_of(self, wanted: Wanted) -> WheelFile:
        """Build and stage a source, unless this run has done so."""
        if wanted.kind == "requirement" and wanted.name in self._wheels:
            return self._wheels[wanted.name]
        self.built.append(made := build(self.session, wanted, f"{self.session.scratch}/build"))
        if made.wheel is None:
            raise _BuildFailed
        return made.wheel

    def _applies(self, wanted: Wanted) -> bool:
        session = self.session
        if wanted.marker and not applying([f"any; {wanted.marker}"], session.python):
            return False
        if wanted.name and session.is_its_torch(wanted.name):
            self._keep_torch(wanted.text)
            return False
        return True

    def _keep_torch(self, asked: str) -> None:
        session = self.session
        torch = session.present.get("torch")
        if torch and not (asked.startswith("torch") and session.is_met(Requirement(asked), session.present)):
            session.reporter.warn(f"torch stays at {torch.version}, although {asked} is asked for")

    def _unmet(self, required: Iterable[Requirement]) -> Iterable[Wanted]:
        session = self.session
        for requirement in required:
            if session.is_its_torch(requirement.name):
                self._keep_torch(f"torch{requirement.specifier}")
            elif name_in(requirement.name) not in self._wheels and not session.is_met(requirement, session.present):
                yield replace(parse_wanted(str(requirement), may_be_folder=False), listed_by="package")

    def _stage_ready_made(self, asked: Sequence[Wanted]) -> list[Wanted]:
        """Stage the wheels that there are for these, and give those that must be built."""
        session = self.session
        to_build = [
            wanted
            for wanted in asked
            if wanted.kind == "requirement" and wanted.listed_by == "user" and session.builds(wanted)
        ]
        rest = [wanted for wanted in asked if wanted not in to_build]
        try:
            self._stage(rest)
        except InstallerError as error:
            without_wheel = [wanted for wanted in rest if wanted.kind == "requirement" and not self._has_wheel(wanted)]
            if not (without_wheel or isinstance(error, _NeedsSource)):
                raise
            to_build += without_wheel
            self._stage_with_sources(rest := [wanted for wanted in rest if wanted not in without_wheel])
        unfit = self._unfit(rest)
        self.ready_made += (
            wanted.name for wanted in rest if wanted.name and wanted.listed_by != "package" and wanted not in unfit
        )
        return [*to_build, *unfit]

    def _stage_with_sources(self, asked: Sequence[Wanted]) -> None:
        """Stage these wheels, after building each package that they require and that has only an sdist."""
        while True:
            try:
                return self._stage(asked)
            except _NeedsSource as needed:
                if needed.wanted.name in self._wheels:
                    raise
                self._wheel_of(needed.wanted)

    def _stage(self, asked: Sequence[Wanted]) -> None:
        session = self.session
        files = [wanted.text for wanted in asked if wanted.kind == "wheel"]
        session.staging.add(files)
        anew = [
            wanted.spelled
            for wanted in asked
            if wanted.kind == "requirement"
            and (self._is_broken(wanted) or not (self.with_dependencies or self._is_met(wanted)))
        ]
        releases = session.resolve(anew, alone=True) if anew else []
        if self.with_dependencies and (unmet := [wanted.spelled for wanted in asked if not self._is_met(wanted)]):
            releases += session.resolve(unmet, limits=self.limits, sources=True)
        if source := next((release for release in releases if not release.has_wheel), None):
            raise _NeedsSource(source)
        staged = session.staging.packages
        if new := {release.name: release.pin for release in releases if release.name not in staged}:
            session.reporter.say(f"Fetching {', '.join(new)}")
            session.staging.add(list(new.values()))

    def _is_met(self, wanted: Wanted) -> bool:
        return wanted.kind == "requirement" and self.session.is_met(Requirement(wanted.spelled), self.session.present)

    def _is_broken(self, wanted: Wanted) -> bool:
        return any(verdict.name == wanted.name and verdict.lasting_faults for verdict in self.planned.plan.packages)

    def _has_wheel(self, wanted: Wanted) -> bool:
        """Whether there is no need to build it: a sound copy is installed, or the index has a wheel."""
        if self._is_met(replace(wanted, extras=())) and not self._is_broken(wanted):
            return True
        try:
            return bool(self.session.resolve([wanted.text], alone=True))
        except InstallerError:
            return False

    def _unfit(self, asked: Sequence[Wanted]) -> list[Wanted]:
        """Take out of the staging folder those whose ready-made wheels do not fit, or that a file says to build."""
        session = self.session
        staged = [wanted for wanted in asked if wanted.name in session.staging.packages]
        if not staged:
            return []
        if "torch" in session.staging.packages:
            self.planned = plan_in_full(session.options, session.staging.before(session.env))
        verdicts, unfit = session.verdicts(self.planned), []
        for wanted in staged:
            assert wanted.name
            verdict = verdicts.get(wanted.name)
            failure = unfitness(wanted.name, verdict)
            if failure and (wanted.kind == "wheel" or wanted.name == "torch"):
                raise CudafixError(f"nothing was installed: {failure.error}", failure.fix)
            is_extension = (
                verdict is not None and any(part.links_torch for part in verdict.parts) and wanted.name != "torch"
            )
            if failure or (is_extension and wanted.listed_by == "file" and session.builds(wanted)):
                if failure:
                    session.reporter.say(f"The ready-made wheel does not fit: {failure.error}")
                session.staging.drop(wanted.name)
                unfit.append(wanted)
        return unfit
