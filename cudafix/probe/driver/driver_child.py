"""Ask the driver, in a process that may hang or crash without harm.

    driver_child.py cuda LIBCUDA
    driver_child.py nvml LIBCUDA FOLDER_OF_PYNVML

It is run as a file and imports nothing of cudafix, so that it starts fast.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Callable
from typing import Any

_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76
_MODES = {1: "exclusive", 2: "prohibited", 3: "exclusive"}


def _dotted(encoded: int) -> str | None:
    return f"{encoded // 1000}.{encoded % 1000 // 10}" if encoded else None


def ask_cuda(path: str) -> dict[str, Any]:
    cuda = ctypes.CDLL(path)
    version, count = ctypes.c_int(), ctypes.c_int()
    # A stub that someone made by hand may have nothing but cuInit.
    with contextlib.suppress(AttributeError):
        cuda.cuDriverGetVersion(ctypes.byref(version))
    status = cuda.cuInit(0)
    gpus = []
    with contextlib.suppress(AttributeError):
        if status == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0:
            gpus = [_cuda_gpu(cuda, index) for index in range(count.value)]
    return {"status": status, "cuda": _dotted(version.value), "gpus": gpus}


def _cuda_gpu(cuda: ctypes.CDLL, index: int) -> dict[str, Any]:
    device = ctypes.c_int()
    cuda.cuDeviceGet(ctypes.byref(device), index)

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        cuda.cuDeviceGetAttribute(ctypes.byref(value), number, device)
        return value.value

    name, raw = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.cuDeviceGetName(name, len(name), device)
    # The first version of the call names the parent GPU of a MIG slice, as NVML does.
    has_uuid = hasattr(cuda, "cuDeviceGetUuid") and cuda.cuDeviceGetUuid(raw, device) == 0
    parts = (raw.raw[start:end].hex() for start, end in ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16)))
    major = attribute(_CAPABILITY_MAJOR)
    return {
        "index": index,
        "name": name.value.decode(errors="replace"),
        "uuid": "GPU-" + "-".join(parts) if has_uuid else None,
        "capability": f"{major}.{attribute(_CAPABILITY_MINOR)}" if major else None,
        "compute_mode": _MODES.get(attribute(_COMPUTE_MODE), "default"),
    }


def ask_nvml(libcuda: str, module_folder: str) -> dict[str, Any]:
    sys.path.append(module_folder)
    import pynvml

    def optional(query: Callable[..., Any], *arguments: object) -> Any:
        """A query's answer, or None. Old drivers, WSL and lost GPUs refuse single queries."""
        try:
            return query(*arguments)
        except pynvml.NVMLError:
            return None

    # NVML loads libcuda by name for some answers, and dies if that finds a stub.
    with contextlib.suppress(OSError):
        ctypes.CDLL(libcuda or "libcuda.so.1")
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return {"status": error.value}
    gpus = []
    for index in range(optional(pynvml.nvmlDeviceGetCount) or 0):
        if (handle := optional(pynvml.nvmlDeviceGetHandleByIndex, index)) is None:
            continue
        capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
        mode = _MODES.get(optional(pynvml.nvmlDeviceGetComputeMode, handle), "default")
        holders = (mode == "exclusive" and optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)) or []
        # The MPS server holds the GPU in order to share it, and NVML lists it as it does any process.
        names = (optional(pynvml.nvmlSystemGetProcessName, holder.pid) or "" for holder in holders)
        mps = any(os.path.basename(name).startswith("nvidia-cuda-mps") for name in names)
        gpu = {
            "index": index,
            "name": optional(pynvml.nvmlDeviceGetName, handle) or "an NVIDIA GPU",
            "uuid": optional(pynvml.nvmlDeviceGetUUID, handle),
            "capability": "{}.{}".format(*capability) if capability and capability[0] else None,
            "compute_mode": mode,
            "mig": bool((optional(pynvml.nvmlDeviceGetMigMode, handle) or [0])[0]),
            "held": bool(holders) and not mps,
            "mps": mps,
        }
        gpus.append(gpu)
    return {
        "status": 0,
        "version": optional(pynvml.nvmlSystemGetDriverVersion),
        "cuda": _dotted(optional(pynvml.nvmlSystemGetCudaDriverVersion_v2) or 0),
        "gpus": gpus,
    }


if __name__ == "__main__":
    question: Callable[..., dict[str, Any]] = ask_cuda if sys.argv[1] == "cuda" else ask_nvml
    try:
        reply = question(*sys.argv[2:])
    except (OSError, AttributeError) as failure:
        reply = {"error": str(failure)}
    print(f"\ncudafix-answer:{json.dumps(reply)}", flush=True)  # As system/answers.py reads it.
    # Unloading the driver can take longer than all the rest.
    os._exit(0)
