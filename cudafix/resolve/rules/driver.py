"""What is wrong with the driver or the GPUs themselves, which no script can put right."""

from __future__ import annotations

from collections.abc import Iterator

from cudafix.model import driver as codes
from cudafix.model.driver import Driver, Gpu
from cudafix.model.finding import Block, Finding
from cudafix.model.fix import Fix
from cudafix.resolve.context import Context
from cudafix.resolve.rules.driver_branches import branch_findings, branch_obstacle

_BY_STATUS: dict[int | None, tuple[str, str]] = {
    codes.CUDA_FABRIC_NOT_READY: ("fabric-manager-not-running", "start nvidia-fabricmanager"),
    codes.CUDA_UNKNOWN: ("driver-stuck-after-suspend", "reload the nvidia_uvm module, or reboot"),
    None: ("driver-unresponsive", "check nvidia-smi and the kernel log; a reboot usually clears it"),
}


def driver_obstacle(context: Context) -> Block | None:
    """The block of every consumer, if the target's driver cannot work."""
    driver = context.host.driver
    if not context.target.local:
        return branch_obstacle(context)
    if driver.state == "library-mismatch":
        library = next((lib.version for lib in driver.libraries if lib.kind == "driver" and lib.version), None)
        known = library and driver.version and library != driver.version
        proof = (f"The kernel module is {driver.version} and libcuda is {library}.",) if known else ()
        headline = "the driver's libraries and its kernel module differ in version"
        return Block.of("driver-library-mismatch", headline, Fix.by_admin("reboot, or reload the module"), proof)
    if driver.state == "module-not-loaded":
        headline = "an NVIDIA card is present, but its kernel module is not loaded"
        fix = "run modprobe nvidia, after rebuilding the module if the kernel is new"
        fix += "; if dmesg then says that the driver ignores the GPU, install the branch that it names"
        return Block.of("kernel-module-not-loaded", headline, Fix.by_admin(fix))
    return _failed_init(driver) if driver.state == "failed" else None


def _failed_init(driver: Driver) -> Block:
    library = next(library for library in driver.libraries if library.kind == "driver")
    cause, fix = _BY_STATUS.get(library.status, ("driver-init-failed", "check nvidia-smi and /dev/nvidia*"))
    if library.status == codes.CUDA_NO_DEVICE and any(gpu.mig for gpu in driver.gpus):
        fix = "create a MIG instance, or turn MIG off"
    what = f"cuInit returns {library.status}" if library.status else library.error
    return Block.of(cause, "the driver does not start", Fix.by_admin(fix), (f"{library.path}: {what}",))


def driver_findings(context: Context) -> Iterator[Finding]:
    yield from _unknown_target(context)
    yield from branch_findings(context)
    driver = context.host.driver
    if context.target.local and driver.state == "no-driver":
        yield _no_library(context)
    if driver.state == "hidden" and not (context.request.nodes or context.request.driver):
        mask = context.env.get("CUDA_VISIBLE_DEVICES", "")
        numbers = ", ".join(str(gpu.index) for gpu in driver.gpus)
        message = f"CUDA_VISIBLE_DEVICES={mask!r} hides every GPU; this machine has GPU {numbers}."
        fix = "Unset or correct it yourself. cudafix leaves it alone, as a scheduler may have set it."
        yield Finding.of("cuda-visible-devices-wrong", "error", message, Fix.by_user(fix))
    elif context.target.local:
        yield from _compute_modes(driver.usable_gpus)


def _no_library(context: Context) -> Finding:
    system = context.host.system
    message = "An NVIDIA GPU is present, but no libcuda.so.1 of its driver was found."
    if system.container:
        fix = "Start the container with its GPU option (docker --gpus all, apptainer --nv)."
        return Finding.of("container-driver-not-mounted", "error", message, Fix.by_user(fix))
    fix = "Put the driver's folder on LD_LIBRARY_PATH, or have an admin install the NVIDIA driver."
    return Finding.of("driver-not-installed", "error", message, Fix.by_admin(fix))


def _unknown_target(context: Context) -> Iterator[Finding]:
    target, driver = context.target, context.host.driver
    unknown = [name for name, known in (("driver", target.cuda), ("GPU", target.sms)) if not known]
    if unknown and not (target.local and driver.has_device and not driver.working_library):
        here = "This machine has no NVIDIA GPU, so the" if target.local and not driver.has_device else "The"
        message = f"{here} target's {' and '.join(unknown)} {'are' if len(unknown) > 1 else 'is'} unknown."
        yield Finding.of(
            "target-unknown", "note", message, Fix.by_user("Name the target with --driver and --gpu, or --host.")
        )
    if target.local and not driver.has_device and any(lib.kind == "driver" for lib in driver.libraries):
        message = "The driver's libraries are installed, but it sees no GPU. That is usual on a login node."
        fix = "If this machine should have a GPU, have an admin load the nvidia kernel module."
        yield Finding.of("kernel-module-not-loaded", "note", message, Fix.by_admin(fix))


def _compute_modes(gpus: tuple[Gpu, ...]) -> Iterator[Finding]:
    taken = [gpu for gpu in gpus if gpu.held or gpu.compute_mode == "prohibited"]
    free = [gpu for gpu in gpus if gpu not in taken]
    if taken:
        states = (f"GPU {gpu.index} is {'held by another process' if gpu.held else 'prohibited'}" for gpu in taken)
        message = f"{'; '.join(states)}, and its compute mode lets no one else in."
        fix = "Wait for the process that holds it, or ask for another GPU."
        if free:
            # By UUID: CUDA and NVML may number the GPUs differently.
            names = ",".join(gpu.uuid or str(gpu.index) for gpu in free)
            fix = f"Use free GPU {', '.join(str(gpu.index) for gpu in free)}: export CUDA_VISIBLE_DEVICES={names}"
        yield Finding.of(
            "exclusive-compute-mode", "error" if gpus[0] in taken else "warning", message, Fix.by_user(fix)
        )
    elif any(gpu.compute_mode == "exclusive" and not gpu.mps for gpu in gpus):
        message = "The GPU is in exclusive mode: only one process can use it at a time."
        yield Finding.of("exclusive-compute-mode", "note", message, Fix.by_user("Give each process its own GPU."))
