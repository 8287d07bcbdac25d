"""Break environments of real wheels, and check that `apply --repair` cures each and its undo restores it.

    scripts/repair_real_wheels.py SCRATCH [CASE...]

It needs the torch fixture, an index, and about 12 GB in SCRATCH, on the fixtures' file system.
`cpu-torch` also needs an index or find-links folder that has torch 2.13.0+cpu.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fixtures import ROOT
from uv import find_uv_bin

H100, V100 = ("--driver", "580.65.06", "--gpu", "H100"), ("--driver", "580.65.06", "--gpu", "V100")
_STARTED = time.time()
_digests: dict[tuple[int, int, int], str] = {}


class Environment:
    """A venv that shares the files of another through hard links."""

    def __init__(self, scratch: Path, name: str, like: Path | None, target: tuple[str, ...] = H100) -> None:
        self.folder, self.target = scratch / name, target
        self.prefix = self.folder / "venv"
        shutil.rmtree(self.folder, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", *(["--without-pip"] if like else []), self.prefix], check=True)
        (self.site,) = self.prefix.glob("lib/python*/site-packages")
        if like:
            (source,) = like.glob("lib/python*/site-packages")
            subprocess.run(["cp", "-al", f"{source}/.", self.site], check=True)
            shutil.copy(like / "bin/ninja", self.prefix / "bin")
        self.env = os.environ | {"VIRTUAL_ENV": str(self.prefix), "CUDAFIX_HOME": str(self.folder / "home")}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1", "UV_CACHE_DIR": str(self.folder / "uv"), "PIP_NO_CACHE_DIR": "1"}

    def use_uv(self) -> None:
        self.env["PATH"] = f"{os.path.dirname(find_uv_bin())}:{self.env['PATH']}"
        with (self.prefix / "pyvenv.cfg").open("a") as file:
            file.write("uv = 1\n")

    def pip(self, *arguments: str) -> None:
        command = [f"{self.prefix}/bin/python", "-m", "pip", "--quiet", *arguments]
        subprocess.run(command, env=self.env, check=True, stderr=subprocess.DEVNULL)

    def command(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "cudafix", arguments[0], *self.target, *arguments[1:]]

    def cudafix(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.command(*arguments), env=self.env, stdout=subprocess.PIPE, text=True)

    def broken(self) -> dict[str, Any]:
        plan = json.loads(self.cudafix("plan", "--json").stdout)
        return {row["name"]: row["cause"] for row in plan["packages"] if row["verdict"] == "broken"}

    def files(self) -> dict[str, tuple[int, str]]:
        """The mode and content of everything in it."""
        paths = (os.path.join(top, name) for top, folders, names in os.walk(self.prefix) for name in folders + names)
        return {path: (os.lstat(path).st_mode, _content(path)) for path in paths}

    def check(self, name: str, code: str, *, while_cured: Callable[[], object] = lambda: None) -> None:
        """See `name` blamed, repaired so that `code` runs and `inspect` passes it, and restored by the undo."""
        before, causes = self.files(), self.broken()
        assert name in causes, causes
        started = time.monotonic()
        repaired = self.cudafix("apply", "--repair", "--yes", "--for", "packages")
        assert repaired.returncode == 0, repaired.stdout
        seconds = time.monotonic() - started
        assert self.cudafix("run", "--", f"{self.prefix}/bin/python", "-c", code).returncode == 0
        script = self.cudafix("emit", "--shell", "sh").stdout.strip()
        inspect = self.command("inspect", code.split()[1].rstrip(",;"))
        subprocess.run(["sh", "-c", '. "$0" && exec "$@" | tail -n 4', script, *inspect], env=self.env, check=True)
        subprocess.run(["sh", "-c", '. "$0" && exec "$@" >/dev/null', script, *inspect], env=self.env, check=True)
        while_cured()
        self.env |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
        assert self.cudafix("apply", "--undo-repair").returncode == 0
        differences = self.files().items() ^ before.items()
        assert not differences, sorted(differences)[:10]
        del self.env["PIP_NO_INDEX"], self.env["UV_OFFLINE"]
        print(
            f"PASSED {self.folder.name}: {causes}; cured in {seconds:.0f} s; {len(before)} paths restored", flush=True
        )


def _content(path: str) -> str:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode):
        return os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    # The fixture's gigabytes are not read: it is enough that each file is the same one, and has not been written to.
    if status.st_mtime < _STARTED:
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    key = status.st_ino, status.st_size, status.st_mtime_ns
    if key not in _digests:
        _digests[key] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return _digests[key]


def torchvision(scratch: Path) -> None:
    venv = Environment(scratch, "torchvision", ROOT / "torch")
    venv.pip("install", "--no-deps", "torchvision==0.20.1", "pillow")
    venv.check("torchvision", "import torchvision, torch; torchvision.ops.nms(torch.rand(2, 4), torch.rand(2), 0.5)")


def nccl(scratch: Path) -> None:
    venv = Environment(scratch, "nccl", ROOT / "torch")
    venv.pip("install", "--no-deps", "nvidia-nccl-cu12")
    venv.check("nvidia-nccl-cu13", "import torch")
    venv.pip("uninstall", "-y", "nvidia-nccl-cu12")
    venv.check("nvidia-nccl-cu13", "import torch")


def onnxruntime(scratch: Path) -> None:
    venv = Environment(scratch, "onnxruntime", ROOT / "torch")
    venv.pip("install", "onnxruntime-gpu")
    venv.pip("install", "onnxruntime")
    code = "import onnxruntime, ctypes; assert 'CUDAExecutionProvider' in onnxruntime.get_available_providers()"
    venv.check("onnxruntime-gpu", f"{code}; ctypes.CDLL('libcublasLt.so.13')")


def ctranslate2(scratch: Path) -> None:
    venv = Environment(scratch, "ctranslate2", ROOT / "torch")
    venv.pip("install", "ctranslate2")
    venv.check("ctranslate2", "import ctranslate2, ctypes; ctypes.CDLL('libcublas.so.12')")


def cpu_torch(scratch: Path) -> None:
    venv = Environment(scratch, "cpu-torch", None)
    venv.pip("install", "--no-compile", "torch==2.13.0+cpu", "ninja", "numpy")
    venv.check("torch", "import torch; assert torch.version.cuda")


def volta(scratch: Path) -> None:
    """A CUDA 13 torch for a V100; and beside the CUDA 12 torch that cures that, torchaudio 2.11.0."""
    venv = Environment(scratch, "volta", ROOT / "torch", V100)
    venv.pip("install", "--no-deps", "torchvision==0.29.1", "pillow")
    venv.use_uv()

    def torchaudio() -> None:
        beside = Environment(scratch, "torchaudio", venv.prefix)
        beside.pip("install", "--no-deps", "torchaudio==2.11.0")
        beside.check("torchaudio", "import torchaudio")

    code = "import torchvision, torch; assert 'sm_70' in torch._C._cuda_getArchFlags()"
    venv.check("torch", code, while_cured=torchaudio)


def kills(scratch: Path) -> None:
    """Kill a repair of three packages at ten moments, spread over the time that it takes."""
    venv = Environment(scratch, "kills", ROOT / "torch")
    venv.pip("install", "--no-deps", "torchvision==0.20.1", "pillow", "nvidia-nccl-cu12")
    repair, before = venv.command("apply", "--repair", "--yes", "--for", "packages"), venv.files()
    started = time.monotonic()
    subprocess.run(repair, env=venv.env, check=True, capture_output=True)
    seconds, after = time.monotonic() - started, venv.files()
    for tenth in range(10):
        if venv.files() != before:
            assert venv.cudafix("apply", "--undo-repair").returncode == 0
        with subprocess.Popen(repair, env=venv.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            time.sleep(seconds * (tenth + 0.5) / 10)
            run.kill()
        was_changed = venv.files() != before
        venv.cudafix("plan")
        now = venv.files()
        assert now in (before, after)
        print(f"PASSED kill {tenth + 1}: changed {was_changed}, ends {'as it was' if now == before else 'repaired'}")


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (torchvision, nccl, onnxruntime, ctranslate2, cpu_torch, volta, kills)
}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or CASES:
        folder = Path(sys.argv[1], chosen).absolute()
        CASES[chosen](folder)
        shutil.rmtree(folder)
