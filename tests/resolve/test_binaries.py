"""The driver's choice among cubins and PTX."""

import pytest

from cudafix.data.tables import shipped_tables
from cudafix.inputs.values import parse_gpus
from cudafix.model.arch import Arch
from cudafix.model.binary import Binary, Code, Linking
from cudafix.model.plan import Target
from cudafix.resolve.binaries import judge


def code(word):
    """`sm_90`, or `compute_90@9.0` for PTX of that version."""
    name, _, version = word.partition("@")
    arch = Arch.parse(name)
    return Code("ptx" if version else "cubin", arch.sm, arch.suffix, tuple(map(int, (version or "0.0").split("."))))


def judged(units, gpus, driver="580", path="ext.so", needed=()):
    units = {units: 1} if isinstance(units, str) else units
    binary = Binary(path, {tuple(map(code, unit.split())): n for unit, n in units.items()}, Linking(needed))
    return judge(
        binary,
        Target(driver, driver and shipped_tables().cuda_of_driver(driver), parse_gpus(gpus.split(), shipped_tables())),
        shipped_tables(),
    )


@pytest.mark.parametrize(
    ("units", "gpu", "driver", "verdict", "error"),
    [
        ("sm_90", "9.0", "580", "runs", None),
        ("sm_90 compute_90@9.5", "9.0", "580", "runs", None),
        ("compute_90@9.5", "9.0", "580", "fails", 222),
        ("sm_75 compute_75@9.5", "9.0", "580", "fails", 222),
        ("sm_75 compute_75@9.0", "9.0", "580", "jit", None),
        ("sm_75 compute_75@8.5", "9.0", "555", "jit", None),
        ("compute_75@8.7", "9.0", "535", "fails", 222),
        ("compute_75@9.5", "9.0", None, "jit", None),
        ("sm_75", "9.0", "580", "fails", 209),
        ("sm_80", "8.9", "580", "runs", None),
        ("sm_86", "8.0", "580", "fails", 209),
        ("sm_80", "8.7", "580", "fails", 209),
        ("sm_100", "12.0", "580", "fails", 209),
        ("compute_120@9.0", "9.0", "580", "fails", 209),
        ("sm_90a compute_90a@9.0", "10.0", "580", "fails", 209),
        ("sm_100f", "10.3", "580", "runs", None),
        ("compute_100f@9.0", "12.0", "580", "fails", 209),
        ("sm_90 compute_90@9.0", "9.0", "570", "fails", 35),
        ({"sm_80": 1, "sm_90": 1}, "9.0", "580", "fails", 209),
        ({"sm_80": 474, "sm_80 sm_90": 1}, "9.0", "580", "fails", 209),
        ({"sm_80 sm_90": 40, "sm_90": 3}, "8.0", "580", "unknown", None),
        ({"sm_80 sm_90": 1, "sm_90a": 5}, "8.0", "580", "runs", None),
        ({"sm_90": 1, "compute_80@9.0": 1}, "9.0", "580", "jit", None),
    ],
    ids=str,
)
def test_the_verdict(units, gpu, driver, verdict, error):
    worst = judged(units, gpu, driver).worst
    assert (worst.verdict, worst.error) == (verdict, error)
    assert bool(worst.fix) == (verdict in ("fails", "jit"))


def test_the_worst_gpu_decides_and_the_fix_covers_them_all():
    result = judged("sm_80", "8.0 9.0")
    assert [outcome.verdict for outcome in result.outcomes] == ["runs", "fails"]
    assert result.worst.gpu == "sm_90" and 'TORCH_CUDA_ARCH_LIST="8.0;9.0"' in result.worst.fix


def test_ptx_versions_become_cuda_versions():
    assert "PTX 8.7 (CUDA 12.8), and this driver reads up to 8.2" in judged("compute_75@8.7", "9.0", "535").worst.reason


def test_with_no_gpu_named_it_is_unknown():
    assert judged("sm_90", "").worst.verdict == "unknown"


def test_a_shared_runtime_of_a_newer_major_needs_a_newer_driver():
    assert judged("sm_90", "9.0", "535", needed=("libcudart.so.13",)).worst.cause == "driver-too-old"
    assert judged("sm_90", "9.0", "535", needed=("libcudart.so.12",)).worst.verdict == "runs"


def test_nvidias_libraries_keep_units_for_each_gpu():
    assert judged({"sm_80": 9, "sm_90": 2}, "9.0", path="libcublasLt.so.13").worst.verdict == "runs"
    assert judged({"sm_80": 9, "sm_90": 2}, "6.1", path="libcublasLt.so.13").worst.error == 209


def test_torch_is_to_be_replaced_and_not_rebuilt():
    worst = judged("sm_75", "6.1", path="/site/torch/lib/libtorch_cuda.so").worst
    assert worst.cause == "torch-build-lacks-gpu-arch" and worst.fix.startswith("Install")
    assert judged("sm_80", "7.5", path="/site/torch/lib/libtorch_cuda_linalg.so").worst.fix.startswith("Only some")
