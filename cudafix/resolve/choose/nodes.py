"""What to tell of a cluster: nodes that the plan does not cover, and those that can only be served apart."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.model.host import Host
from cudafix.model.plan import Finding, Plan, Rejection
from cudafix.model.request import Node, Request
from cudafix.resolve.choose.search import best_set
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.records import Obstacle, worst_first

_BROKEN = ("no-driver", "module-not-loaded", "library-mismatch", "failed")


def with_cluster_notes(plan: Plan, host: Host, request: Request) -> Plan:
    failures = host.module_failures
    unloaded = (Rejection("module", name, "module", f"does not load: {why}") for name, why in failures.items())
    findings = [*plan.findings, *_node_findings(request)]
    if failures and (plan.blocks or not plan.toolkit):
        message = f"These modules did not load: {', '.join(failures)}."
        findings.append(Finding("module-not-loadable", "note", message, "--why says why; --refresh tries again."))
    return replace(plan, findings=tuple(worst_first(findings)), rejections=(*plan.rejections, *unloaded))


def _node_findings(request: Request) -> Iterator[Finding]:
    for name, reason in request.unprobed.items():
        message = f"{name} was not probed, so this plan may not work there: {reason}."
        yield Finding("node-not-probed", "warning", message, "Try later, or name the others with --partition.")
    for node in request.nodes:
        if why := request.outdated.get(node.name):
            message = f"{node.name} was not probed again, so its snapshot of {node.probed} stands in: {why}."
            yield Finding("node-not-probed", "warning", message, "Try later, with --refresh.")
        driver = node.host.driver
        if driver.state in _BROKEN:
            message = f"The driver of {node.name} did not work when its snapshot was taken ({driver.state})."
            yield Finding("node-driver-unusable", "warning", message, "Run cudafix plan on that node for the cause.")
        elif driver.state == "off-path":
            message = f"On {node.name} the loader does not find the driver's libcuda."
            fix = "Run cudafix emit inside the job, with no --slurm or --host, and it adds that node's driver."
            yield Finding("libcuda-not-on-path", "warning", message, fix)


def with_ways_apart(context: Context, consumer: Consumer, obstacle: Obstacle) -> Obstacle:
    """Where no one set serves every node, add the commands that each serve some of them."""
    units: dict[str, list[Node]] = {}
    for node in context.request.nodes:
        flag = ["--partition", node.partition] if node.partition else ["--host", node.name]
        units.setdefault(shlex.join(flag), []).append(node)
    if len(context.request.nodes) < 2 or _serves(context, consumer, context.request.nodes):
        return obstacle
    groups: list[list[str]] = []
    mixed = []
    for flag_text, nodes in units.items():
        if not _serves(context, consumer, nodes):
            # A partition that mixes GPUs can be served one GPU at a time.
            mixed += [f"cudafix apply {_target_flags(one)}" for one in nodes if _serves(context, consumer, [one])]
            continue
        fits = (one for one in groups if _serves(context, consumer, [n for f in (*one, flag_text) for n in units[f]]))
        if group := next(fits, None):
            group.append(flag_text)
        else:
            groups.append([flag_text])
    commands = [*(f"cudafix apply {' '.join(group)}" for group in groups), *mixed]
    if not commands:
        return obstacle
    facts = [f"{node.name}: {node.hardware}" for node in context.target.nodes]
    apart = ("No one set serves them all. Each of these works, and gets its own script:", *(f"  {c}" for c in commands))
    fix = obstacle.fix if obstacle.fix.startswith(("cudafix apply --pixi", "drop the pin")) else "; ".join(commands)
    return replace(obstacle, proof=(*facts, *obstacle.proof, *apart), fix=fix, needs_admin=False)


def _serves(context: Context, consumer: Consumer, nodes: Sequence[Node]) -> bool:
    fewer = Context.of(context.host, replace(context.request, nodes=tuple(nodes)), context.env)
    return not any(True for _ in consumer.obstacles(fewer)) and best_set(fewer, [consumer]) is not None


def _target_flags(node: Node) -> str:
    driver = node.host.driver
    gpus = dict.fromkeys(f"--gpu {gpu.capability}" for gpu in driver.usable_gpus if gpu.capability)
    return " ".join([*[f"--driver {driver.version}"] * bool(driver.version), *gpus])
