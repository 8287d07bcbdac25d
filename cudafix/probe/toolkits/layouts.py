"""Where each kind of toolkit keeps its parts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from cudafix.data.libraries import is_cuda_library, library_of_header
from cudafix.model.record import record
from cudafix.model.toolchain import Layout
from cudafix.probe.locations import matching
from cudafix.system.files import names_in

_CUDA_PROGRAM = re.compile(
    r"(nvcc(\.profile)?|ptxas|cudafe\+\+|fatbinary|nvlink|bin2c|crt|__nvcc_device_query|cuobjdump"
    r"|nvdisasm|nvprune|cu\+\+filt|tileiras|compute-sanitizer|cuda-gdb(server)?|cuda-memcheck)$"
)
_REBUILT_IN_A_VIEW = ("bin", "include", "lib", "lib64", "nvvm", "targets")


@record
class Folders:
    layout: Layout
    root: str
    bins: tuple[str, ...]
    includes: tuple[str, ...]
    libraries: tuple[str, ...]
    cicc: str
    libdevice: str
    libnvvm: tuple[str, ...]
    shared: bool = False

    @property
    def is_header(self) -> Callable[[str], object]:
        return library_of_header if self.shared else bool

    @property
    def is_library(self) -> Callable[[str], object]:
        return is_cuda_library if self.shared else re.compile(r"lib.*\.(so|a)\b").match


def is_cuda_program(name: str) -> bool:
    return bool(_CUDA_PROGRAM.match(name))


def folders_of(nvcc: str, machine: str) -> Folders:
    """The layout around a real nvcc binary."""
    root = os.path.dirname(os.path.dirname(nvcc))
    if os.path.basename(root) == "nvidia-cuda-toolkit":
        return _debian(root, machine)
    target = os.path.join(root, "targets", f"{'sbsa' if machine == 'aarch64' else machine}-linux")
    homes = [target, os.path.join(root, "targets", f"{machine}-linux"), root]
    home = next((home for home in homes if os.path.isdir(f"{home}/include")), root)
    includes = [f"{home}/include"]
    libraries = [next(filter(os.path.isdir, (f"{home}/lib64", f"{home}/lib")), f"{home}/lib64")]
    layout: Layout = "standard"
    if os.path.isdir(f"{root}/conda-meta"):
        layout = "conda"
    elif re.search(r"/nvidia/cu\d+$", root):
        layout = "wheel"
    elif math := matching(os.path.dirname(os.path.dirname(root)), f"math_libs/{os.path.basename(root)}"):
        layout = "nvhpc"
        includes.append(f"{math[0]}/include")
        libraries.append(f"{math[0]}/lib64")
    return Folders(
        layout,
        root,
        bins=(f"{root}/bin",),
        includes=tuple(includes),
        libraries=tuple(libraries),
        cicc=f"{root}/nvvm/bin/cicc",
        libdevice=f"{root}/nvvm/libdevice",
        libnvvm=(f"{root}/nvvm/lib64", libraries[0]),
        shared=layout == "conda" and home == root,
    )


def extras_of(folders: Folders) -> dict[str, str]:
    """What a view must carry over, so that builds which found it under the toolkit's own root still do."""
    root = folders.root
    places = {"lib64/cmake": f"{folders.libraries[0]}/cmake", "nvvm/include": f"{root}/nvvm/include"}
    if folders.layout != "wheel":
        # With conda's records in it, a view would be taken for a conda environment.
        places |= {name: f"{root}/{name}" for name in names_in(root) if name not in (*_REBUILT_IN_A_VIEW, "conda-meta")}
        targets = (f"targets/{name}" for name in names_in(f"{root}/targets"))
        places |= {name: f"{root}/{name}" for name in targets if f"{root}/{name}/include" != folders.includes[0]}
    return {} if folders.layout == "debian" else {name: path for name, path in places.items() if os.path.exists(path)}


def _debian(root: str, machine: str) -> Folders:
    usr = os.path.dirname(os.path.dirname(root))
    libraries = (f"{usr}/lib/{machine}-linux-gnu",)
    return Folders(
        "debian",
        root,
        bins=(f"{root}/bin", f"{usr}/bin"),
        includes=(f"{usr}/include",),
        libraries=libraries,
        cicc=f"{root}/bin/cicc",
        libdevice=f"{root}/libdevice",
        libnvvm=libraries,
        shared=True,
    )
