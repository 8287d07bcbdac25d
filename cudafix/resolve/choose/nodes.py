"""What to tell of a cluster: nodes that the plan does not cover, and those that can only be served apart."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudafix.model.driver import BROKEN_STATES
from cudafix.model.finding import Block, Finding, Objection, Rejection, worst_first
from cudafix.model.fix import PINS, Fix
from cudafix.model.host import Host
from cudafix.model.plan import Plan
from cudafix.model.request import Node, Request
from cudafix.resolve.choose.search import best_set
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context

_NODE_FLAGS = ("--host", "--slurm", "--partition")
_QUEUE_FLAGS = ("--srun-arg", "--queue-wait")


def with_cluster_notes(plan: Plan, host: Host, request: Request) -> Plan:
    """The plan with the modules that did not load, and the nodes that it may not serve."""
    failures = host.module_failures
    unloaded = (
        Rejection.of("module", name, "does not load", Objection("module", "module-not-loadable", why))
        for name, why in failures.items()
    )
    findings = [*plan.findings, *_node_findings(request)]
    if failures and (plan.blocks or not plan.toolkit):
        message = f"These modules did not load: {', '.join(failures)}."
        findings.append(
            Finding.of("module-not-loadable", "note", message, Fix.by_user("--why says why; --refresh tries again."))
        )
    return replace(plan, findings=tuple(worst_first(findings)), rejections=(*plan.rejections, *unloaded))


def _node_findings(request: Request) -> Iterator[Finding]:
    for name, reason in request.unprobed.items():
        message = f"{name} was not probed, so this plan may not work there: {reason}."
        yield Finding.of(
            "node-not-probed", "warning", message, Fix.by_user("Try later, or name the others with --partition.")
        )
    for node in request.nodes:
        if why := request.outdated.get(node.name):
            message = f"{node.name} was not probed again, so its snapshot of {node.probed} stands in: {why}."
            yield Finding.of("node-not-probed", "warning", message, Fix.by_user("Try later, with --refresh."))
        if node.host.is_partial and node.host.python:
            message = f"Only the GPUs and driver are taken from {node.name}; the packages that it lists are not judged."
            fix = f"cudafix explain {shlex.quote(node.name)} judges them."
            yield Finding.of("pasted-output-as-target", "note", message, Fix.by_user(fix))
        driver = node.host.driver
        if driver.state in BROKEN_STATES:
            message = f"The driver of {node.name} did not work when its snapshot was taken ({driver.state})."
            yield Finding.of(
                "node-driver-unusable", "warning", message, Fix.by_user("Run cudafix plan on that node for the cause.")
            )
        elif driver.state == "off-path":
            message = f"On {node.name} the loader does not find the driver's libcuda."
            fix = "Run cudafix emit inside the job, with no --slurm or --host, and it adds that node's driver."
            yield Finding.of("libcuda-not-on-path", "warning", message, Fix.by_user(fix))


def with_ways_apart(context: Context, consumer: Consumer, block: Block) -> Block:
    """The block, with the commands that each serve some of the nodes if no one set serves them all."""
    if len(context.request.nodes) < 2 or _serves(context, consumer, context.request.nodes):
        return block
    ways = [_apply_for(flags) for flags in _flags_apart(context, consumer)]
    if not ways:
        return block
    facts = [f"{node.name}: {node.hardware}" for node in context.target.nodes]
    apart = (
        "No one set serves them all. Each of these works, and gets its own script:",
        *(f"  {way.text}" for way in ways),
    )
    fix = block.remedy
    if any(consumer.obstacles(context)) and (fix.action.argv or fix.alternatives):
        fix = fix.worded("to serve them all, ")
    elif fix.action.kind != "pixi" and fix.action.drops != PINS:
        fix = Fix("; ".join(way.text for way in ways), ways[0].action)
    fix = replace(fix, alternatives=(*fix.alternatives, *(way.action for way in ways)))
    return replace(block.with_fix(fix), proof=(*facts, *block.proof, *apart))


def _flags_apart(context: Context, consumer: Consumer) -> list[list[str]]:
    """The flags that name each group of nodes that one set can serve, in as few groups as may be."""
    units: dict[tuple[str, str], list[Node]] = {}
    for node in context.request.nodes:
        units.setdefault(("--partition", node.partition) if node.partition else ("--host", node.name), []).append(node)
    groups: list[tuple[list[str], list[Node]]] = []
    singles = []
    for flag, nodes in units.items():
        if not _serves(context, consumer, nodes):
            # A partition that mixes GPUs can be served one GPU at a time.
            singles += [_target_flags(node) for node in nodes if _serves(context, consumer, [node])]
            continue
        for flags, members in groups:
            if _serves(context, consumer, [*members, *nodes]):
                flags += flag
                members += nodes
                break
        else:
            groups.append(([*flag], [*nodes]))
    return [*(flags for flags, _ in groups), *singles]


def _apply_for(flags: Sequence[str]) -> Fix:
    drops = _NODE_FLAGS if "--partition" in flags else (*_NODE_FLAGS, *_QUEUE_FLAGS)
    return Fix.command("flag", "cudafix", "apply", *flags, drops=drops)


def _serves(context: Context, consumer: Consumer, nodes: Sequence[Node]) -> bool:
    """Whether one set would serve the consumer on just these nodes."""
    fewer = Context.of(context.host, replace(context.request, nodes=tuple(nodes)), context.env)
    return not any(consumer.obstacles(fewer)) and best_set(fewer, [consumer]) is not None


def _target_flags(node: Node) -> list[str]:
    """The --driver and --gpu that describe a node."""
    driver = node.host.driver
    flags = ["--driver", driver.version] if driver.version else []
    for capability in dict.fromkeys(filter(None, (gpu.capability for gpu in driver.usable_gpus))):
        flags += ["--gpu", capability]
    return flags
