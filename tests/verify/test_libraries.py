"""Real builds against CUDA libraries under the script, with no GPU."""

import pytest

from cudafix.data.libraries import LIBRARIES
from cudafix.verify.libraries import wrong_answer

from support import modules, real
from support.cli import check_named, finding_ids, statuses
from support.libraries import PROGRAM, install_cudnn

TARGET = ("--for", "nvcc", "--driver", "580.65.06", "--gpu", "8.0")
IN_TORCHS_WHEELS = (
    "cublas",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "nvrtc",
    "nvtx",
    "cupti",
    "cufile",
    "cudnn",
    "nccl",
)
DRIVER_PROGRAM = """
#include <cuda.h>
#include <cstdio>
int main(int count, char **) { if (count > 1) cuStreamSynchronize(0); printf("%d", cuInit(0)); }
"""
HOST_PROGRAM = """
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <nccl.h>
#include <thrust/complex.h>
#include <cstdio>
int main() {
    int nccl, fft, blas;
    ncclGetVersion(&nccl), cufftGetVersion(&fft), cublasGetProperty(MAJOR_VERSION, &blas);
    printf("%d", nccl == NCCL_VERSION_CODE && cudnnGetVersion() == CUDNN_VERSION && fft == CUFFT_VERSION
        && blas == CUBLAS_VER_MAJOR && thrust::complex<float>(3, 4).real() == 3);
}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(p CXX)
find_package(CUDAToolkit REQUIRED)
find_path(CUDNN_H cudnn.h REQUIRED)
find_library(CUDNN cudnn REQUIRED)
find_library(NCCL nccl HINTS $ENV{NCCL_ROOT} PATH_SUFFIXES lib NO_CMAKE_ENVIRONMENT_PATH REQUIRED)
add_executable(host host.cpp)
target_link_libraries(host CUDA::cublas CUDA::cufft CUDA::cupti ${CUDNN} ${NCCL})
add_executable(driver driver.cpp)
target_link_libraries(driver CUDA::cuda_driver)
"""


def output_of(user, source, *flags, compiler="g++"):
    (user.folder / "p.cpp").write_text(source)
    user.execute(compiler, "p.cpp", "-o", "p", *flags)
    return user.execute("./p").stdout


def test_each_answer_has_its_program_and_a_wrong_one_is_caught(tmp_path):
    with_answers = {name for name, row in LIBRARIES.items() if row.check_answer is not None}
    assert with_answers == {path.stem for path in real.PROJECT.glob("templates/nbody/libraries/*.cpp")}
    for text, is_wrong in (("32\n", False), ("31\n", True), ("nan\n", True), ("", True)):
        (tmp_path / "answer").write_text(text)
        assert bool(wrong_answer(LIBRARIES["cublas"], str(tmp_path))) == is_wrong


def test_lcuda_links_with_no_driver_and_the_program_then_loads_the_real_one(cli, make_driver):
    user = cli.sourced(*TARGET, "--toolkit", real.wheel_root())
    (cli.folder / "p.cpp").write_text(DRIVER_PROGRAM)
    stubs = f"{user.env['CUDA_HOME']}/lib64/stubs"
    for flags in (
        ["-fuse-ld=gold"],
        ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"],
        [f"-Wl,--disable-new-dtags,-rpath,{stubs}"],
    ):
        user.execute("g++", "p.cpp", "-o", "p", "-lcuda", *flags)
    assert "libcuda.so.1" in user.execute("./p", status=127).stderr
    assert user.with_path_first(make_driver(init=100), "LD_LIBRARY_PATH").execute("./p").stdout == "100"


@pytest.mark.full
def test_plain_gxx_and_cmake_find_all_that_the_wheels_hold_unasked(cli):
    user = cli.sourced(*TARGET, "--python", real.fixture("torch-with-nvcc"))
    assert output_of(user, HOST_PROGRAM, "-lcublas", "-lcufft", "-lcudnn", "-lnccl") == "1"
    for name, text in (("CMakeLists.txt", CMAKE), ("host.cpp", HOST_PROGRAM), ("driver.cpp", DRIVER_PROGRAM)):
        (cli.folder / name).write_text(text)
    user.execute("cmake", "-S", ".", "-B", "build")
    user.execute("cmake", "--build", "build")
    assert user.execute("build/host").stdout == "1"


@pytest.mark.full
def test_each_library_that_is_asked_for_gets_its_check(cli):
    names = (*IN_TORCHS_WHEELS, "cusparselt")
    flags = (*TARGET, "--python", real.fixture("torch-with-nvcc"), "--lib", ",".join(names))
    report = cli.json("verify", *flags)
    assert statuses(report) == dict.fromkeys(("nvcc", *names), "built")
    assert "/nvidia/cudnn/lib/" in check_named(report, "cudnn")["loaded"]["libcudnn"]
    assert finding_ids(cli.sourced(*flags).json("plan", *flags)) == set()


@pytest.mark.full
def test_a_library_that_builds_do_not_find_is_a_finding_and_fails_as_it_stands(cli):
    user = cli.with_path_first(real.fixture("standard-13.0") / "bin")
    flags = (*TARGET, "--python", real.fixture("torch"), "--lib", "nccl")
    assert "cuda-library-missing" in finding_ids(user.json("plan", *flags))
    assert statuses(user.json("verify", "--current", *flags, status=1))["nccl"] == "failed"


@pytest.mark.full
def test_the_copy_that_fits_comes_before_the_one_on_the_users_paths(cli, tmp_path):
    unfit = install_cudnn(tmp_path / "old", "9.1.0", cuda=12)
    (unfit / "lib/libcudnn.so").symlink_to("libcudnn.so.9")
    user = cli.with_env(CPATH=unfit / "include", LIBRARY_PATH=unfit / "lib", LD_LIBRARY_PATH=unfit / "lib")
    fit = install_cudnn(tmp_path / "new", "9.14.0")
    served = user.sourced(*TARGET, "--toolkit", real.fixture("standard-13.0"), "--lib", "cudnn", "--search", fit)
    for compiler in ("g++", "nvcc"):
        assert output_of(served, PROGRAM, "-lcudnn", compiler=compiler) == "14 14"


@pytest.mark.full
def test_a_library_built_by_a_newer_gcc_links_and_loads(cli, tmp_path):
    prefix = install_cudnn(tmp_path / "site", "9.14.0", cxx=real.conda_compiler(15, "g++"))
    (prefix / "lib/libstdc++.so.6").symlink_to((real.fixture("gcc-15") / "lib/libstdc++.so.6").resolve())
    flags = (*TARGET, "--toolkit", real.fixture("standard-13.0"), "--lib", "cudnn", "--search", prefix)
    for pin in ((), ("--gcc", real.fixture("gcc-11"))):
        user = cli.sourced(*flags, *pin)
        assert output_of(user, PROGRAM, "-lcudnn", compiler=user.env["CXX"]) == "14 14"


@pytest.mark.full
@pytest.mark.parametrize("system", modules.SYSTEMS)
def test_a_modules_cudnn_builds_where_module_is_undefined(cli, tmp_path, system):
    for version, cuda in (("9.14.0", 13), ("9.20.0", 12)):
        prefix = install_cudnn(tmp_path / version, version, cuda)
        modules.write(tmp_path / "modules", f"cuDNN/{version}", f"prepend-path LD_LIBRARY_PATH {prefix}/lib")
    user = modules.user_of(cli, system, tmp_path / "modules")
    flags = (*TARGET, "--toolkit", real.fixture("standard-13.0"), "--lib", "cudnn")
    assert "from module load cuDNN/9.14.0" in user("plan", *flags).stdout
    assert output_of(cli.after(user.emit(*flags)), PROGRAM, "-lcudnn") == "14 14"


@pytest.mark.full
def test_pixi_installs_a_library_and_the_small_packages(with_pixi):
    flags = ("--for", "nvcc", "--driver", "535.183.01", "--gpu", "8.0", "--lib", "nvjpeg")
    assert with_pixi.json("plan", *flags, status=3)["consumers"]["nvjpeg"] == "blocked"
    applied = with_pixi.json("apply", "--pixi", "--light", *flags)
    assert statuses(applied) == {"nvcc": "built", "nvjpeg": "built"}
    small = ("nvrtc", "profiler-api", "nvml")
    report = with_pixi.json("verify", *flags, "--lib", ",".join(small))
    assert statuses(report) == dict.fromkeys(("nvcc", "nvjpeg", *small), "built")
    with_pixi.after(applied["script"]).execute("cuobjdump", "--version")
