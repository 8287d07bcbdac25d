"""The table of libraries answers for files, headers, symbols, targets and wheels."""

import pytest

from cudafix.data import libraries
from cudafix.data.libraries import LIBRARIES

OWNERS = {
    libraries.library_of_file: {
        "libcublasLt.so.12": "cublas",
        "libcusparseLt.so.0": "cusparselt",
        "libcudnn_ops.so.9": "cudnn",
        "libcudnn-463fd6d5.so.9.1.0": "cudnn",
        "libcufft_static.a": "cufft",
        "libcuda.so.1": "driver",
        "libcudart.so.11.0": "cudart",
        "libcudaq.so": None,
        "libcurl.so.4": None,
    },
    libraries.library_of_header: {
        "cublas_v2.h": "cublas",
        "cuda.h": "cudart",
        "cuda/std/array": "cccl",
        "cudaProfiler.h": "profiler-api",
        "cusparseLt.h": "cusparselt",
        "nvtx3/nvToolsExt.h": "nvtx",
        "curses.h": None,
    },
    libraries.library_of_symbol: {"ncclMemFree": "nccl", "cuFileRead": "cufile", "cuInit": "driver", "curl_x": None},
    libraries.library_of_cmake_target: {
        "CUDA::cublasLt_static": "cublas",
        "CUDA::cuda_driver": "driver",
        "CUDA::nppicc": "npp",
        "Other::cublas": None,
    },
}


@pytest.mark.parametrize("lookup", OWNERS)
def test_each_name_has_its_owner(lookup):
    assert {name: getattr(lookup(name), "name", None) for name in OWNERS[lookup]} == OWNERS[lookup]


def test_a_soname_gives_every_cuda_major_that_uses_it():
    assert LIBRARIES["cufft"].cuda_majors_of("libcufft.so.11") == (12,)
    assert LIBRARIES["cusparse"].cuda_majors_of("libcusparse.so.12.3.1") == (12, 13)
    assert LIBRARIES["cudart"].cuda_majors_of("libcudart.so.11.0") == (11,)


def test_every_row_is_found_by_its_own_names():
    for library in LIBRARIES.values():
        assert all(libraries.library_of_header(header) is library for header in library.headers)
        assert all(libraries.library_of_file(f"{stem}.so") is library for stem in library.stems)
        assert all(libraries.library_of_wheel(name) == (library, int(cuda)) for cuda, name in library.wheels.items())
        assert libraries.with_needs([library.name])[-1] is library
