"""Host + Request -> Plan. Pure: it touches no file, process or variable, so every decision replays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudafix.model.environment import HostCompilerFlag, after_sourcing, users_own
from cudafix.model.host import Host
from cudafix.model.plan import Finding, Plan
from cudafix.model.request import Request
from cudafix.resolve.choose.blocks import choose_set
from cudafix.resolve.choose.nodes import with_cluster_notes
from cudafix.resolve.choose.reasons import picks
from cudafix.resolve.choose.search import rejections
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.consumers import in_scope
from cudafix.resolve.context import Context
from cudafix.resolve.findings import diagnose
from cudafix.resolve.script.compose import compose_script
from cudafix.resolve.target import compat_libraries

NO_TOOLKIT = Finding(
    "nvcc-not-installed",
    "note",
    "No CUDA toolkit is installed. The frameworks do not need one, but building CUDA code does.",
    "cudafix apply --pixi",
)


def resolve(host: Host, request: Request) -> Plan:
    base = Context.of(host, request, users_own(host.env))
    scope = in_scope(base)
    plan = _best_plan(base, scope)
    frameworks = [consumer for consumer in scope if not consumer.builds]
    if not (request.consumers or request.toolkit or host.toolkits) and plan.ready:
        plan = _best_plan(base, frameworks)
        plan = replace(plan, findings=(*plan.findings, NO_TOOLKIT))
    return with_cluster_notes(plan, host, request)


def _best_plan(base: Context, scope: Sequence[Consumer]) -> Plan:
    """With the driver in use, or with a forward-compatibility one if that serves more consumers."""
    plans = [_plan(base, scope)]
    if plans[0].blocks:
        for library in compat_libraries(base.host, base.target):
            plans.append(_plan(Context.of(base.host, base.request, base.env, library), scope))
    return min(plans, key=lambda plan: len(plan.blocks))


def _plan(context: Context, scope: Sequence[Consumer]) -> Plan:
    host = context.host
    selection, blocks = choose_set(context, scope)
    script = compose_script(context, selection)
    after = after_sourcing(host.env, script.settings)
    # A flag variable with no -ccbin to drop or add stays as it is.
    untouched = {
        setting.name
        for setting in script.settings
        if isinstance(setting, HostCompilerFlag) and setting.name not in {*context.env, *after}
    }
    env = {setting.name: after.get(setting.name) for setting in script.settings if setting.name not in untouched}
    blocked = {block.consumer for block in blocks}
    return Plan(
        consumers={consumer.name: "blocked" if consumer.name in blocked else "ready" for consumer in scope},
        target=context.target,
        python=host.python,
        toolkit=selection.toolkit,
        compiler=selection.compiler,
        archs=selection.archs,
        picks=picks(context, selection),
        settings=tuple(script.settings),
        folders=tuple(script.folders),
        env=env,
        changes={name: host.env.get(name) for name, value in env.items() if host.env.get(name) != value},
        left_unset=script.left_unset,
        findings=diagnose(Context.of(host, context.request, host.env), scope, selection, blocks),
        blocks=blocks,
        rejections=rejections(context, scope, selection),
    )
