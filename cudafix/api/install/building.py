"""From one project's source to a wheel that fits: take a kept one, or build until it works."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cudafix.api.adjusting import Adjuster
from cudafix.api.emit import planned_environment
from cudafix.api.install.again import with_pixi_again
from cudafix.api.install.proof import unfitness
from cudafix.api.install.session import Session
from cudafix.api.plan import Planned
from cudafix.data.builds import build_fact
from cudafix.install.building.backend import Backend, BackendError
from cudafix.install.building.key import wheel_key
from cudafix.install.building.origin import note_origin, origin_of
from cudafix.install.building.source import Source, copy_source, fetch_source, local_source, source_digest
from cudafix.install.building.staging import Staging, WheelFile, applying
from cudafix.install.wheels.installer import InstallerError
from cudafix.model.change import name_in
from cudafix.model.installation import Adjustment, Failure, Tried, Wanted
from cudafix.model.project import Project
from cudafix.model.record import record
from cudafix.model.request import Request
from cudafix.project import read_project
from cudafix.resolve.project.steering import forced_builds, misses_a_gpu
from cudafix.state.home import WHEELS
from cudafix.state.logs import new_log
from cudafix.state.wheels import WheelKey, adjustments_for, find_wheel, keep_wheel, note_adjustments
from cudafix.system.files import make_folder, read_end
from cudafix.verify.resources import usable_cpus, usable_gigabytes

MOST_BUILDS = 6


@record
class Built:
    wanted: Wanted
    project: Project
    planned: Planned
    wheel: WheelFile | None
    """None if the build failed."""
    tried: Tried
    cached: bool = False


def build(session: Session, wanted: Wanted, folder: str) -> Built:
    """Put a fitting wheel of this source in the staging folder. `folder` is for the work, and does not exist yet."""
    if wanted.kind == "folder":
        source = local_source(wanted.text)
    else:
        session.reporter.say(f"Fetching the source of {wanted.label}")
        source = fetch_source(session.installer, wanted, session.wishlist.constraints, f"{folder}/fetched")
    builder = _Builder(session, wanted, source, read_project(source.project), folder)
    try:
        return builder.run()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass
class _Builder:
    session: Session
    wanted: Wanted
    source: Source
    project: Project
    folder: str
    wheel: str | None = None
    added: list[str] = field(default_factory=list)
    """Build requirements that the project does not declare."""
    copied_for: tuple[object, object] | None = None
    """The toolkit and compiler that the copy's objects were made with."""

    @property
    def tools(self) -> Staging:
        """Where build requirements go, which are never installed."""
        return Staging(self.session.installer, f"{self.folder}/tools")

    def run(self) -> Built:
        session, project = self.session, self.project
        needs_toolchain = project.uses_cuda or project.builds_with_torch
        self._require([*project.build_requirements, *(["ninja"] if project.builds_with_torch else [])])
        options = replace(session.options, project=project.root if needs_toolchain else None)
        env = session.env
        # An empty folder on the path would only make the plan read every installed package anew.
        for folder in (folder for folder in (session.staging, self.tools) if folder.packages):
            env = folder.before(env)
        adjuster = Adjuster(options, env, session.reporter, session.wishes, self._for_install)
        planned = adjuster.plan()
        if self.wanted.editable:
            return self._built(adjuster, planned, None)
        digest = source_digest(self.source)
        if kept := self._kept(digest, planned):
            return kept
        supplied = adjuster.supplied(planned)
        kept = self._kept(digest, supplied) if supplied is not planned else None
        return kept or self._built(adjuster, supplied, self._key(digest, supplied))

    def _for_install(self, request: Request) -> Request:
        env = self.session.env
        fitting = min(usable_cpus(env), int(usable_gigabytes(env) // build_fact("gigabytes_for_a_job")))
        if (own := env.get("MAX_JOBS", "")).isdecimal():
            fitting = min(fitting, int(own))
        jobs = request.adjustments.jobs or max(fitting, 1)
        return replace(request, adjustments=replace(request.adjustments, jobs=jobs, for_install=bool(request.project)))

    def _key(self, digest: str, planned: Planned) -> WheelKey:
        seen = self.session.present | self.tools.packages
        numpy = seen.get("numpy") if "numpy" in map(name_in, self.project.build_requirements) else None
        return wheel_key(
            digest, self.project, planned.plan, planned.request, numpy.version if numpy else None, self.session.env
        )

    def _kept(self, digest: str, planned: Planned) -> Built | None:
        """A wheel that was built before, if its files still fit."""
        session, key = self.session, self._key(digest, planned)
        cannot_build = planned.plan.consumers.get("project") == "blocked"
        found = [find_wheel(f"{session.home}/{WHEELS}", key, by_any_toolchain=cannot_build)]
        if session.wheel_dir:
            found.append(find_wheel(session.wheel_dir, key, by_any_toolchain=True))
        for path in filter(None, found):
            wheel = WheelFile.read_if_whole(path)
            if wheel and self._stage(wheel, planned) is None:
                session.reporter.say(f"Taking {path}")
                return Built(
                    self.wanted,
                    self.project,
                    planned,
                    wheel,
                    Tried(0, adjustments_for(session.home, path)),
                    cached=True,
                )
        return None

    def _built(self, adjuster: Adjuster, planned: Planned, key: WheelKey | None) -> Built:
        session = self.session
        planned, tried = adjuster.until_it_passes(planned, self._attempt, MOST_BUILDS)
        added = (Adjustment(f"{name} for the build", f"pip install '{name}'") for name in self.added)
        tried = replace(tried, adjustments=(*tried.adjustments, *added))
        if tried.failure:
            tried = replace(tried, failure=with_pixi_again(tried.failure, self.wanted, planned.request.flags))
        if tried.failure or self.wheel is None:
            return Built(self.wanted, self.project, planned, None, tried)
        # An editable wheel only points at the project, so it is kept no longer than this run.
        kept = keep_wheel(self.wheel, f"{session.home}/{WHEELS}" if key else session.scratch, key)
        wheel = WheelFile.read(kept)
        if failure := self._stage(wheel, planned):
            os.unlink(kept)
            return Built(self.wanted, self.project, planned, None, replace(tried, failure=failure))
        note_adjustments(session.home, kept, tried.adjustments)
        return Built(self.wanted, self.project, planned, wheel, tried)

    def _stage(self, wheel: WheelFile, planned: Planned) -> Failure | None:
        """Put a wheel in the staging folder, unless its files show that it would not work."""
        session = self.session
        session.staging.add([wheel.path])
        note_origin(session.staging.packages[wheel.name].metadata, origin_of(self.wanted, self.source, session.env))
        if not self.wanted.editable:
            verdict = session.verdicts(planned).get(wheel.name)
            if failure := unfitness(wheel.name, verdict, None if wheel.compiles_when_run else self.project):
                session.staging.drop(wheel.name)
                return failure
        session.offer(wheel.path)
        return None

    def _attempt(self, planned: Planned) -> str | None:
        session, plan = self.session, planned.plan
        parts = [f"CUDA {plan.toolkit.version}"] if plan.toolkit and planned.request.project else []
        parts += [plan.compiler.label, " ".join(arch.torch for arch in plan.archs)] if parts and plan.compiler else []
        session.reporter.say(f"Building {self.wanted.label}" + (f" ({', '.join(parts)})" if parts else ""))
        env = self.tools.before(session.staging.before(session.activated))
        env = planned_environment(plan, env=env) if plan.ready else env
        log = new_log(session.home, "build")
        backend = Backend(
            self.project,
            self._folder_for(planned),
            session.python.executable,
            self._for_backend(env),
            log,
            session.reporter,
            self.wanted.editable,
            tuple(arch.sm for arch in plan.archs) if misses_a_gpu(planned.host, self.project) else (),
        )
        while True:
            try:
                self._require(backend.requirements())
                self.wheel = backend.build(self.folder)
            except BackendError:
                if self._added_what_it_imports(log):
                    continue
                return log
            os.unlink(log)
            return None

    def _folder_for(self, planned: Planned) -> str:
        """Where to build. A retry keeps the objects so far, unless another toolkit or compiler made them."""
        if self.wanted.editable:
            return self.source.project
        tools, copy = (planned.plan.toolkit, planned.plan.compiler), f"{self.folder}/source"
        if tools != self.copied_for:
            shutil.rmtree(f"{self.folder}/cmake", ignore_errors=True)
            copy_source(self.source, copy)
            self.copied_for = tools
        return copy + self.source.project.removeprefix(self.source.tree)

    def _for_backend(self, env: dict[str, str]) -> dict[str, str]:
        make_folder(temporary := f"{self.folder}/tmp")
        env = env | {"TMPDIR": temporary, "LC_MESSAGES": "C", "LANGUAGE": "C", "PYTHONUNBUFFERED": "1"}
        if not self.wanted.editable:
            env["SKBUILD_BUILD_DIR"] = f"{self.folder}/cmake"
        return env | (forced_builds(self.project) if self.session.builds(self.wanted) else {})

    def _require(self, lines: Sequence[str]) -> None:
        """Unpack the build requirements that the served Python does not meet. Its torch stands for any other."""
        session, python = self.session, self.session.python
        seen = session.present | self.tools.packages
        wanted = [found for found in applying(lines, python) if not session.is_its_torch(found.name)]
        wanted = [found for found in wanted if not (found.name == "ninja" and session.has_ninja)]
        unmet = [str(requirement) for requirement in wanted if not session.is_met(requirement, seen)]
        if not unmet:
            return
        try:
            # The rest only as limits, as uv does not see what a venv takes from its base.
            releases = session.resolve(
                unmet, limits=[f"{found.name}{found.specifier}" for found in wanted if found.specifier]
            )
        except InstallerError as error:
            # Offline, a build often does without the last of what it declares.
            session.reporter.warn(f"building with what is installed, as the installer {error.message}")
            return
        self.tools.add([release.pin for release in releases if session.is_new(release, self.tools.packages)])

    def _added_what_it_imports(self, log: str) -> bool:
        """Add a well-known package that the build imports without declaring it; False if there is none to add."""
        errors = re.findall(r"No module named '(\w+)|cannot import name '(\w+)' from '(\w+)", read_end(log, 4096))
        absent = next((module or f"{parent}.{name}" for module, name, parent in reversed(errors)), None)
        requirement = (build_fact("imports") | build_fact("lost_names")).get(absent)
        if requirement is None or requirement in self.added:
            return False
        self.session.reporter.say(f"It imports {absent}; trying again with {requirement}")
        self.added.append(requirement)
        self._require([requirement])
        os.truncate(log, 0)
        return True
