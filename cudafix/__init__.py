"""Turn a broken CUDA environment into a working one with no root, and prove it."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from cudafix.api.activate import Activation as Activation, activate as activate
    from cudafix.api.apply import Applied as Applied, PixiOptions as PixiOptions, apply_fix as apply_fix
    from cudafix.api.clean import Cleaned as Cleaned, clean_home as clean_home
    from cudafix.api.cluster.publish import probe_nodes as probe_nodes
    from cudafix.api.cluster.queued import cancel_jobs as cancel_jobs
    from cudafix.api.emit import (
        plan_to_serve as plan_to_serve,
        planned_environment as planned_environment,
        write_env_file as write_env_file,
        write_kernel as write_kernel,
        write_modulefile as write_modulefile,
        write_script as write_script,
    )
    from cudafix.api.example import copy_example as copy_example
    from cudafix.api.explain import explain_log as explain_log, explain_text as explain_text
    from cudafix.api.inspect import inspect_binary as inspect_binary
    from cudafix.api.install import InstallOptions as InstallOptions, install_packages as install_packages
    from cudafix.api.plan import make_plan as make_plan, plan_matrix as plan_matrix, probe_host as probe_host
    from cudafix.api.repair import undo_repair as undo_repair
    from cudafix.api.verify import verify_plan as verify_plan
    from cudafix.inputs.options import Options as Options, RepairOptions as RepairOptions
    from cudafix.inputs.snapshot_file import read_snapshot as read_snapshot
    from cudafix.model.binary import Inspection as Inspection
    from cudafix.model.cause import Cause as Cause
    from cudafix.model.change import Repair as Repair
    from cudafix.model.errors import (
        BlockedError as BlockedError,
        CudafixError as CudafixError,
        InputError as InputError,
    )
    from cudafix.model.finding import Finding as Finding
    from cudafix.model.fix import Action as Action
    from cudafix.model.host import Host as Host
    from cudafix.model.installation import Installation as Installation
    from cudafix.model.packages import PackageCheck as PackageCheck, PackageVerdict as PackageVerdict
    from cudafix.model.plan import Plan as Plan
    from cudafix.model.report import Check as Check, NodeReport as NodeReport, Report as Report
    from cudafix.verify import VerifyOptions as VerifyOptions

# Imported on first use, so that a command loads only what it needs.
_EXPORTS = {
    "api.activate": ("Activation", "activate"),
    "api.apply": ("Applied", "PixiOptions", "apply_fix"),
    "api.clean": ("Cleaned", "clean_home"),
    "api.cluster.publish": ("probe_nodes",),
    "api.cluster.queued": ("cancel_jobs",),
    "api.emit": (
        "plan_to_serve",
        "planned_environment",
        "write_env_file",
        "write_kernel",
        "write_modulefile",
        "write_script",
    ),
    "api.example": ("copy_example",),
    "api.explain": ("explain_log", "explain_text"),
    "api.inspect": ("inspect_binary",),
    "api.install": ("InstallOptions", "install_packages"),
    "api.plan": ("make_plan", "plan_matrix", "probe_host"),
    "api.repair": ("undo_repair",),
    "api.verify": ("verify_plan",),
    "inputs.options": ("Options", "RepairOptions"),
    "inputs.snapshot_file": ("read_snapshot",),
    "model.binary": ("Inspection",),
    "model.cause": ("Cause",),
    "model.change": ("Repair",),
    "model.errors": ("BlockedError", "CudafixError", "InputError"),
    "model.finding": ("Finding",),
    "model.fix": ("Action",),
    "model.host": ("Host",),
    "model.installation": ("Installation",),
    "model.packages": ("PackageCheck", "PackageVerdict"),
    "model.plan": ("Plan",),
    "model.report": ("Check", "NodeReport", "Report"),
    "verify": ("VerifyOptions",),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"cudafix.{module}"), name)
    raise AttributeError(f"module 'cudafix' has no attribute {name!r}")
