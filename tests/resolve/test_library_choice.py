"""Which copy of a library is served, what is lent unasked, and what is installed."""

from dataclasses import replace

import pytest

from cudafix.inputs.library_flag import parse_libraries
from cudafix.model.errors import InputError
from cudafix.model.libraries import Library, LibraryCopy, Listing, Need
from cudafix.model.request import Node, Request
from cudafix.resolve.installable.recipes import recipes

from support import hosts
from support.hosts import HOME, SITE, host, libraries, plan, toolkit, wheel

CUDNN_WHEEL = wheel("cudnn", 12, ("cudnn.h", "cudnn_version.h"), libcudnn="9.1.0", libcudnn_ops="9.1.0")
TORCH = hosts.python(hosts.torch(), wheels=(CUDNN_WHEEL,))


def cudnn(version, source="search", cuda="12", **changes):
    prefix = f"/{source}/cudnn-{version}"
    include, lib = Listing(f"{prefix}/include", ("cudnn.h",)), libraries(f"{prefix}/lib", libcudnn=version)
    return replace(LibraryCopy("cudnn", source, prefix, include, lib, version, version, cuda), **changes)


def asking(machine, *names, **request):
    return plan(machine, libraries=parse_libraries(names), **request)


def view_of(made):
    return next(folder.links for folder in made.folders if folder.marker)


def packages(machine, *names, **request):
    first = recipes(machine, Request(HOME, libraries=parse_libraries(names), **request))[0]
    return {requirement.name: requirement.version for requirement in first.requirements}


def test_spellings():
    assert parse_libraries(["cuBLAS, libcudnn==8.*", "profiler_api", "cudnn"]) == (
        Need("cublas"),
        Need("cudnn", 8),
        Need("profiler-api"),
    )


@pytest.mark.parametrize("words", [["blas"], [""], ["cudart"], ["cudnn==9.1"], ["cufft==2"], ["cudnn==8", "cudnn==9"]])
def test_a_bad_library_is_refused(words):
    with pytest.raises(InputError, match="--lib"):
        parse_libraries(words)


def test_the_wheels_cudnn_is_lent_unasked_with_its_unversioned_names():
    made = plan(host([toolkit("12.4")], python=TORCH))
    links = view_of(made)
    assert links["include/cudnn.h"] == f"{SITE}/nvidia/cudnn/include/cudnn.h"
    assert links["lib64/libcudnn.so"] == "libcudnn.so.9"
    assert made.env["CUDNN_HOME"] == made.env["CUDA_HOME"]


@pytest.mark.parametrize("source", ["named", "system"])
def test_nothing_is_lent_unasked_over_the_users_own_cudnn(source):
    made = plan(host([toolkit("12.4")], python=TORCH, libraries=(cudnn("8.9.7", source),)))
    assert made.env["CUDA_HOME"] == "/opt/cuda-12.4" and "CUDNN_HOME" not in made.env


def test_torchs_own_copy_wins_only_where_torch_is_served():
    machine = host([toolkit("12.4")], python=TORCH, libraries=(cudnn("9.8.0", "named"),))
    assert asking(machine, "cudnn").libraries[0].source == "wheel"
    assert asking(machine, "cudnn", consumers=("nvcc",)).libraries[0].source == "named"


def test_a_major_takes_headers_and_library_from_one_copy():
    made = asking(host([toolkit("12.4")], python=TORCH, libraries=(cudnn("8.9.7"),)), "cudnn==8")
    assert made.to_json()["libraries"] == [
        {"name": "cudnn", "version": "8.9.7", "source": "search", "path": "/search/cudnn-8.9.7"}
    ]
    assert not any(path.startswith(SITE) for path in view_of(made).values())


@pytest.mark.parametrize(
    ("copy", "gpu", "reason"),
    [
        (cudnn("9.8.0", cuda="11"), "9.0", "was built for CUDA 11, not 12"),
        (cudnn("9.12.0"), "7.0", "does not run on sm_70"),
        (cudnn("8.9.7"), "12.0", "does not run on sm_120"),
        (cudnn("9.8.0", header_version="8.9.7"), "9.0", "has the headers of 8.9.7"),
        (cudnn("9.8.0", lib=Listing("")), "9.0", "has the headers and no libcudnn.so"),
        (cudnn("9.8.0", glibcxx=33), "9.0", "needs libstdc++.so.6.0.33 or newer"),
    ],
)
def test_a_copy_that_does_not_fit_blocks_only_its_library(copy, gpu, reason):
    made = asking(host([toolkit("12.8")], libraries=(copy,)), "cudnn", gpus=[gpu])
    assert made.consumers == {"nvcc": "ready", "cudnn": "blocked"}
    (block,) = made.blocks
    assert block.proof[0].endswith(reason) and block.is_installable


def test_a_copy_must_be_on_every_node():
    bare = host([toolkit("12.4")])
    here = replace(bare, libraries=(cudnn("9.1.0", "system"),))
    assert asking(here, "cudnn", nodes=(Node("a", here),)).consumers["cudnn"] == "ready"
    assert "was not found on b" in asking(here, "cudnn", nodes=(Node("b", bare),)).blocks[0].proof[0]


def test_a_library_brings_the_libstdcxx_that_it_needs():
    beside = Library("/search/lib/libstdc++.so.6", "6.0.34")
    made = asking(host([toolkit("12.4")], libraries=(cudnn("9.8.0", glibcxx=33, libstdcxx=beside),)), "cudnn")
    assert view_of(made)["lib64/libstdc++.so.6"] == beside.path
    assert {file.name for folder in made.folders for file in folder.files} >= {"lib64/libcudnn.so", "lib/libcudnn.so"}
    assert any(folder.links.get("libstdc++.so.6") == beside.path for folder in made.folders)


def test_the_toolkit_that_has_the_library_is_picked():
    whole = toolkit("12.2", libraries=(libraries("/opt/cuda-12.2/lib64", libcudart="12.2", libcublas="12.2.5"),))
    machine = host([whole, toolkit("12.6", math=False)])
    assert plan(machine).toolkit.version == "12.6"
    assert asking(machine, "cublas").toolkit == whole


def test_a_library_is_blocked_without_one_that_it_loads():
    lone = hosts.python(wheels=(wheel("cusparse", 12, ("cusparse.h",), libcusparse="12.3.1"),))
    (block,) = asking(host([toolkit("12.4", math=False)], python=lone), "cusparse").blocks
    assert block.proof == ("cusparse needs nvJitLink.",)
    assert block.alternatives[0].argv[-1] == "nvidia-nvjitlink-cu12"


def test_a_folder_that_two_cuda_majors_wrote_is_not_lent():
    mixed = hosts.python(wheels=(replace(CUDNN_WHEEL, cuda_majors=(12, 13)),))
    assert asking(host([toolkit("12.4")], python=mixed), "cudnn").consumers["cudnn"] == "blocked"


def test_what_the_wheels_hold_is_not_installed():
    assert "cudnn" in packages(host(), "cudnn")
    wanted = packages(host(python=TORCH), "cudnn", "cufft")
    assert "cudnn" not in wanted and {"libcufft-dev", "cuda-nvrtc-dev", "cuda-cuobjdump"} <= set(wanted)


def test_the_install_suits_the_major_and_the_gpu():
    assert packages(host(), "cufft==11")["cuda-version"].startswith("12.")
    assert packages(host(driver=hosts.driver("535.183.01", "7.0")), "cudnn")["cudnn"] == ">=8.0,<9.11"
    assert packages(host(), "cudnn==8")["cudnn"] == ">=8.0,<9.0"


def test_a_second_install_asks_for_what_the_first_did():
    ours = cudnn("9.8.0", cuda="13")
    assert "cudnn" not in packages(host(libraries=(ours,)), "cudnn")
    assert "cudnn" in packages(host(libraries=(ours,)), "cudnn", installed_prefixes=(ours.prefix,))


def test_the_copy_that_builds_find_now_is_judged_too():
    cuda, named = toolkit("12.4"), cudnn("9.8.0", "named")
    env = {**hosts.using(cuda), "CPATH": named.include.path, "LIBRARY_PATH": named.lib.path}
    machine = host([cuda], env=env, libraries=(named, cudnn("8.9.7")))
    there = (f"{named.include.path}/cudnn.h", f"{named.lib.path}/libcudnn.so")
    machine = replace(machine, present=(*machine.present, *there))
    assert hosts.ids(asking(machine, "cudnn==8")) == {"cuda-library-missing"}
    assert hosts.ids(asking(machine, "cudnn"), "error", "warning") == {"cuda-library-not-found"}


def test_a_library_for_cuda_11_comes_through_nvidias_channel():
    old = host([toolkit("11.8", math=False)], [hosts.gcc(11, default=True)], driver=hosts.driver("520.61.05", "8.0"))
    (block,) = asking(old, "cublas").blocks
    assert "--channel" in block.action.argv
    first = recipes(old, Request(HOME, libraries=(Need("cublas"),)), names_channels=True)[0]
    assert first.cuda == "11.8" and "libcublas-dev" in {wanted.name for wanted in first.requirements}


def test_a_major_that_no_release_has_for_torch_says_what_limits_it():
    (block,) = asking(host([toolkit("12.4")], python=TORCH), "cublas==13").blocks
    assert block.action.kind == "user" and "torch-ext" in block.fix
