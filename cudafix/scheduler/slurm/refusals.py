"""Find the setting that answers a site's refusal, by trial: sites word their rules as they please."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from cudafix.model.cluster import OWN_FLAGS, NodeKind, Slurm, SubmitRule
from cudafix.scheduler.slurm.commands import Ended, Task, job_flags, slurm_program
from cudafix.system import child


def with_answer(refusal: Ended, kind: NodeKind, task: Task, slurm: Slurm, env: Mapping[str, str]) -> Ended:
    """The refusal, with the setting that would get the job taken."""
    passed = {flag.removeprefix("--").partition("=")[0] for flag in job_flags(kind, task, slurm, env)}
    ours = [flag for flag in OWN_FLAGS if flag in passed]
    # Sites that hand out whole nodes refuse both --gres and --mem.
    trials = (*combinations(ours, 1), *combinations([flag for flag in ours if flag in OWN_FLAGS[:3]], 2))
    if omit := next((flags for flags in trials if _is_taken_without(flags, kind, task, slurm, env)), None):
        flags = " and ".join(f"--{flag}" for flag in omit)
        way = f"It is taken without {flags}: put omit = {json.dumps(omit)} under [slurm] in the settings"
    else:
        name = kind.partition if re.fullmatch(r"[\w-]+", kind.partition) else json.dumps(kind.partition)
        way = f'What it needs goes in the settings, as srun_args = ["--account=NAME"] under [slurm.partitions.{name}]'
    return replace(refusal, failure=f"{refusal.failure}. {way}")


def _is_taken_without(omit: tuple[str, ...], kind: NodeKind, task: Task, slurm: Slurm, env: Mapping[str, str]) -> bool:
    """Whether the site would take the job, and run it on this kind of node. Nothing is queued."""
    flags = job_flags(kind, task, replace(slurm, rules=(*slurm.rules, SubmitRule(omit=omit))), env)
    answer = child.run([slurm_program("srun", env), "--test-only", *flags, "true"], env)
    placed = re.search(r" on nodes (\S+)", answer.stderr)
    return answer.ok and (placed is None or any(placed[1] in route.nodes for route in kind.routes))
