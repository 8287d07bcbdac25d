"""Which GPUs a driver branch supports, for a target that flags describe and that so may not exist."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.data import fact
from cudafix.model.arch import TEGRA
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import Fix
from cudafix.model.versions import major
from cudafix.resolve.context import Context

_CAUSE = "driver-lacks-gpu"
_FIX = Fix.by_user("Give --driver and --gpu as nvidia-smi shows them on the target machine.")


def _why_unsupported(branch: int, sm: int) -> str | None:
    last = fact("last_driver_branch").get(str(sm))
    if last and branch > last:
        return f"sm_{sm} needs driver {last} or older"
    first = fact("first_driver_branch").get(str(sm), 0)
    return f"sm_{sm} needs driver {first} or newer" if branch < first else None


def _unsupported(context: Context) -> list[str]:
    target = context.target
    if not (target.driver and (context.request.driver or context.request.gpus)) or target.local:
        return []
    # A Jetson's driver has numbers of its own.
    reasons = (_why_unsupported(major(target.driver), sm) for sm in target.sms if sm not in TEGRA)
    return list(filter(None, reasons))


def _is_impossible(context: Context) -> bool:
    """Whether the named driver supports none of the GPUs. Short of that, it may be the oldest of several machines'."""
    return bool(context.request.driver) and 0 < len(_unsupported(context)) == len(context.target.sms)


def branch_obstacle(context: Context) -> Block | None:
    if not _is_impossible(context):
        return None
    proof = tuple(f"{reason}." for reason in _unsupported(context))
    return Block.of(_CAUSE, f"driver {context.target.driver} does not support that GPU", _FIX, proof)


def branch_findings(context: Context) -> Iterator[Finding]:
    if not _is_impossible(context):
        for reason in _unsupported(context):
            message = f"Driver {context.target.driver} cannot run every GPU of the target: {reason}."
            yield Finding.of(_CAUSE, "warning", message, _FIX)
