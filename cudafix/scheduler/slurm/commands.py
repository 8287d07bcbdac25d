"""Slurm's programs, the environment that they run in, and the flags that ask for one kind of node."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from cudafix.model.cluster import NodeKind, Slurm, Waiting
from cudafix.model.errors import CudafixError, InputError
from cudafix.model.record import record
from cudafix.system import child

STARTED = "cudafix-job-started on "
"""What a job prints first, before its node's name. It tells a job that runs from one that waits."""
_OWN_GPU_FLAG = re.compile(r"--gres(=|$)|--gpus|-G|--tres-per")
_CLUSTER_FLAG = re.compile(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)")
# srun reads only the first spelling of these, and sbatch only the second.
_PREFIXES = ("SLURM_", "SBATCH_", "SALLOC_")
_BILLING = ("ACCOUNT", "QOS", "RESERVATION", "WCKEY")
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
# These would filter an answer, or send our job where the user's own go.
_DEFAULTS = r"S(INFO|QUEUE|CANCEL|BATCH|ALLOC)_|SLURM_(EXPORT_ENV|LABELIO|PARTITION)$|SRUN_EXPORT_ENV"


@record
class Task:
    """What a job is to run, and the time and memory that it asks for."""

    purpose: str
    command: Sequence[str]
    stdin: str
    minutes: int
    megabytes: int | None = None

    def minutes_on(self, kind: NodeKind) -> int:
        return min(self.minutes, kind.minutes or self.minutes)


@record
class Ended:
    """How a job came out, or that it is still waiting."""

    stdout: str = ""
    failure: str | None = None
    refused: bool = False
    """Slurm or the site would not take it."""
    waiting: Waiting | None = None


def slurm_program(name: str, env: Mapping[str, str]) -> str:
    folders = filter(os.path.isabs, env.get("PATH", "").split(":"))
    if path := shutil.which(name, path=":".join(folders)):
        return path
    hint = "For another scheduler, run cudafix probe > FILE in a job, then give --host FILE."
    raise InputError(f"Slurm's {name} is not on PATH", hint)


def slurm_environment(env: Mapping[str, str], slurm: Slurm) -> dict[str, str]:
    """The environment for Slurm's programs: aimed at one cluster, and outside any job that we may be in.

    Inside an allocation, srun would run on the current node whatever partition it is given.
    """
    in_job = "SLURM_JOB_ID" in env or "SLURM_JOBID" in env
    dropped = re.compile(_DEFAULTS + (r"|SLURMD?_|SRUN_|PMIX?_" if in_job else ""))
    kept = {name: value for name, value in env.items() if name in _SITE_VARIABLES or not dropped.match(name)}
    kept.pop("CUDA_VISIBLE_DEVICES", None)
    kept |= {f"SLURM_{name}": value for name in _BILLING if (value := _any_spelling(env, name))}
    by_flag = _CLUSTER_FLAG.findall(" ".join(word for rule in slurm.rules for word in rule.args))
    if cluster := (by_flag[-1] if by_flag else _any_spelling(env, "CLUSTERS")):
        if "," in cluster or cluster.lower() == "all":
            raise InputError(f"cudafix plans for one cluster, not for {cluster}", "Name one in SLURM_CLUSTERS.")
        kept["SLURM_CLUSTERS"] = cluster
    return kept


def _any_spelling(env: Mapping[str, str], name: str) -> str | None:
    return next(filter(None, (env.get(prefix + name, "").strip() for prefix in _PREFIXES)), None)


def job_flags(kind: NodeKind, task: Task, slurm: Slurm, env: Mapping[str, str]) -> list[str]:
    """The flags for srun or sbatch: our defaults, then the site's and the user's, then those that must hold."""
    theirs, omitted = slurm.args_for(kind), slurm.omitted_for(kind)
    defaults = {name.lower(): env.get(f"SLURM_{name}") for name in _BILLING}
    defaults["time"] = str(task.minutes_on(kind))
    if not any(map(_OWN_GPU_FLAG.match, theirs)):
        defaults["gres"] = kind.gres
    # A site that lists no GPUs hands out whole nodes, and may refuse --mem.
    has_room = task.megabytes and kind.gres and kind.megabytes > 2 * task.megabytes
    if has_room and not any(flag.startswith("--mem") for flag in theirs):
        defaults["mem"] = f"{task.megabytes}M"
    avoided = (*kind.others, *(() if kind.must_wake else kind.asleep))
    place = {"exclude": ",".join(avoided), "partition": kind.partition, "nodes": "1", "ntasks": "1"}

    def flags(values: Mapping[str, str | None]) -> list[str]:
        return [f"--{name}={value}" for name, value in values.items() if value and name not in omitted]

    return [*flags(defaults), *theirs, *flags(place)]


def started_job(kind: NodeKind, stdout: str) -> Ended:
    """The outcome of a job that ran. A site may have sent it to a node of another kind, where it shows nothing."""
    node = stdout.partition(STARTED)[2].partition("\n")[0]
    known = {name for route in kind.routes for name in route.nodes}
    if node and known and node not in known:
        way = f"Steer it with srun_args under [slurm.partitions.{kind.partition}] in the settings"
        return Ended(failure=f"the job was sent to {node}, which is not one of its nodes. {way}")
    return Ended(stdout)


def slurm_complaint(stderr: str) -> str | None:
    """What Slurm and the site said, on one line and without Slurm's prefixes."""
    prefix = r"^((srun|sbatch|sinfo|squeue|slurmstepd|slurm_\w+|error|fatal|Unable to allocate resources): ?)+"
    lines = (re.sub(prefix, "", line.strip()).strip() for line in stderr.splitlines() if "PMIx" not in line)
    # Sites frame their words with rows of dashes or stars.
    said = dict.fromkeys(line.rstrip(".") for line in lines if any(map(str.isalnum, line)))
    return "; ".join(said)[:1000] or None


def ask_slurm(name: str, flags: Sequence[str], env: Mapping[str, str], timeout: float | None = None) -> str:
    """The output of one of Slurm's programs that has to succeed."""
    answer = child.run([slurm_program(name, env), *flags], env, timeout)
    if not answer.ok:
        reason = answer.failure or slurm_complaint(answer.stderr) or answer.complaint
        raise CudafixError(f"Slurm does not answer: {reason}", "Try later, or name the target: --driver and --gpu.")
    return answer.stdout
