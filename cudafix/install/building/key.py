"""All that a wheel depends on, as two digests. They hold no path, so that another user's run finds the same."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cudafix.data.builds import build_fact, role_of
from cudafix.model.digests import fingerprint
from cudafix.model.environment import users_own
from cudafix.model.plan import Plan
from cudafix.model.project import Project
from cudafix.model.request import Request
from cudafix.state.wheels import WheelKey


def wheel_key(
    source_digest: str, project: Project, plan: Plan, request: Request, numpy: str | None, env: Mapping[str, str]
) -> WheelKey:
    """The key of what this plan would build. `numpy` is the version that the build would see."""
    python, toolkit, compiler = plan.python, plan.toolkit, plan.compiler
    assert python is not None
    torch = python.torch if project.builds_with_torch else None
    own = users_own(env)
    steering = {*project.reads, *build_fact("flag_variables")} - set(build_fact("placing_variables"))
    given = {name: own[name] for name in steering if own.get(name) and role_of(name) not in ("jobs", "threads")}
    given |= {name: " ".join(flags) for name in ("CC", "CXX", "CUDACXX") if (flags := _flags_in(own.get(name, "")))}
    fit = fingerprint(
        source_digest,
        python.version.rpartition(".")[0],
        os.uname().machine,
        torch and (torch.version, torch.cuda),
        numpy and numpy.partition(".")[0],
        plan.target.sms if project.uses_cuda else None,
        given,
        length=12,
    )
    toolchain = fingerprint(
        toolkit and toolkit.version,
        compiler and (compiler.label, compiler.glibc),
        [arch.torch for arch in plan.archs],
        [(library.name, library.version) for library in plan.libraries],
        (request.adjustments.std, request.adjustments.includes),
        length=8,
    )
    return WheelKey(fit, toolchain)


def _flags_in(command: str) -> list[str]:
    return [word for word in command.split() if word.startswith("-")]
