"""Made-up hosts for the resolver, which is pure and so needs nothing installed."""

import os
from dataclasses import replace

from cudafix.data.libraries import headers_of
from cudafix.data.tables import shipped_tables
from cudafix.inputs.values import parse_gpus
from cudafix.model.driver import Driver, DriverLibrary, Gpu
from cudafix.model.host import Host, System
from cudafix.model.libraries import Library, Listing, Loader
from cudafix.model.python import Python, Torch, WheelTree
from cudafix.model.request import Request
from cudafix.model.toolchain import Compiler, Nvcc, Ptxas, Toolkit
from cudafix.resolve import resolve

LIB = "/usr/lib/x86_64-linux-gnu"
HOME = "/home/u/cudafix"
SITE = "/venv/lib/python3.11/site-packages"
GLIBCXX = {9: 28, 10: 28, 11: 29, 12: 30, 13: 32, 14: 33, 15: 34, 16: 35}
MATH_HEADERS = headers_of(["cublas", "cusparse", "cusolver"])


def libraries(path, **versions):
    """libraries("/x", libcudart="12.4.127") holds libcudart.so.12 at that version."""
    found = {f"{name}.so.{version.partition('.')[0]}": version for name, version in versions.items()}
    return Listing(path, tuple(found), found)


def toolkit(version, root=None, math=True, **changes):
    root = root or f"/opt/cuda-{version}"
    row = shipped_tables().release_of(version)
    made = Toolkit(
        root=root,
        version=version,
        programs={name: f"{root}/bin/{name}" for name in ("nvcc", "nvcc.profile", "ptxas", "cicc")},
        includes=(Listing(f"{root}/include", ("cuda_runtime.h", "crt", *(MATH_HEADERS if math else ()))),),
        libraries=(libraries(f"{root}/lib64", libcudart=version, libnvrtc=version),),
        libdevice=f"{root}/nvvm/libdevice",
        libnvvm=Listing(f"{root}/nvvm/lib64", ("libnvvm.so", "libnvvm.so.4")),
        gpu_codes=tuple(row.gpu_codes.split()),
        standards=tuple(range(11, row.max_standard + 1, 3)),
        max_gcc=row.max_gcc,
        max_clang=row.max_clang,
        throwing_math=("cospi",) if int(version.partition(".")[0]) < 13 else (),
    )
    return replace(made, **changes)


def gcc(major, default=False, conda=False, **changes):
    folder = f"/conda/gcc-{major}/bin" if conda else "/usr/bin"
    made = Compiler(
        version=f"{major}.2.0",
        cc=f"{folder}/gcc-{major}",
        cxx=f"{folder}/g++-{major}",
        origin="conda" if conda else "system",
        aliases=("/usr/bin/gcc", "/usr/bin/g++", "/usr/bin/c++") if default else (),
        glibc="2.28" if conda else "2.36",
        own_sysroot=conda,
        libstdcxx_release=major,
        libstdcxx=Library(f"{folder}/../lib/libstdc++.so.6", f"6.0.{GLIBCXX.get(major, 25)}"),
    )
    return replace(made, **changes)


def driver(version="580.65.06", *capabilities, **changes):
    cuda = shipped_tables().cuda_of_driver(version)
    gpus = tuple(Gpu(f"GPU {capability}", capability, at) for at, capability in enumerate(capabilities or ["9.0"]))
    library = DriverLibrary(f"{LIB}/libcuda.so.1", "driver", version, cuda, 0, aliases=(f"{LIB}/libcuda.so",))
    return replace(Driver("ok", version, cuda, gpus, (library,)), **changes)


def torch(version="2.5.1", cuda="12.4", archs="50 60 70 75 80 86 90", **changes):
    accepted = "5.0 5.2 6.0 6.1 7.0 7.5 8.0 8.6 8.7 8.9 9.0 9.0a" + " 10.0 12.0" * ("120" in archs)
    made = Torch(
        version,
        cuda,
        archs=tuple(code if "_" in code else f"sm_{code}" for code in archs.split()),
        accepted_archs=tuple(accepted.split()),
        named_archs={"Ampere": "8.0;8.6+PTX"},
        min_gcc=9,
    )
    return replace(made, **changes)


def wheel(name, major, headers=(), **versions):
    folder = f"{SITE}/nvidia/{name}"
    return WheelTree(name, (major,), Listing(f"{folder}/include", headers), libraries(f"{folder}/lib", **versions))


def python(torch=None, **changes):
    made = Python(
        "/venv/bin/python",
        "3.11.7",
        "/venv",
        include="/usr/include/python3.11",
        ninja="/usr/bin/ninja",
        modules={"torch": f"{SITE}/torch"} if torch else {},
        torch=torch,
    )
    return replace(made, **changes)


def serving(torch=None, packages=None, **changes):
    """A Python with frameworks installed: serving(packages={"triton": "3.1.0"})."""
    names = {name.partition("-")[0] for name in packages} & {"triton", "numba", "cupy", "jax"}
    modules = {name: f"{SITE}/{name}" for name in [*names, *["torch"] * bool(torch)]}
    return python(torch, packages=packages, modules=modules, **changes)


def ptxas(version, path=None, found_by="a toolkit"):
    return Ptxas(
        path or f"/opt/cuda-{version}/bin/ptxas",
        version,
        tuple(shipped_tables().release_of(version).gpu_codes.split()),
        found_by,
    )


def tritons_ptxas(version, name="ptxas"):
    return ptxas(version, f"{SITE}/triton/backends/nvidia/bin/{name}", "triton")


def host(toolkits=(), compilers=None, env=None, folders=(), system_libraries=(), **changes):
    """A machine with gcc 12 and an H100 on driver 580, unless told otherwise."""
    compilers = (gcc(12, default=True),) if compilers is None else tuple(compilers)
    changes.setdefault("driver", driver())
    own = [Library(one.path, one.version) for one in changes["driver"].libraries if one.path.startswith(LIB)]
    present = {"/usr/bin/ninja", *(path for one in compilers for path in (one.cc, one.cxx, *one.aliases) if path)}
    for one in toolkits:
        present |= {one.root, one.nvcc, *(os.path.join(one.includes[0].path, name) for name in one.includes[0].names)}
        present |= {f"{one.root}/lib64", f"{one.root}/lib64/libcudart.so"} if one.self_contained else set()
    made = Host(
        system=System(glibc="2.36"),
        driver=changes["driver"],
        env={"PATH": "/usr/bin", **(env or {})},
        loader=Loader(
            tuple(folders),
            (*system_libraries, *own, Library(f"{LIB}/libstdc++.so.6", "6.0.30")),
            tuple(one.path for one in own),
        ),
        toolkits=tuple(toolkits),
        nvccs=tuple(Nvcc(one.nvcc, "real", one.root) for one in toolkits),
        compilers=compilers,
        present=tuple(sorted(present)),
    )
    return replace(made, **changes)


def using(toolkit):
    """The variables of a user who has set this toolkit up."""
    return {"CUDA_HOME": toolkit.root, "PATH": f"{toolkit.root}/bin:/usr/bin"}


def plan(host, gpus=(), **request):
    return resolve(host, Request(HOME, gpus=parse_gpus(gpus, shipped_tables()), **request))


def ids(plan, *severities):
    return {finding.id for finding in plan.findings if finding.severity in (severities or ("error",))}


def archs(plan):
    return [arch.torch for arch in plan.archs]
