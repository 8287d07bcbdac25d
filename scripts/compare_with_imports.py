"""Install healthy environments one at a time, and hold each verdict of `plan` against a real import.

    python scripts/compare_with_imports.py FOLDER [NAME...]

It needs uv, and up to 10 GB in FOLDER. An environment that is already there is used as it is; one that this
installs is removed again. It exits 1 if no package is judged, one is broken, or one that is ok does not import.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from cudafix import Options, make_plan, planned_environment

# The Python, and what is installed in it.
ENVIRONMENTS = {
    "vllm": ("3.11", "vllm"),
    "torch-new": ("3.11", "torch==2.14.1 torchvision torchaudio xformers bitsandbytes onnxruntime-gpu"),
    "torch-2.5": (
        "3.11",
        "torch==2.5.1 torchvision==0.20.1 torchaudio==2.5.1 xformers==0.0.29.post1 bitsandbytes==0.45.5 "
        "onnxruntime-gpu<1.21 ctranslate2==4.5.0 setuptools<80",
    ),
    "torch-1.13": ("3.7", "torch==1.13.1 torchvision==0.14.1 torchaudio==0.13.1"),
    "tensorflow": ("3.11", "tensorflow[and-cuda]"),
    "no-torch": ("3.11", "jax[cuda12] cupy-cuda12x faster-whisper xgboost warp-lang faiss-gpu-cu12"),
}


def install(folder: Path, python: str, requirements: str) -> None:
    env = {**os.environ, "UV_CACHE_DIR": f"{folder}/cache", "UV_PYTHON_DOWNLOADS": "never"}
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", python, folder], env=env, check=True)
    command = ["uv", "pip", "install", "-q", "--python", str(folder), "--only-binary", ":all:"]
    subprocess.run([*command, *requirements.split()], env=env, check=True)


def disagreements(folder: Path) -> int:
    """Prints each verdict under the script beside what the import does, and returns how many are at odds."""
    options = Options(python=str(folder), driver="595", gpus=["A100"])
    env = planned_environment(make_plan(options))
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    packages = make_plan(options, env=env).packages
    wrong = 0 if packages else 1
    for package in packages:
        statement = "; ".join(f"import {module}" for module in package.modules) or "pass"
        imports = (
            subprocess.run([f"{folder}/bin/python", "-c", statement], env=env, capture_output=True).returncode == 0
        )
        is_wrong = package.verdict == "broken" or (package.verdict == "ok" and not imports)
        wrong += is_wrong
        if package.modules or is_wrong:
            outcome = "imports" if imports else "does not import"
            print(
                f"  {'WRONG ' if is_wrong else ''}{package.name}: {package.verdict}, {outcome}. {package.message or ''}"
            )
    return wrong


def main() -> int:
    wrong = 0
    for name in sys.argv[2:] or ENVIRONMENTS:
        folder = Path(sys.argv[1], name).absolute()
        is_new = not folder.exists()
        print(name, flush=True)
        try:
            if is_new:
                install(folder, *ENVIRONMENTS[name])
            wrong += disagreements(folder)
        finally:
            if is_new:
                shutil.rmtree(folder, ignore_errors=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
