"""Pack Debian's real CUDA 11.8 as a conda channel with the names, dependencies and layout of NVIDIA's."""

from __future__ import annotations

import asyncio
import io
import json
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

VERSION = "11.8.89"
# Besides those of the debian-11.8 fixture.
DEBIAN_PACKAGES = ("libthrust-dev", "libcub-dev", "libnvrtc11.2", "libnvrtc-builtins11.8")
_OWN, _LIB = "usr/lib/nvidia-cuda-toolkit", "usr/lib/x86_64-linux-gnu"
_RUNTIME_HEADERS = "builtin_* channel_* common_* cooperative_* cuComplex.h cuda.h cuda?*.h cuda_*.hpp device_* driver_*"
_RUNTIME_HEADERS += " host_* library_types.h math_* mma.h nvfunctional sm_* surface_* texture_* vector_*"
# For each package: the folder in a prefix, and the patterns of Debian's files that go there.
_CONTENTS: dict[str, dict[str, Sequence[str]]] = {
    "cuda-nvcc": {
        "bin": [
            f"{_OWN}/bin/nvcc",
            f"{_OWN}/bin/crt",
            *(f"usr/bin/{name}" for name in ("ptxas", "cudafe++", "fatbinary", "nvlink", "bin2c")),
        ],
        "include": ["usr/include/crt", "usr/include/fatbinary_section.h"],
        "nvvm/bin": [f"{_OWN}/bin/cicc"],
        "nvvm/lib64": [f"{_LIB}/libnvvm.so*"],
        "nvvm": [f"{_OWN}/libdevice"],
    },
    "cuda-cudart": {"lib": [f"{_LIB}/libcudart.so.*"]},
    "cuda-cudart-dev": {
        "include": [f"usr/include/{pattern}" for pattern in _RUNTIME_HEADERS.split()],
        "lib": [f"{_LIB}/{name}" for name in ("libcudart.so", "libcudart_static.a", "libcudadevrt.a", "libculibos.a")],
    },
    "cuda-cccl": {"include": [f"usr/include/{name}" for name in ("cub", "thrust", "cuda", "nv")]},
    "cuda-driver-dev": {"lib/stubs": [f"{_LIB}/stubs/libcuda.so"]},
    "cuda-nvrtc": {"lib": [f"{_LIB}/libnvrtc*.so.*"]},
    "cuda-nvrtc-dev": {"include": ["usr/include/nvrtc.h"], "lib": [f"{_LIB}/libnvrtc.so"]},
}
_DEPENDS = {"cuda-cudart-dev": ["cuda-cccl", f"cuda-cudart >={VERSION}"], "cuda-nvrtc-dev": [f"cuda-nvrtc >={VERSION}"]}
# As NVIDIA's installer has it: relative, and looking for libraries in lib64, which these packages lack.
_PROFILE = """\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib:
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib$(_TARGET_SIZE_)/stubs" "-L$(TOP)/lib$(_TARGET_SIZE_)"
"""


def build(channel: Path, unpacked: Sequence[Path]) -> None:
    """Fill `channel` from these folders of unpacked Debian packages."""
    from rattler.index import index_fs

    for subdir in ("linux-64", "noarch"):
        (channel / subdir).mkdir(parents=True)
    for name, contents in _CONTENTS.items():
        files = dict(_files(contents, unpacked))
        texts = {"bin/nvcc.profile": _PROFILE} if name == "cuda-nvcc" else {}
        index = {"name": name, "version": VERSION, "build": "0", "build_number": 0, "subdir": "linux-64"}
        texts["info/files"] = "".join(f"{path}\n" for path in (*files, *texts))
        texts["info/index.json"] = json.dumps(index | {"depends": _DEPENDS.get(name, [])})
        with tarfile.open(channel / f"linux-64/{name}-{VERSION}-0.tar.bz2", "w:bz2", compresslevel=1) as archive:
            for path, text in texts.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
            for path, source in files.items():
                archive.add(source, path)
    asyncio.run(index_fs(channel, write_zst=False, write_shards=False))


def _files(contents: Mapping[str, Sequence[str]], unpacked: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for folder, patterns in contents.items():
        for found in (path for root in unpacked for pattern in patterns for path in root.glob(pattern)):
            for path in found.rglob("*") if found.is_dir() else [found]:
                if not path.is_dir():
                    yield f"{folder}/{path.relative_to(found.parent)}", path
