"""Build fake_driver.c once, and install copies of it that answer differently."""

import shutil
import subprocess
from pathlib import Path

from cudafix.data.tables import shipped_tables
from cudafix.model.versions import release

HANG, CRASH = -1, -2
EXCLUSIVE = 3
BY_MPS = 2


def gpu(capability="9.0", name="NVIDIA H100", mode=0, mig=False, held=False):
    return f"{capability} {mode} {int(mig)} {int(held)} {name}"


def build(folder):
    library = folder / "fake.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", "-o", library, source, "-ldl"], check=True
    )
    return library


def install(library, folder, version="580.65.06", gpus=None, init=0, nvml=0):
    """`init` and `nvml` are what cuInit and nvmlInit return; with nvml=None the folder has no NVML."""
    folder.mkdir(parents=True)
    major, minor = release(shipped_tables().cuda_of_driver(version))
    answers = f"{version} {major * 1000 + minor * 10} {init} {nvml or 0}"
    (folder / "fake.conf").write_text("\n".join([answers, *([gpu()] if gpus is None else gpus)]) + "\n")
    for name in ("libcuda.so", *(() if nvml is None else ("libnvidia-ml.so",))):
        shutil.copy(library, folder / f"{name}.{version}")
        (folder / f"{name}.1").symlink_to(f"{name}.{version}")
    return folder
