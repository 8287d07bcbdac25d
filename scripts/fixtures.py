"""Install the real toolkits, compilers and frameworks that the tests run against.

    python scripts/fixtures.py quick        # nvcc from wheels
    python scripts/fixtures.py full         # everything the full tier needs
    python scripts/fixtures.py conda-12.6   # one fixture, by name

Fixtures are shared between checkouts, under $CUDAFIX_FIXTURES (default ~/.cache/cudafix-fixtures).
One that is already there is left alone. Nothing here needs root.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(os.environ.get("CUDAFIX_FIXTURES") or Path.home() / ".cache" / "cudafix-fixtures")
NVCC_WHEELS = "cuda-toolkit[nvcc,cccl,cudart,nvrtc]==13.0.3"
TORCH_WHEELS = ("torch==2.14.1", "ninja", "numpy", "setuptools")
FRAMEWORK_WHEELS = ("numba-cuda==0.30.4", "cupy-cuda13x==14.2.0", "jax-cuda13-plugin", "jax", "numpy<2.5")
MATH_PACKAGES = ("libcublas-dev", "libcusparse-dev", "libcusolver-dev")


def run(*command: str | Path) -> None:
    subprocess.run([str(word) for word in command], check=True)


def venv(prefix: Path, *requirements: str) -> None:
    run(sys.executable, "-m", "venv", prefix)
    pip(prefix, *requirements)


def pip(prefix: Path, *arguments: str) -> None:
    if arguments:
        run(prefix / "bin/python", "-m", "pip", "install", "--quiet", *arguments)


def conda(prefix: Path, *specs: str) -> None:
    micromamba = shutil.which("micromamba") or ensure("micromamba") / "bin/micromamba"
    # One package cache beside the fixtures, so that they share files through hard links.
    options = ("--yes", "--quiet", "--override-channels", "--channel", "conda-forge")
    run(micromamba, "create", "--root-prefix", ROOT / ".mamba", "--prefix", prefix, *options, *specs)


def bootstrap_micromamba(prefix: Path) -> None:
    import asyncio

    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine)
        await rattler.install(records, target_prefix=prefix, show_progress=False)

    asyncio.run(install())


def conda_toolkit(prefix: Path, version: str, *extra: str) -> None:
    conda(prefix, f"cuda-version={version}", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-nvrtc", *extra)


def conda_compiler(prefix: Path, major: str) -> None:
    conda(prefix, f"gxx_linux-64={major}", "sysroot_linux-64=2.28")


def wheel_toolkit(prefix: Path, version: str) -> None:
    parts = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime")
    venv(prefix, *(f"{part}=={version}.*" for part in parts), "nvidia-cuda-cccl")


def link_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, copy_function=os.link, dirs_exist_ok=True)


def torch_with(prefix: Path, *requirements: str) -> None:
    """The torch fixture again, through hard links, with more wheels added."""
    source = next(ensure("torch").glob("lib/python3*/site-packages"))
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    link_tree(source, next(prefix.glob("lib/python3*/site-packages")))
    os.link(ensure("torch") / "bin/ninja", prefix / "bin/ninja")
    pip(prefix, *requirements)


def standard_toolkit(prefix: Path, version: str) -> None:
    """NVIDIA's own files, as conda-forge ships them, in the layout of NVIDIA's installer."""
    packages = prefix.with_name(f".{prefix.name}-packages")
    shutil.rmtree(packages, ignore_errors=True)
    conda_toolkit(packages, version, "cuda-nvrtc-dev", "cuda-driver-dev", *MATH_PACKAGES)
    target = next(packages.glob("targets/*"))
    home = Path("targets") / target.name
    for folder in ("include", "lib"):
        link_tree(target / folder, prefix / home / folder)
    link_tree(packages / "nvvm", prefix / "nvvm")
    link_tree(packages / "bin/crt", prefix / "bin/crt")
    for tool in ("nvcc", "nvcc.profile", "ptxas", "cudafe++", "fatbinary", "nvlink", "bin2c"):
        os.link(packages / "bin" / tool, prefix / "bin" / tool)
    # conda's nvcc.profile looks for nvvm under the target.
    (prefix / home / "nvvm").symlink_to("../../nvvm")
    (prefix / "include").symlink_to(home / "include")
    (prefix / "lib64").symlink_to(home / "lib")
    shutil.rmtree(packages)


def debian(prefix: Path, *packages: str) -> None:
    """Unpack Debian 12 packages, non-free ones too, without installing them."""
    work = prefix / "apt"
    (work / "lists/partial").mkdir(parents=True)
    show = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "--no-release-info"]
    mirrors = subprocess.run(show, check=True, capture_output=True, text=True).stdout.split()
    mirror = next(uri for uri in mirrors if re.search(r"/debian/?$", uri))
    (work / "sources.list").write_text(f"deb {mirror} bookworm main contrib non-free\n")
    options = [
        f"-oDir::Etc::SourceList={work}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={work}/lists",
        f"-oDir::Cache={work}/cache",
        "-oAPT::Sandbox::User=root",
        "-qq",
    ]
    run("apt-get", *options, "update")
    subprocess.run(["apt-get", *options, "download", *packages], check=True, cwd=work)
    for archive in work.glob("*.deb"):
        run("dpkg", "--extract", archive, prefix)
    shutil.rmtree(work)


def channel_of_cuda_11(prefix: Path) -> None:
    import cuda_11_channel

    debian(prefix / "debian", *cuda_11_channel.DEBIAN_PACKAGES)
    cuda_11_channel.build(prefix, [ensure("debian-11.8"), prefix / "debian"])
    shutil.rmtree(prefix / "debian")


def compat(prefix: Path, version: str) -> None:
    conda(prefix, "--no-deps", f"cuda-compat-impl={version}")


DEBIAN_TOOLKIT = ("nvidia-cuda-toolkit", "nvidia-cuda-dev", "libcudart11.0", "libnvvm4", "libcu++-dev")
NAMED: dict[str, Callable[[Path], None]] = {
    "micromamba": bootstrap_micromamba,
    "wheels": lambda prefix: venv(prefix, NVCC_WHEELS),
    "torch": lambda prefix: venv(prefix, *TORCH_WHEELS),
    "torch-with-nvcc": lambda prefix: torch_with(prefix, NVCC_WHEELS),
    "frameworks": lambda prefix: torch_with(prefix, *FRAMEWORK_WHEELS),
    "doctor": lambda prefix: torch_with(prefix, "cuda-doctor"),
    "numba": lambda prefix: venv(prefix, "numba"),
    "triton-newest": lambda prefix: venv(prefix, "triton", "setuptools"),
    "debian-11.8": lambda prefix: debian(prefix, *DEBIAN_TOOLKIT),
    "channel-11.8": channel_of_cuda_11,
    "environment-modules": lambda prefix: debian(prefix, "environment-modules"),
    "pixi": lambda prefix: conda(prefix, "pixi"),
    "apptainer": lambda prefix: conda(prefix, "apptainer"),
    "conda-lock": lambda prefix: venv(prefix, "conda-lock"),
    "cuobjdump": lambda prefix: conda(prefix, "cuda-cuobjdump", "cuda-nvdisasm"),
    "driver-535": lambda prefix: debian(prefix, "libcuda1", "libnvidia-ml1", "nvidia-smi"),
}
FAMILIES: dict[str, Callable[[Path, str], None]] = {
    "conda": conda_toolkit,
    "python": lambda prefix, version: conda(prefix, f"python={version}"),
    "gcc": conda_compiler,
    "compat": compat,
    "standard": standard_toolkit,
    "wheels": wheel_toolkit,
    "triton": lambda prefix, version: venv(prefix, f"triton=={version}.*", "setuptools"),
    "ptxas": lambda prefix, version: venv(prefix, f"nvidia-cuda-nvcc-cu{version[:2]}=={version}.*"),
}
TIERS = {
    "quick": ["wheels"],
    "full": [
        "wheels",
        "torch",
        "torch-with-nvcc",
        *(f"conda-{version}" for version in ("12.0", "12.2", "12.4", "12.8", "12.9", "13.0", "13.2")),
        *(f"gcc-{major}" for major in (11, 13, 14, 15)),
        "standard-13.0",
        "driver-535",
        "debian-11.8",
        "channel-11.8",
        *(f"compat-{version}" for version in ("575", "590", "595")),
        "wheels-13.5",
        "environment-modules",
        "pixi",
        "conda-lock",
        "cuobjdump",
        "frameworks",
        "numba",
        *(f"triton-{version}" for version in ("2.1", "2.3", "3.2", "newest")),
        "ptxas-11.8",
        "python-3.7",
        "python-3.8",
        "python-{}.{}".format(*sys.version_info),
        "apptainer",
    ],
}


def recipe(name: str) -> Callable[[Path], None]:
    family, _, version = name.partition("-")
    if name in NAMED:
        return NAMED[name]
    if family in FAMILIES and version:
        return lambda prefix: FAMILIES[family](prefix, version)
    known = [*TIERS, *NAMED, *(f"{family}-VERSION" for family in FAMILIES)]
    raise SystemExit(f"unknown fixture {name!r}; choose from {', '.join(known)}")


def ensure(name: str) -> Path:
    """The folder of a fixture, installed first if need be."""
    install = recipe(name)
    prefix = ROOT / name
    done = ROOT / f".{name}.done"
    if not (done.exists() and prefix.exists()):
        print(f"installing {name}", flush=True)
        shutil.rmtree(prefix, ignore_errors=True)
        ROOT.mkdir(parents=True, exist_ok=True)
        install(prefix)
        done.touch()
    return prefix


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["quick"]:
        for fixture in TIERS.get(argument, [argument]):
            ensure(fixture)
