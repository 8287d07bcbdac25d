"""Each library that the machine can serve is called on the GPU."""

import pytest

from cudafix.data.libraries import LIBRARIES

from support.cli import statuses

pytestmark = pytest.mark.gpu
WITH_A_CALL = [name for name, row in LIBRARIES.items() if row.check_answer is not None]
WITH_CUDA_TORCH = {"cublas", "cufft", "cusolver", "cusparse", "nvrtc", "cudnn", "nccl"}


def test_each_library_that_the_machine_has_runs(healthy):
    plan = healthy.json("plan", "--for", "nvcc", "--lib", ",".join(WITH_A_CALL), status=None)
    served = [library["name"] for library in plan["libraries"]]
    assert set(served) >= WITH_CUDA_TORCH
    report = healthy.json("verify", "--for", "nvcc", "--lib", ",".join(served), status=None)
    print({library["name"]: (library["source"], library["version"]) for library in plan["libraries"]})
    assert statuses(report) == dict.fromkeys(("nvcc", *served), "ran"), [check["error"] for check in report["checks"]]
    assert report["verified"]
