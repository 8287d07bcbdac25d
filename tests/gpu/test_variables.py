"""A variable that breaks programs only where there is a GPU to break them on."""

import os

import pytest

from support.cli import finding_ids, statuses

pytestmark = pytest.mark.gpu
FOR = ("--for", "cupy")


def test_a_stub_in_ld_preload_is_named_and_cured(healthy):
    broken = healthy.with_env(LD_PRELOAD=f"{os.environ['CUDA_HOME']}/lib64/stubs/libcuda.so")
    assert finding_ids(broken.json("plan", "--check", *FOR, status=1)) == {"stub-libcuda-loaded"}
    assert statuses(broken.json("verify", "--current", *FOR, status=1)) == {"cupy": "failed"}
    cured = broken.sourced(*FOR)
    assert finding_ids(cured.json("plan", "--check", *FOR), "error", "warning") == set()
    assert statuses(cured.json("verify", "--current", *FOR)) == {"cupy": "ran"}
