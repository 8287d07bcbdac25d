"""Turn the numbers in a message into facts, and into clues that rank its causes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from cudafix.data import load
from cudafix.data.libraries import LIBRARIES
from cudafix.data.tables import Tables
from cudafix.model.arch import Arch
from cudafix.model.host import Host
from cudafix.model.versions import major, release, short

Values = Mapping[str, str]


def clues_from(tables: Tables, values: Values) -> set[str]:
    found = set()
    if (
        "sm" in values
        and _was_dropped(tables, values["sm"])
        and not _came_after(tables, values["sm"], values.get("cuda"))
    ):
        found.add("arch-was-dropped")
        # Toolkits older than Pascal are still found on PATH, and reject these codes in the same words.
        if "cuda" not in values and Arch.parse(values["sm"]).sm >= 60:
            found.add("arch-once-new")
    if "nvcc_cuda" in values and "torch_cuda" in values:
        found.add(
            "same-cuda-major" if major(values["nvcc_cuda"]) == major(values["torch_cuda"]) else "other-cuda-major"
        )
        if major(values["torch_cuda"]) > major(values["nvcc_cuda"]):
            found.add("torch-newer-than-nvcc")
    if "cuda" in values:
        found.add("cuda-13" if major(values["cuda"]) >= 13 else "before-cuda-13")
        if "gcc" in values and (row := tables.release_of(values["cuda"])):
            found.add("gcc-over-limit" if int(values["gcc"]) > row.max_gcc else "gcc-within-limit")
    if values.get("library", "cudart") != "cudart":
        found.add("not-the-runtime")
        if LIBRARIES[values["library"]].ships_with == "nothing":
            found.add("released-apart")
    return found


def facts_for(tables: Tables, cause: str, values: Values, host: Host | None) -> Iterator[str]:
    if cause.startswith("ptx-too-new") or cause == "triton-ptxas-unusable":
        yield from _ptx(tables, values, "this driver" if cause == "ptx-too-new-for-driver" else "this ptxas")
    if "sm" in values and ("arch" in cause or "ptxas" in cause):
        yield from _architecture(tables, values["sm"], values.get("cuda"))
    if cause == "driver-too-old" and "driver_code" in values:
        code = int(values["driver_code"])
        yield f"{code} means that the driver supports up to CUDA {code // 1000}.{code % 1000 // 10}."
    if "name" in values and not cause.startswith("not-env-"):
        yield from _name(values)
    if "library" in values and not cause.startswith("not-env-"):
        yield f"It is part of {LIBRARIES[values['library']].label}."
    if cause == "gcc-too-new":
        yield from _gcc(tables, values)
    if cause == "libstdcxx-too-old" and "glibcxx" in values:
        yield from _glibcxx(values["glibcxx"])
    if cause.startswith("torch-nvcc") and "nvcc_cuda" in values and "torch_cuda" in values:
        yield f"nvcc is CUDA {values['nvcc_cuda']}; torch was built with {values['torch_cuda']}."
    if cause == "nvjitlink-shadowed" and "jitlink" in values:
        yield f"The symbol is in the nvJitLink of CUDA {values['jitlink'][:2]}.{values['jitlink'][2:]} and newer."
    if cause == "cudnn-version-conflict" and "loaded" in values and "wanted" in values:
        yield f"cuDNN {values['loaded']} was loaded; the framework was built for {values['wanted']}."
    if cause in ("mixed-cuda-major-wheels", "cuda-library-not-found") and "so_major" in values:
        yield _wanted_major(tables, values["so_major"], host)


def _name(values: Values) -> Iterator[str]:
    if "header" in values:
        yield f"{values['name']} is declared in <{values['header']}>."
    elif "std" in values:
        yield f"{values['name']} came with C++{values['std']}."
    elif "last_cuda" in values:
        yield f"The last CUDA with {values['name']} is {values['last_cuda']}."


def _glibcxx(number: str) -> Iterator[str]:
    if gcc := load("explain/history")["gcc_of_glibcxx"].get(number):
        yield f"GLIBCXX_3.4.{number} came with gcc {gcc}."


def _ptx(tables: Tables, values: Values, reader: str) -> Iterator[str]:
    if "ptx" not in values:
        return
    writers = _releases_of_ptx(tables, values["ptx"])
    text = f"PTX {values['ptx']} " + (f"is CUDA {' or '.join(writers)}" if writers else "was given")
    if limit := values.get("ptx_limit"):
        readers = _releases_of_ptx(tables, limit)
        text += f"; {reader} reads up to {limit}" + (f" (CUDA {readers[-1]})" if readers else "")
    yield text + "."


def _releases_of_ptx(tables: Tables, ptx: str) -> list[str]:
    old = load("explain/history")["cuda_of_old_ptx"]
    return [old[ptx]] if ptx in old else [row.cuda for row in tables.releases if row.ptx == ptx]


def _releases_with(tables: Tables, code: str) -> list[str]:
    return [row.cuda for row in tables.releases if row.has_toolkit and code in row.gpu_codes.split()]


def _was_dropped(tables: Tables, code: str) -> bool:
    newest = tables.releases[-1]
    lowest = min(Arch.parse(known).sm for known in newest.gpu_codes.split())
    return Arch.parse(code).sm < lowest or (bool(_releases_with(tables, code)) and code not in newest.gpu_codes.split())


def _came_after(tables: Tables, code: str, cuda: str | None) -> bool:
    """Whether a code is newer than a release. Some, such as sm_101, came and went, so it can also be older."""
    known = _releases_with(tables, code)
    return bool(cuda and known and known[0] != tables.releases[0].cuda and release(cuda) < release(known[0]))


def _architecture(tables: Tables, code: str, cuda: str | None) -> Iterator[str]:
    known = _releases_with(tables, code)
    if known and _was_dropped(tables, code) and not _came_after(tables, code, cuda):
        yield f"The last CUDA that builds sm_{code} is {known[-1]}."
    elif known and known[0] != tables.releases[0].cuda:
        yield f"sm_{code} needs CUDA {known[0]} or newer."


def _gcc(tables: Tables, values: Values) -> Iterator[str]:
    if "gcc_limit" in values:
        limit = int(values["gcc_limit"])
        newer = next((row.cuda for row in tables.releases if row.max_gcc > limit), None)
        yield f"This nvcc takes gcc up to {limit}" + (
            f"; gcc {limit + 1} needs CUDA {newer} or newer." if newer else "."
        )
    elif "gcc-over-limit" in clues_from(tables, values) and (row := tables.release_of(values["cuda"])):
        yield f"CUDA {row.cuda} takes gcc up to {row.max_gcc}; these headers are gcc {values['gcc']}'s."


def _wanted_major(tables: Tables, number: str, host: Host | None) -> str:
    text = f"The library belongs to CUDA {number}"
    if driver := tables.lowest_driver(number):
        text += f", which needs driver {driver} or newer"
    torch = host and host.python and host.python.torch
    if torch and torch.cuda and release(torch.cuda)[0] != int(number):
        text += f"; the installed torch brings CUDA {short(torch.cuda)}"
    return text + "."
