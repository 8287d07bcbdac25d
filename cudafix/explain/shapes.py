"""Read the name in a line such as `undefined symbol: NAME`, and work out from the tables what it belongs to.

Each reader takes a line, and gives the signature that it is a case of, with the values that a cure needs.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping

from cudafix.data import load
from cudafix.data.libraries import (
    LIBRARIES,
    CudaLibrary,
    library_of_cmake_target,
    library_of_file,
    library_of_header,
    library_of_symbol,
)

Reading = tuple[str, dict[str, str]]
# As compilers, Python and web pages quote a name.
_QUOTE = "['\"`\u2018\u2019\u201c\u201d]"
_NAME = rf"{_QUOTE}?([\w:]+){_QUOTE}?"
_MODULE = rf"{_QUOTE}?([\w.]+){_QUOTE}?"
_TORCH_NAMESPACE = re.compile(r"_Z(?:T[VIS]|GV|Z)?N?[KR]{0,2}(?:2at|3c10|4c10d|5torch|6caffe2)|(?:at|c10|torch)::")
_SYSTEM_HEADER = re.compile(r"/usr/include/|/include/c\+\+/|/lib/gcc/")


def header(line: str) -> Reading | None:
    found = re.search(
        rf"([\w./+-]+\.(?:h|hpp|cuh)){_QUOTE}?\s*:?\s*(?:No such file|(?:file )?not found)"
        rf"|open (?:source|include) file:?\s*{_QUOTE}([\w./+-]+)",
        line,
    )
    name = (found[1] or found[2]) if found else ""
    if re.match("THC?/", name):
        return "gone-from-torch", {}
    if re.fullmatch(load("explain/names")["newer_header"], name):
        return "newer-toolkit-header", {}
    if re.fullmatch(load("explain/names")["windows_sdk"], name) and "C1083" in line:
        return "no-compiler", {}
    return _for_building(library_of_header(name), "library-header")


def link(line: str) -> Reading | None:
    if re.search(rf"\b(?:{load('explain/names')['windows_sdk']})", line):
        return "no-compiler", {}
    if found := re.search(r"-l:?(?:lib)?([\w+-]+)|(\w+)\.lib\b", line.partition("find")[2] or line):
        return _for_building(library_of_file(f"lib{found[1] or found[2]}"), "library-not-linkable")
    if found := re.search(r"\b(\w+::\w+)\W*but the target", line):
        return _for_building(library_of_cmake_target(found[1]), "library-header")
    # CMake says "Could NOT find" of optional packages too, in a status line.
    found = re.search(
        r"(?:(?<!-- Could )NOT|Failed to) find (\w+)"
        r"|([A-Za-z]+)_(?:LIBRARY|INCLUDE_DIR|INCLUDE_PATH)\W+(?:NOTFOUND|ADVANCED|using the following)",
        line,
    )
    if found is None:
        return None
    name = found[1] or found[2]
    return _for_building(LIBRARIES.get(name.lower()) or library_of_file(f"lib{name}"), "library-header")


def _for_building(library: CudaLibrary | None, signature: str) -> Reading | None:
    """The reading for a library that a build lacks. What comes with every nvcc has signatures of its own."""
    if library is None or library.role == "base":
        return None
    return "cudnn-for-building" if library.name == "cudnn" else signature, {"library": library.name}


def loaded_file(line: str) -> Reading | None:
    names = re.findall(
        r"(lib[\w+-]+\.so[\d.]*?)(?:\*\[0-9\])?\W*[\s:](?:cannot open|is not found|not found|No such file)"
        r"|([\w-]+)\.dll\b",
        line,
    )
    for soname, dll in names:
        library = library_of_file(soname or "lib" + re.sub(r"64_.*", "", dll))
        if soname == "libcudnn.so":
            return "cudnn-without-a-version", {}
        # NVRTC, NVVM, cuDNN and the driver have signatures of their own.
        if library and library.ships_with != "driver" and library.name not in ("nvrtc", "nvvm", "cudnn"):
            majors = library.cuda_majors_of(soname)
            cuda = {"so_major": str(majors[0])} if len(majors) == 1 else {}
            return "no-cuda-library", {"library": library.name, **cuda}
        if dll and "its dependencies" in line:
            return _torchs_dll(dll, library, line)
    is_extension = re.search(r"\.(?:cpython-[\w-]+|abi3)\.so: cannot open|\.pyd\W+or one of its dep", line)
    return ("compiled-part-missing", {}) if is_extension else None


def _torchs_dll(name: str, library: CudaLibrary | None, line: str) -> Reading:
    if library:
        return "cudnn-versions" if library.name == "cudnn" else "no-nvrtc", {}
    if not re.search(r"torch[\\/]+lib", line):
        return "dll-did-not-load", {}
    return "torch-is-damaged" if re.search("cuda|nvrtc|nvfuser", name) else "windows-runtime", {}


def symbol(line: str) -> Reading | None:
    found = re.search(rf"undefined (symbol|reference to):?\s*{_QUOTE}?([\w:]+)(@\S+)?|external symbol (\w+)", line)
    if found is None:
        return None
    name, is_loading = found[2] or found[4], found[1] == "symbol"
    if "compiler_compat" in line and (found[3] or re.search(r"\.so[\d.]*: undefined reference to .*@", line)):
        return "conda-linker", {}
    if is_loading and _TORCH_NAMESPACE.match(name):
        return "torch-symbol", {}
    if is_loading and re.match(r"_Z\w{0,4}?(?:10tensorflow|3tsl)", name):
        return "tensorflow-symbol", {}
    if is_loading and name.startswith("nvml"):
        return "driver-too-old", {}
    versioned = re.search(r", version (lib\w+)\.so", line)
    library = library_of_symbol(name) or (library_of_file(versioned[1]) if versioned else None)
    if library and library.name == "driver" and not is_loading:
        return "link-libcuda", {}
    if library and library.role != "base":
        return "shadowed-library-symbol" if is_loading else "library-left-off-the-link", {"library": library.name}
    if is_loading and name.startswith("__cudaRegisterLinkedBinary"):
        return "own-symbol", {}
    if library and library.name == "cudart" and re.search(r"_v\d$", name):
        return "parts-differ", {}
    if is_loading and versioned and library and library.name == "cudart":
        return "runtime-lacks-a-symbol", {}
    if not is_loading or library:
        return None
    if re.match("_Z(?:T[VIS])?N?K?St", name):
        return "cxx-library-symbol", {}
    if re.match("_?Py[A-Z_]", name):
        return "other-pythons-symbol", {}
    return "own-symbol" if re.match(r"_Z\d+\w*2at6Tensor", name) else "unknown-symbol", {}


def undeclared_name(line: str) -> Reading | None:
    if _SYSTEM_HEADER.search(line.partition("error")[0]) or not re.search(r"\berror\b", line):
        return None
    if re.search(r"overloaded function\W+atomicAdd", line):
        return "needs-newer-gpu", {}
    name, names = _name_in(line), load("explain/names")
    for cuda, pattern in names["changed_after_cuda"].items():
        if not name and re.search(pattern, line):
            return "gone-from-cuda", {"last_cuda": cuda}
    if last := key_for(name, names["last_cuda"]):
        return "gone-from-cuda", {"name": name, "last_cuda": last}
    if include := key_for(name, names["header"]):
        return "macro-never-included" if name.isupper() else "include-dropped", {"name": name, "header": include}
    if standard := key_for(name, names["standard"]):
        return "newer-standard-name", {"name": name, "std": standard}
    if re.fullmatch(r"thrust::\w+", name):
        return "include-dropped", {}
    if re.fullmatch(names["newer_gpu"], name):
        return "needs-newer-gpu", {}
    if re.fullmatch(names["gone_from_torch"], name):
        return "gone-from-torch", {}
    if re.fullmatch(names["newer_cuda"], name):
        return "newer-toolkit-name", {}
    if re.match(r"CUDNN_|cudnn[A-Z]", name):
        return "name-of-another-cudnn", {}
    # nvcc declares the runtime's names by itself, so none of them lacks an include.
    is_cudas = re.match(r"cuda[A-Z]|CUDA_[RC]_|CUBLAS(LT)?_|CUSPARSE_|CU_[A-Z]", name) and "is undefined" in line
    return ("name-of-another-cuda", {}) if is_cudas else None


def _name_in(line: str) -> str:
    """The name that a compiler misses, with its namespace or class."""
    line = re.sub(r"\bstruct |::THRUST_\w+_NS|::CUB_\w+_NS", "", line)
    if found := re.search(rf"{_NAME}\s*has no member\s*(?:named |class )?{_NAME}", line):
        return f"{found[1]}::{found[2]}"
    for pattern in (
        rf"{_NAME}:?\s*(?:is not a member of|in namespace)\s*{_NAME}",
        rf"named {_NAME} in (?:namespace )?{_NAME}",
    ):
        if found := re.search(pattern, line):
            return f"{found[2]}::{found[1].rstrip(':')}"
    found = re.search(
        rf"(?:identifier|type name|incomplete type)\s*{_QUOTE}([\w:]+)"
        rf"|{_NAME}:?\s*(?:was not declared|has not been|does not name|undeclared identifier|is not a template)",
        line,
    )
    return (found[1] or found[2]) if found else ""


def key_for(name: str, patterns: Mapping[str, str]) -> str | None:
    return next((key for key, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


def failed_import(line: str) -> Reading | None:
    if found := re.search(rf"No module named\s*{_MODULE}", line):
        name = found[1].rstrip(".")
        return _missing_module(name) or _missing_from_package(name, line)
    if found := re.search(rf"cannot import name\s*{_MODULE}(?:\s*from (?:partially \w+ module )?{_MODULE})?", line):
        return _missing_name(found[2] or "", found[1], line)
    if found := re.search(rf"NameError: name\s*{_MODULE}", line):
        return _never_imported(found[1])
    if found := re.search(rf"(module )?{_MODULE}\s*(?:object )?has no attribute\s*{_MODULE}", line):
        return _missing_attribute(found[2], found[3], line, is_module=bool(found[1]) or found[2] == "module")
    return ("dll-did-not-load", {}) if "DLL load failed" in line else None


def _missing_name(module: str, name: str, line: str) -> Reading | None:
    """The reading for a name that a module which did load lacks."""
    if module.startswith("triton._C"):
        return "python-interface-changed", {}
    if reading := _missing_module(f"{module}.{name}"):
        return reading
    # A folder of sources that was never built is imported as an empty package.
    if "unknown location" in line and _has_gpu_code(module):
        return "compiled-part-missing", {}
    # A file outside the installed packages is the user's own.
    is_own = re.search(r"\(.*\.py\)", line) and "-packages" not in line
    return None if is_own else ("python-interface-changed", {})


def _never_imported(name: str) -> Reading | None:
    """The reading for a name that is undefined because its import failed in silence."""
    # A build that leaves CUDA out has no `_C`. An extension with a name of its own is never built without it.
    if (name.startswith("_") and is_compiled(name)) or re.search("Gpu[A-Z]", name):
        return "compiled-part-skipped", {}
    is_optional = re.fullmatch(load("explain/names")["optional_import"], name)
    return ("compiled-part-missing", {}) if is_optional or is_compiled(name) else None


def _has_gpu_code(module: str) -> bool:
    names = load("explain/names")
    return module in names["package_of_module"] or module in names["gpu_packages"]


def _missing_module(name: str) -> Reading | None:
    if name == "torch._C":
        return "torch-is-damaged", {}
    if any(map(is_compiled, name.split("."))) or (name.startswith("_") and _has_gpu_code(name[1:])):
        return "compiled-part-missing", {}
    return None


def _missing_from_package(module: str, line: str) -> Reading | None:
    names = load("explain/names")
    top, _, inner = module.partition(".")
    # A framework that is there and lacks a submodule is of another release than its user expects.
    if inner and top in names["frameworks"]:
        return "python-interface-changed", {}
    if inner and "cuda" in module.split("."):
        return "compiled-part-missing", {}
    if inner:
        return ("python-interface-changed", {}) if _has_gpu_code(top) else None
    # Programs that can do without such a package say so in words of their own, with no exception.
    if not re.search(r"\wError:", line):
        return None
    if top in names["package_of_module"]:
        return "gpu-package-absent", {"absent": names["package_of_module"][top]}
    return ("gpu-package-absent", {}) if top in names["gpu_packages"] else None


def _missing_attribute(owner: str, name: str, line: str, *, is_module: bool) -> Reading | None:
    is_for_gpus = re.search(r"cuda|CUDA|[Gg]pu|GPU", name)
    # A package sets an extension that it could not import to None, and calls into it later.
    if owner == "NoneType":
        is_kernel = is_for_gpus or re.search(r"(?:^|_)(?:fwd|bwd)(?:_|$)|\w_(?:forward|backward)$", name)
        return ("compiled-part-missing", {}) if is_kernel else None
    if "_OpNamespace" in line:
        return "compiled-part-missing", {}
    if not is_module:
        return ("compiled-part-missing", {}) if is_compiled(owner) else None
    if owner == "torch._C" and name.lower().startswith("_cuda"):
        return "torch-without-cuda", {}
    if owner == "cupy" and name in ("cuda", "ndarray", "array"):
        return "variant-half-removed", {}
    # An inner Python module has the same names in every build of a package.
    is_extension = is_compiled(owner.rpartition(".")[2])
    has_builds = "." not in owner or is_extension
    if ((is_for_gpus and has_builds) or owner.endswith(".cuda")) and not owner.startswith(("torch", "numba", "cupy")):
        return "compiled-part-skipped", {}
    if is_compiled(name):
        return "compiled-part-missing", {}
    if is_extension and not owner.startswith(tuple(load("explain/names")["frameworks"])):
        return "extension-lacks-a-name", {}
    return "python-interface-changed", {}


def is_compiled(module: str) -> bool:
    """Whether a name, with no dots, is one that extensions have."""
    return module not in sys.stdlib_module_names and bool(
        re.fullmatch(load("explain/names")["compiled_module"], module)
    )
