"""What the site's and the user's settings files say."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from cudafix.model.cluster import SubmitRule
from cudafix.model.record import record


@record
class Settings:
    search: tuple[str, ...] = ()
    preferred_toolkits: tuple[str, ...] = ()
    """Versions or paths, best first."""
    banned_toolkits: tuple[str, ...] = ()
    use_modules: bool = True
    module_names: tuple[str, ...] = ()
    srun_args: tuple[str, ...] = ()
    omitted_flags: tuple[str, ...] = ()
    gpu_rules: tuple[SubmitRule, ...] = ()
    partition_rules: tuple[SubmitRule, ...] = ()
    site_snapshots: tuple[str, ...] = ()
    """Folders that `probe --slurm` filled."""
    queue_wait: int = 60
    snapshot_days: int = 14
    ignored_packages: tuple[str, ...] = ()
    gpus: dict[str, str] = field(default_factory=dict)
    """Compute capabilities, by GPU name."""
    releases: tuple[dict[str, Any], ...] = ()
    """Rows that add to, or amend, the table of CUDA releases."""
