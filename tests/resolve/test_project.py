"""What a plan says of a project, and what its script does about it, on made-up hosts."""

import subprocess

import pytest

from cudafix.model.driver import Driver
from cudafix.project import read_project

from support import hosts
from support.emitted import sourced_host
from support.projects import write_files

TORCH = "import os\nfrom torch.utils.cpp_extension import CUDAExtension\n"
NEW_TORCH = hosts.torch("2.14.1", "13.0", "75 80 86 90 100 120", cxx_standard=20)


@pytest.fixture
def plan(tmp_path):
    def planned(files, host=None, **request):
        host = host or hosts.host(
            [hosts.toolkit("13.0")], python=hosts.python(NEW_TORCH), driver=hosts.driver("580.65.06", "9.0")
        )
        project = read_project(str(write_files(tmp_path, {"k.cu": "", **files})))
        planned.host = host
        return hosts.plan(host, project=project, **request)

    return planned


def about_project(made):
    return {finding.id: finding.severity for finding in made.findings if "setup.py" in finding.message}


def forces_archs(made):
    return any(folder.marker.get("force") for folder in made.folders)


@pytest.mark.parametrize(
    ("listed", "cause"), [("3.7;9.0", "arch-dropped-by-toolkit"), ("7.5", "arch-list-misses-gpu"), ("8.0;9.0", None)]
)
def test_a_hard_coded_list_is_replaced_only_if_it_fails(plan, listed, cause):
    made = plan({"setup.py": f'{TORCH}os.environ["TORCH_CUDA_ARCH_LIST"] = "{listed}"'})
    assert about_project(made) == ({cause: "error"} if cause else {})
    assert forces_archs(made) == bool(cause)


@pytest.mark.parametrize(
    ("files", "for_nvcc"),
    [
        ({"k.cu": ""}, None),
        ({"k.cu": "#include <c10/cuda/CUDAGuard.h>"}, "-std=c++20"),
        ({"k.cu": '#include "k.h"', "k.h": "#include <ATen/ATen.h>"}, "-std=c++20"),
        ({"k.cu": '#include "bind.cpp"'}, "-std=c++20"),
    ],
)
def test_nvcc_keeps_the_projects_standard_unless_it_sees_torch(plan, files, for_nvcc):
    made = plan({"setup.py": f'{TORCH}a = ["-std=c++17"]', "bind.cpp": "#include <torch/extension.h>", **files})
    assert (made.env["CUDAFIX_CXX_FLAGS"], made.env.get("NVCC_APPEND_FLAGS")) == ("-std=c++20", for_nvcc)


def test_code_for_one_gpu_keeps_its_variant(plan):
    made = plan({"setup.py": f'{TORCH}a = "code=sm_50 code=sm_90a"'})
    assert [folder.marker["archs"] for folder in made.folders if folder.marker] == [["9.0a+PTX"]]


@pytest.mark.parametrize(("passed", "is_raised"), [(17, True), (20, False), (23, False)])
def test_a_standard_is_raised_and_never_lowered(plan, passed, is_raised):
    made = plan({"setup.py": f'{TORCH}a = ["-std=c++{passed}"]'})
    assert about_project(made) == ({"cxx-standard-too-low": "error"} if is_raised else {})
    assert (
        made.env.get("CUDAFIX_CXX_FLAGS") == made.env.get("NVCC_APPEND_FLAGS") == ("-std=c++20" if is_raised else None)
    )


def test_variables_are_spelled_as_the_project_spells_them(plan):
    reads = (
        'os.getenv("A_CUDA_ARCHS", "80,90"); os.getenv("B_CUDA_ARCH_LIST", "8.0 8.6"); os.getenv("C_USE_CUDA") == "ON"'
    )
    env = plan({"setup.py": TORCH + reads}, gpus=["8.0", "9.0"]).env
    assert (env["A_CUDA_ARCHS"], env["B_CUDA_ARCH_LIST"], env["C_USE_CUDA"]) == ("80,90", "8.0 9.0", "ON")
    assert (env["PIP_NO_BUILD_ISOLATION"], env["UV_NO_BUILD_ISOLATION"]) == ("0", "1")


def test_a_value_of_the_users_stays(plan):
    host = hosts.host([hosts.toolkit("13.0")], python=hosts.python(NEW_TORCH), env={"FORCE_CUDA": "0"})
    assert "FORCE_CUDA" not in plan({"setup.py": TORCH + 'os.getenv("FORCE_CUDA", "0") == "1"'}, host).env


def test_under_its_script_the_project_has_no_fault(plan):
    files = {"setup.py": f'{TORCH}a = "code=sm_50 -std=c++14"; os.getenv("A_WITH_CUDA") == "1"'}
    made = plan(files)
    assert len(about_project(made)) == 3
    assert about_project(plan(files, sourced_host(plan.host, made))) == {}


def test_a_demand_for_torchs_cuda_picks_that_release_or_blocks(plan):
    check = "def check(own):\n    if own != torch.version.cuda:\n        raise RuntimeError"
    python, driver = hosts.python(hosts.torch("2.5.1", "12.4", "80 90")), hosts.driver("580.65.06", "9.0")
    both = hosts.host(
        [hosts.toolkit("12.4"), hosts.toolkit("12.8")],
        python=python,
        driver=driver,
        env={"CUDA_HOME": "/opt/cuda-12.8"},
    )
    assert plan({"setup.py": TORCH + check}, both).toolkit.version == "12.4"
    (block,) = plan({}, hosts.host([hosts.toolkit("12.8")], python=python, driver=driver)).blocks
    assert (block.consumer, block.cause, block.is_installable) == ("project", "torch-nvcc-minor-mismatch", True)


def test_a_torch_that_is_only_pinned_decides_the_toolkit(plan):
    host = hosts.host([hosts.toolkit("12.2"), hosts.toolkit("13.0")], driver=hosts.driver("580.65.06", "9.0"))
    assert plan({"pixi.toml": '[pypi-dependencies]\ntorch = "==2.4.1"'}, host).toolkit.version == "12.2"


def test_another_pinned_torch_is_a_warning(plan):
    made = plan({"setup.py": TORCH, "requirements.txt": "torch==2.0.1"})
    assert [finding.severity for finding in made.findings if finding.id == "project-pins-other-torch"] == ["warning"]


def test_an_earlier_build_is_noted(plan, tmp_path):
    made = plan({"setup.py": TORCH, "build/temp.linux-x86_64-cpython-311/k.o": ""})
    (finding,) = (finding for finding in made.findings if finding.id == "stale-build-folder")
    assert finding.action.argv == ("rm", "-r", f"{tmp_path}/build")


@pytest.mark.parametrize(("more", "is_told"), [("", True), (' or os.getenv("FORCE_CUDA", "0") == "1"', False)])
def test_a_build_that_asks_torch_for_an_absent_gpu_is_sent_to_install(plan, more, is_told):
    host = hosts.host([hosts.toolkit("13.0")], python=hosts.python(NEW_TORCH), driver=Driver())
    made = plan({"setup.py": f"{TORCH}cuda = torch.cuda.is_available(){more}"}, host, gpus=["9.0"])
    actions = [finding.action.kind for finding in made.findings if "asks torch for a GPU" in finding.message]
    assert actions == ["install"] * is_told


def test_the_flags_in_cudacxx_stay_unless_they_would_override_the_set(plan):
    given = "/opt/cuda-12.8/bin/nvcc --extended-lambda -ccbin g++-5 -arch sm_37 -DA=1"
    host = hosts.host([hosts.toolkit("12.8"), hosts.toolkit("13.0")], env={"CUDACXX": given})
    made = plan({}, host, gpus=["9.0"])
    assert made.toolkit.version == "12.8"
    assert made.env["CUDACXX"] == f"{made.env['CUDA_HOME']}/bin/nvcc --extended-lambda -DA=1"


@pytest.mark.full
def test_make_is_given_the_scripts_toolkit_for_the_paths_in_its_files(plan, tmp_path):
    lines = ["NVCC := /gone/cuda-11.1/bin/nvcc", "CUDA_HOME = /gone/cuda", "LIBS = /gone/cuda/lib64", "LIBS += more"]
    made = plan({"Makefile": "\n".join([*lines, "all:", "\t@echo $(NVCC) $(CUDA_HOME) $(LIBS)"])})
    assert "Makefile sets NVCC to /gone/cuda-11.1/bin/nvcc" in " ".join(finding.message for finding in made.findings)
    env = {"PATH": "/usr/bin:/bin", **{name: made.env[name] for name in ("MAKEFLAGS", "CUDA_HOME")}}
    printed = subprocess.check_output(["make", "-s"], cwd=tmp_path, env=env, text=True)
    assert printed.split() == [f"{env['CUDA_HOME']}/bin/nvcc", env["CUDA_HOME"], "/gone/cuda/lib64", "more"]


@pytest.mark.parametrize(("requires", "isolation"), [('"setuptools"', "1"), ('"setuptools", "torch"', None)])
def test_with_no_torch_yet_a_build_stays_isolated_only_if_it_brings_its_own(plan, requires, isolation):
    files = {"setup.py": TORCH, "pyproject.toml": f"[build-system]\nrequires = [{requires}]"}
    made = plan(files | {"requirements.txt": "torch"}, hosts.host([hosts.toolkit("13.0")]))
    assert made.env.get("UV_NO_BUILD_ISOLATION") == isolation
