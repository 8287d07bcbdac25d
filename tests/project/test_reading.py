"""What a project's files say, in the spellings that projects use."""

import pytest

from cudafix.data.builds import role_of
from cudafix.model.errors import InputError
from cudafix.project import read_project

from support.projects import write_files

TORCH = "from torch.utils.cpp_extension import CUDAExtension\n"


@pytest.fixture
def read(tmp_path):
    return lambda files: read_project(str(write_files(tmp_path, files)))


@pytest.mark.parametrize(
    ("name", "text", "archs"),
    [
        ("setup.py", 'os.environ["TORCH_CUDA_ARCH_LIST"] = "3.7+PTX;5.0"', "sm_37 compute_37 sm_50"),
        ("setup.py", 'os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.0")', ""),
        ("setup.py", 'os.environ["TORCH_CUDA_ARCH_LIST"] = ""', ""),
        ("setup.py", 'flags = ["-gencode", "arch=compute_53,code=sm_53"]', "sm_53"),
        ("setup.py", "flags = ['-gencode=arch=compute_90a,code=[sm_90a,compute_90a]']", "sm_90a compute_90a"),
        ("setup.py", 'flags = ["-arch", "sm_61"]  # was -arch=sm_35', "sm_61 compute_61"),
        ("CMakeLists.txt", "set(CMAKE_CUDA_ARCHITECTURES 52-real 100)", "sm_52 sm_100 compute_100"),
        ("CMakeLists.txt", "set(CMAKE_CUDA_ARCHITECTURES native)", ""),
        ("Makefile", "NVCCFLAGS = -O3 -arch=sm_35", "sm_35 compute_35"),
    ],
)
def test_hard_coded_architectures(read, name, text, archs):
    assert [(found.value, found.where) for found in read({name: text}).archs] == [
        (arch, name) for arch in archs.split()
    ]


@pytest.mark.parametrize(
    ("name", "text", "standards"),
    [
        ("setup.py", 'a = ["-std=c++14"]; b = ["-std=gnu++1z"]', ["14", "17"]),
        ("setup.py", 'a = [f"-std=c++{number}"]', [""]),
        ("CMakeLists.txt", "set(CMAKE_CUDA_STANDARD 11)", ["11"]),
        ("setup.py", "# -std=c++11", []),
    ],
)
def test_hard_coded_standards(read, name, text, standards):
    assert [found.value for found in read({name: text}).standards] == standards


@pytest.mark.parametrize(
    ("files", "needed"),
    [
        ({"a.cu": "#include <cufft.h>\n#include <thrust/sort.h>"}, ["cufft"]),
        ({"a.cuh": '#ifndef A_H\n#  include "cudnn.h"\n#endif'}, ["cudnn"]),
        ({"a.cpp": "#ifdef WITH_CUDA\n#include <nccl.h>\n#endif"}, ["nccl"]),
        ({"a.cpp": "#ifdef USE_NCCL\n#include <nccl.h>\n#endif"}, []),
        ({"a.cu": "#if defined(USE_ROCM)\n#include <hip.h>\n#else\n#include <curand.h>\n#endif"}, ["curand"]),
        ({"a.cu": "// #include <npp.h>\n/*\n#include <cufft.h>\n*/"}, []),
        ({"a.cu": '#include "cudnn.h"', "cudnn.h": ""}, []),
        ({"examples/a.cu": "#include <npp.h>", "other/setup.py": "", "other/b.cu": "#include <npp.h>"}, []),
        ({"env/pyvenv.cfg": "", "env/a.h": "#include <npp.h>"}, []),
        ({"setup.py": 'Extension("a", libraries=["cusparse", "m"])'}, ["cusparse"]),
        ({"Makefile": "LIBS = -lcurand -lm"}, ["curand"]),
        (
            {"CMakeLists.txt": "if(STATIC)\n link(CUDA::cufft_static)\nelse()\n link(a\n CUDA::cublas)\nendif()"},
            ["cublas"],
        ),
    ],
)
def test_only_the_libraries_that_every_build_uses_are_needed(read, files, needed):
    assert [need.name for need in read(files).libraries] == needed


@pytest.mark.parametrize(
    ("name", "text", "versions", "cuda"),
    [
        ("requirements.txt", "numpy\ntorchvision==0.15\ntorch==2.0.1+cu118  # pinned", "==2.0.1", "11.8"),
        ("requirements.txt", "--extra-index-url https://example.org/whl/cu121\ntorch>=2,<2.5", "<2.5,>=2", "12.1"),
        ("environment.yml", "dependencies:\n  - cudatoolkit=11.6\n  - pytorch=1.12.1", "==1.12.1.*", "11.6"),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=2.1.0=py3.10_cuda12.1_0", "==2.1.0.*", "12.1"),
        ("pixi.toml", '[pypi-dependencies]\ntorch = { version = "==2.4.1" }', "==2.4.1", None),
        ("pixi.toml", '[dependencies]\npytorch-gpu = "2.5.*"\ncuda-version = "12.6.*"', "==2.5.*", "12.6"),
        ("pyproject.toml", '[project]\ndependencies = ["torch~=2.3"]', "~=2.3", None),
        ("setup.py", 'setup(install_requires=["torch==1.13.1"])', "==1.13.1", None),
    ],
)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_the_pinned_torch(read, name, text, versions, cuda, saved):
    pin = read({name: saved(text)}).torch
    assert (pin.where, pin.versions, pin.cuda) == (name, versions, cuda)


def test_nothing_is_run_and_helpers_are_followed(read, tmp_path):
    helper = TORCH + 'import os, numpy\nON = os.getenv("ACME_WITH_CUDA", "no").lower() in ("yes", "1")\nos.environ["X"]'
    project = read(
        {"setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom tool import flags", "tool/flags.py": helper}
    )
    assert not (tmp_path / "ran").exists()
    assert project.builds_with_torch and "numpy" in project.build_requirements
    assert [(found.name, found.default, found.compared_with) for found in project.variables] == [
        ("ACME_WITH_CUDA", "no", "yes")
    ]
    assert project.reads == ("ACME_WITH_CUDA", "X")


@pytest.mark.parametrize(("test", "insists"), [("own != torch_cuda", True), ("own.major != torch_cuda.major", False)])
def test_a_demand_for_torchs_exact_cuda(read, test, insists):
    check = f"def check(own):\n    torch_cuda = parse(torch.version.cuda)\n    if {test}:\n        raise RuntimeError"
    assert read({"setup.py": check}).exact_cuda == ("setup.py" if insists else None)


@pytest.mark.parametrize(("included", "missed"), [("<vector>", True), ("<cstdint>", False), ("<torch/types.h>", False)])
def test_a_header_that_is_taken_for_granted(read, included, missed):
    files = {
        "a.cu": '#include "sub/b.h"\nstd::uintptr_t p;',
        "sub/b.h": '#include "c.h"',
        "sub/c.h": f"#include {included}",
    }
    assert [(found.lost.header, found.where) for found in read(files).unincluded] == (
        [("cstdint", "a.cu")] if missed else []
    )


def test_cmake_files_that_pip_never_reads_do_not_count(read):
    cmake = {"CMakeLists.txt": 'option(WITH_CUDA "x" OFF)\nset(CMAKE_CXX_STANDARD 14)'}
    assert [switch.value for switch in read(cmake).cmake_switches] == ["WITH_CUDA"]
    project = read({"setup.py": TORCH})
    assert (project.cmake_switches, project.standards) == ((), ())


@pytest.mark.parametrize("name", ["FORCE_CUDA", "USE_CUDA", "A_WITH_CUDA_EXT", "A_BUILD_LEGACY_CUDA"])
def test_a_variable_that_turns_cuda_on(name):
    assert role_of(name) == "switch"


@pytest.mark.parametrize(
    "name", ["BUILD_NO_CUDA", "A_SKIP_CUDA_BUILD", "FORCE_ONLY_CUDA", "NO_BUILD_CUDA", "CUDA_HOME"]
)
def test_a_variable_that_does_not(name):
    assert role_of(name) is None


def test_broken_files_are_named_or_passed_over(read, tmp_path):
    assert read({"setup.py": 'print "old"; flags = ["-std=c++11"]'}).standards[0].value == "11"
    with pytest.raises(InputError, match=r"pyproject\.toml is not TOML"):
        read({"pyproject.toml": "[project"})
    with pytest.raises(InputError, match="is not a folder"):
        read_project(str(tmp_path / "setup.py"))
