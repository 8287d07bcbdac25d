"""What `apply` proved on which nodes, kept so that a job gets that very script in whatever environment it has."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import replace

from cudafix.api.cluster.access import Cluster
from cudafix.api.cluster.snapshots import own_kind
from cudafix.api.plan import Planned, plan_in_full
from cudafix.api.request import read_request
from cudafix.inputs.options import Options
from cudafix.model.fix import Flags
from cudafix.model.plan import Plan
from cudafix.model.record import record
from cudafix.model.report import Report
from cudafix.model.reporter import Reporter
from cudafix.model.request import Request
from cudafix.probe.python import locate_python
from cudafix.resolve import resolve
from cudafix.state import stored
from cudafix.state.home import PROOFS
from cudafix.system.stamps import Stamp, stamps_of

# These say where to look and how to reach the nodes. Every other flag says what the script is to do.
_INCIDENTAL = ("--python", "--search", "--slurm", "--partition", "--srun-arg", "--queue-wait", "--wake")


@record
class Proof:
    """A plan that passed its checks on some kinds of node."""

    cluster: str
    plan: Plan
    asked: Flags
    kinds: tuple[str, ...]
    """The names of the kinds of node on which every check passed."""
    nodes: dict[str, str | None]
    """The GPU type of each of their nodes, as Slurm named it then."""
    partitions: tuple[str, ...]
    stamps: dict[str, Stamp | None]
    time: float

    @property
    def holds(self) -> bool:
        """Whether the programs and frameworks are still those that were checked."""
        return stamps_of(self.stamps) == self.stamps


def stamps_of_parts(plan: Plan) -> dict[str, Stamp | None]:
    """The stamps of the files that change when a part of the plan is removed or upgraded."""
    paths = [plan.toolkit.nvcc] if plan.toolkit else []
    if plan.compiler:
        paths += filter(None, (plan.compiler.cc, plan.compiler.cxx))
    if python := plan.needed_python:
        paths += (os.path.join(folder, "__init__.py") for folder in python.modules.values())
    return stamps_of(paths)


def keep_proof(planned: Planned, report: Report, env: Mapping[str, str]) -> Proof | None:
    """Store what the report proves, and return it; None if it proves nothing."""
    cluster, plan = Cluster.of(planned.request, env), planned.plan
    passed = {node.name for node in report.nodes if not node.not_checked}
    kinds = [kind for kind in cluster.slurm.kinds if kind.name in passed]
    if not kinds:
        return None
    routes = [route for kind in kinds for route in kind.routes]
    proof = Proof(
        cluster.store.cluster,
        # The other findings are of the login node's environment, which a job need not share.
        replace(plan, findings=tuple(finding for finding in plan.findings if finding.is_side_effect), rejections=()),
        _asked(planned.request),
        tuple(kind.name for kind in kinds),
        {name: route.gpu for route in routes for name in route.nodes},
        tuple(sorted({route.partition for route in routes})),
        stamps_of_parts(plan),
        time.time(),
    )
    key = (proof.cluster, plan.python and plan.python.prefix, proof.asked, proof.kinds)
    stored.save(stored.record_path(planned.request.home, PROOFS, key), proof)
    return proof


def standing_proof(planned: Planned, env: Mapping[str, str]) -> Proof | None:
    """The latest proof of this very command that still holds, for some of its kinds of node."""
    cluster, python = Cluster.of(planned.request, env), planned.plan.python
    names = {kind.name for kind in cluster.slurm.kinds}
    for proof in _proofs(cluster):
        is_same = proof.asked == _asked(planned.request) and _serves(proof, python.executable if python else None)
        if is_same and set(proof.kinds) <= names and proof.holds:
            return proof
    return None


def plan_in_job(options: Options, env: Mapping[str, str]) -> Plan:
    """The plan for a job on a node: what `apply` proved for it, else the best one for this node."""
    proof = None if options.refresh else _proof_for_job(options, env)
    held = proof.plan if proof and proof.holds else None
    if held and not held.blocks:
        return held
    if proof:
        # The job may lack the MODULEPATH that led to them.
        options = replace(options, search=(*options.search, *filter(os.path.isdir, _prefixes(proof.plan))))
    planned = plan_in_full(options, env)
    plans = [held, planned.plan]
    if planned.plan.blocks and planned.request.slurm and (kind := own_kind(planned.request.slurm.kinds, env)):
        nodes = tuple(node for node in planned.request.nodes if node.name == kind.name)
        alone = replace(planned.request, nodes=nodes, unprobed={}, outdated={})
        plans.append(resolve(planned.host, alone))
    return min(filter(None, plans), key=lambda plan: len(plan.blocks))


def _proof_for_job(options: Options, env: Mapping[str, str]) -> Proof | None:
    """The newest proof that covers this job's node, flags and Python."""
    request = read_request(options, env)
    cluster, node = Cluster.of(request, env), env["SLURMD_NODENAME"]
    named = set(cluster.slurm.partitions)
    # A job on a node with no GPU, such as a build, is for the nodes that have one.
    gpus = {kind.gpu for kind in cluster.layout if kind.gres and node in kind.nodes}
    is_for_others = not gpus or (named and env.get("SLURM_JOB_PARTITION") not in named)
    fitting = [
        proof
        for proof in _proofs(cluster)
        if _answers(proof, request)
        and named <= set(proof.partitions)
        and (is_for_others or (node in proof.nodes and proof.nodes[node] in gpus))
    ]
    python, _ = locate_python(env, options.python and os.path.expanduser(options.python))
    if own := next((proof for proof in fitting if _serves(proof, python)), None):
        return own
    # Under --export=NONE the job has no environment active, and the system's Python is nobody's choice.
    is_bare = not options.python and (python is None or os.path.dirname(python) in os.defpath.split(":"))
    other = next((proof for proof in fitting if is_bare or request.consumers == ("nvcc",)), None)
    if other and (proven := other.plan.needed_python) and other.holds:
        Reporter(options.progress).note(f"this is the script that was proven for {proven.executable}")
    return other


def _proofs(cluster: Cluster) -> list[Proof]:
    """The stored proofs of this cluster, newest first."""
    found = stored.load_all(Proof, cluster.request.home, PROOFS).values()
    return sorted((proof for proof in found if proof.cluster == cluster.store.cluster), key=lambda proof: -proof.time)


def _asked(request: Request) -> Flags:
    """The flags that say what the script is to do."""
    asked = {flag: words for flag, words in request.flags.items() if flag not in _INCIDENTAL}
    # As typed, it may be a relative path.
    return asked | {"--project": ("--project", request.project.root)} if request.project else asked


def _answers(proof: Proof, request: Request) -> bool:
    """Whether the proof does all that the request asks. A pin that only `apply` was given is no obstacle."""
    asked = _asked(request)
    is_same_scope = asked.pop("--for", None) == proof.asked.get("--for")
    is_part = bool(request.consumers) and set(request.consumers) <= set(proof.plan.ready)
    return (is_same_scope or is_part) and asked.items() <= proof.asked.items()


def _serves(proof: Proof, executable: str | None) -> bool:
    """Whether the proof is for this Python. A venv's is a link to its base, so the folders are compared."""
    proven = proof.plan.python and proof.plan.python.executable
    if not (proven and executable):
        return proven == executable
    return os.path.realpath(os.path.dirname(proven)) == os.path.realpath(os.path.dirname(executable))


def _prefixes(plan: Plan) -> list[str]:
    """The folders that the plan's toolkit and compiler were found in."""
    folders = [plan.toolkit.root] if plan.toolkit else []
    if plan.compiler and plan.compiler.origin != "system":
        folders.append(os.path.dirname(os.path.dirname(plan.compiler.path)))
    return folders
