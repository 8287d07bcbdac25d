"""How much of the target this machine's GPUs can prove."""

from __future__ import annotations

from cudafix.model.host import Host
from cudafix.model.plan import Target
from cudafix.model.record import record
from cudafix.model.versions import major


@record
class Coverage:
    masks: tuple[str | None, ...] = (None,)
    """CUDA_VISIBLE_DEVICES for each run of a check, one for each kind of GPU. None leaves it alone."""
    not_run: str | None = None
    """Why nothing can be run."""
    untested: str | None = None
    """What the target has and this machine lacks."""


def coverage(target: Target, host: Host, place: str = "this machine") -> Coverage:
    """The GPUs of this machine that the checks run on, and what of the target that leaves untested.

    A device that is there is always tried, unless the code is meant for other GPUs than it.
    """
    driver = host.driver
    if not driver.has_device:
        return Coverage(not_run=f"{place} has no NVIDIA GPU")
    # Of each kind, one that no other process holds, if there is one.
    kinds = {gpu.sm: gpu for gpu in sorted(driver.usable_gpus, key=lambda gpu: (not gpu.held, -gpu.index))}
    wanted = [gpu for sm, gpu in kinds.items() if sm in target.sms or not target.sms]
    if kinds and not wanted:
        return Coverage(not_run=f"{place}'s GPU is not among the target's")
    lacking = [f"sm_{sm}" for sm in target.sms if sm not in kinds]
    if target.driver and driver.version and major(target.driver) != major(driver.version):
        lacking.append(f"driver {target.driver}")
    # A mask of our own must never show a GPU that the user's hides.
    one_at_a_time = len(kinds) > 1 and all(gpu.visible and gpu.uuid for gpu in wanted)
    masks = tuple(gpu.uuid for gpu in wanted) if one_at_a_time else (None,)
    return Coverage(masks, untested=" and ".join(lacking) or None)
