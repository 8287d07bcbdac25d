"""A cluster: what its modules give, and the kinds of node that Slurm has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from fnmatch import fnmatchcase

from cudafix.model.libraries import LibraryCopy
from cudafix.model.python import TorchModule
from cudafix.model.record import record
from cudafix.model.toolchain import Compiler, Nvcc, Toolkit


@record
class ModuleFinds:
    toolkits: tuple[Toolkit, ...] = ()
    nvccs: tuple[Nvcc, ...] = ()
    compilers: tuple[Compiler, ...] = ()
    failures: dict[str, str] = field(default_factory=dict)
    """The modules that did not load, and why."""
    libraries: tuple[LibraryCopy, ...] = ()
    torches: tuple[TorchModule, ...] = ()


@record
class NodeKind:
    """The nodes of one partition that have the same GPU, as far as Slurm can tell."""

    name: str
    partition: str
    gres: str | None = None
    """What asks for one of its GPUs; None if Slurm lists none."""
    others: tuple[str, ...] = ()
    """The nodes of other kinds that its job could land on."""
    minutes: int | None = None
    """The partition's time limit."""
    megabytes: int = 0
    unavailable: str | None = None
    """Why no job could start there, if Slurm already says so."""
    hidden: bool = False
    """sinfo does not show its partition to this user, so only --partition asks for it."""
    gpu: str | None = None
    """Its GPU type, or the features that name one, joined by +. None if nothing tells the type."""
    nodes: tuple[str, ...] = ()
    asleep: tuple[str, ...] = ()
    """Those of its nodes that are powered down, and that a job would boot."""
    must_wake: bool = False
    """None of its other nodes is up."""
    fallbacks: tuple[NodeKind, ...] = ()
    """The same kind in other partitions, to turn to if the site refuses this one."""

    @property
    def routes(self) -> tuple[NodeKind, ...]:
        return (self, *self.fallbacks)

    def is_among(self, partitions: Sequence[str]) -> bool:
        """Whether these partitions ask for it. None at all stands for every one that shows GPUs."""
        return self.partition in partitions if partitions else bool(self.gres) and not self.hidden

    def stands_for(self, other: NodeKind) -> bool:
        """Whether a job here shows as much of the other kind as one there would.

        Where Slurm does not tell the GPU type, only a part of the other's nodes can.
        """
        if (self.gpu, self.gres) != (other.gpu, other.gres) or not self.nodes:
            return self == other
        return not set(self.nodes).isdisjoint(other.nodes) if self.gpu else set(self.nodes) <= set(other.nodes)


@record
class SubmitRule:
    """What a site wants of a job: of all, or of those for some partitions or one GPU type."""

    args: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    """Which of OWN_FLAGS to leave out."""
    partition: str | None = None
    """A name, or a pattern with * and ?."""
    gpu: str | None = None

    def covers(self, kind: NodeKind) -> bool:
        if self.partition:
            return fnmatchcase(kind.partition, self.partition)
        return self.gpu is None or self.gpu.lower() in (kind.gpu or "").lower().split("+")


OWN_FLAGS = ("partition", "gres", "mem", "time", "exclude")
"""The flags of srun that cudafix passes unless a rule leaves them out."""


@record
class Waiting:
    """A job that `apply --submit` has left in the queue."""

    node: str
    """The name of its kind of node."""
    job: str
    purpose: str
    state: str
    """As squeue gives it, with the reason if it is pending."""

    @property
    def text(self) -> str:
        return f"job {self.job} is {self.state}"


@record
class Slurm:
    """How to reach the nodes that a plan is for."""

    kinds: tuple[NodeKind, ...] = ()
    rules: tuple[SubmitRule, ...] = ()
    """In the order that their arguments are passed, so that the last wins."""
    wait: int = 60
    """The seconds that a job may stand in the queue."""
    wake: bool = False
    submit: bool = False
    """Jobs are left in the queue, for a later run to collect."""
    partitions: tuple[str, ...] = ()
    """Those that were asked for by name."""
    waiting: tuple[Waiting, ...] = ()
    """The probes that are still in the queue."""

    def args_for(self, kind: NodeKind) -> list[str]:
        return [word for rule in self.rules if rule.covers(kind) for word in rule.args]

    def omitted_for(self, kind: NodeKind) -> set[str]:
        return {flag for rule in self.rules if rule.covers(kind) for flag in rule.omit}
