"""Import one package, load its libraries, and hand its GPU code to the driver. No kernel is launched.

    load.py JOB.json

It runs in the served Python, which may be 3.7, and writes report.json beside the job.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import sys
import traceback
from typing import Any


def is_mapped(path: str) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return os.fsencode(os.path.realpath(path)) in maps.read()


def load_library(library: dict[str, Any]) -> None:
    module = library["module"] or ""
    parent, _, name = module.rpartition(".")
    if parent:
        # It may be what brings in the libraries that this one needs.
        importlib.import_module(parent)
    if hasattr(ctypes.CDLL(library["path"]), "PyInit_" + name):
        importlib.import_module(module)


def load_libraries(libraries: list[dict[str, Any]]) -> None:
    """Loads the essential ones; else the first that loads, unless importing has loaded one.

    Two builds of one extension, such as for the CPU and for CUDA, may abort a process that loads both.
    """
    for library in libraries:
        if library["essential"]:
            load_library(library)
    if any(is_mapped(library["path"]) for library in libraries):
        return
    for library in libraries:
        try:
            load_library(library)
            return
        except (ImportError, OSError):
            if library is libraries[-1]:
                raise


def load_code(pieces: list[list[Any]]) -> dict[str, Any]:
    """Returns the driver's status for each fat binary, or why the GPU could not be used."""
    # Otherwise the driver puts off loading each kernel until its first launch.
    os.environ["CUDA_MODULE_LOADING"] = "EAGER"
    device, context, module = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        status = (
            cuda.cuInit(0)
            or cuda.cuDeviceGet(ctypes.byref(device), 0)
            or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
            or cuda.cuCtxSetCurrent(context)
        )
    except (AttributeError, OSError) as error:
        return {"no_device": str(error)}
    if status:
        return {"no_device": f"the driver gave error {status}"}
    statuses = []
    for path, start, size in pieces:
        with open(path, "rb") as file:
            file.seek(start)
            statuses.append(cuda.cuModuleLoadData(ctypes.byref(module), ctypes.create_string_buffer(file.read(size))))
        if statuses[-1] == 0:
            cuda.cuModuleUnload(module)
    return {"statuses": statuses}


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        job = json.load(file)
    report_path = os.path.join(os.path.dirname(sys.argv[1]), "report.json")
    sys.path[:1] = job["first_on_path"]
    del sys.argv[1:]
    try:
        for name in job["modules"]:
            importlib.import_module(name)
        load_libraries(job["libraries"])
        for name in job["opens"]:
            ctypes.CDLL(name)
        report = load_code(job["code"]) if job["code"] else {"statuses": []}
    except BaseException as error:
        traceback.print_exc()
        report = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
    with open(report_path, "w", encoding="utf-8") as file:
        json.dump(report, file)
    sys.stdout.flush()
    # A package's threads and exit handlers must not hold up the answer.
    os._exit(0)


if __name__ == "__main__":
    main()
