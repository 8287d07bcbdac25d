"""The caches of run-time builds that do not tell one toolkit or set of architectures from another.

Those of Triton, Inductor, CuPy, Numba and JAX key themselves, and are left alone.
"""

from __future__ import annotations

from cudafix.model.record import record


@record
class JitCache:
    variable: str
    folder: str
    package: str
    """It is moved only if this can be imported."""


TORCH_EXTENSIONS = JitCache("TORCH_EXTENSIONS_DIR", "extensions", "torch")
JIT_CACHES = (TORCH_EXTENSIONS, JitCache("FLASHINFER_WORKSPACE_BASE", "flashinfer", "flashinfer"))


def folder_for_torch(version: str) -> str:
    """Where the folders for one torch's builds lie, below the user's cache."""
    return f"cudafix/torch-{version}"
