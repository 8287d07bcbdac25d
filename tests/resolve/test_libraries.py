"""The view, the runtime folder and LD_LIBRARY_PATH."""

from dataclasses import replace

import pytest

from cudafix.model.driver import Driver, DriverLibrary
from cudafix.model.environment import after_sourcing
from cudafix.model.errors import InputError
from cudafix.model.libraries import Library, Listing
from cudafix.model.request import Node, Request
from cudafix.resolve import resolve

from support.hosts import (
    LIB,
    MATH_HEADERS,
    SITE,
    driver,
    gcc,
    host,
    ids,
    libraries,
    plan,
    python,
    toolkit,
    torch,
    using,
    wheel,
)

WHEELS = (
    wheel("cublas", 12, MATH_HEADERS, libcublas="12.4.5"),
    wheel("cuda_runtime", 12, ("cuda_runtime.h",), libcudart="12.4.127"),
    wheel("nvjitlink", 12, libnvJitLink="12.4.127"),
)
SERVED = python(torch(), wheels=WHEELS)


def folder(made, kind):
    return next((one.links for one in made.folders if f"/{kind}-" in one.path), {})


def test_a_standard_complete_toolkit_in_the_ld_cache_needs_no_view():
    cached = [Library(f"{LIB}/{name}.so.12", "12.4.127") for name in ("libcudart", "libnvrtc")]
    made = plan(host([toolkit("12.4")], system_libraries=cached))
    assert [folder.kind for folder in made.folders] == ["linker"]
    assert made.env["CUDA_HOME"] == "/opt/cuda-12.4" and "LD_LIBRARY_PATH" in made.left_unset


def test_the_view_borrows_only_what_is_missing_and_only_from_its_own_major():
    view = folder(plan(host([toolkit("12.4", math=False)], python=SERVED)), "cuda")
    assert view["include/cusparse.h"] == f"{SITE}/nvidia/cublas/include/cusparse.h"
    assert view["include/cuda_runtime.h"] == "/opt/cuda-12.4/include/cuda_runtime.h"
    assert view["lib64/libcublas.so"] == "libcublas.so.12"
    assert folder(plan(host([toolkit("13.0", math=False)], python=SERVED)), "cuda") == {}


@pytest.mark.parametrize(("version", "source"), [("12.2", SITE), ("12.4", SITE), ("12.8", "/opt/cuda-12.8")])
def test_no_older_copy_goes_in_front_of_a_wheels(version, source):
    assert folder(plan(host([toolkit(version)], python=SERVED)), "runtime")["libcudart.so.12"].startswith(source)


def test_nvrtc_brings_its_builtins():
    names = ("libnvrtc.so.12", "libnvrtc-builtins.so.12.4", "libnvrtc-builtins.so.12.4.127")
    own = toolkit("12.4", libraries=(Listing("/opt/lib", names),))
    assert set(folder(plan(host([own])), "runtime")) == set(names[:2])


def test_a_shadowing_folder_stays_behind_the_wheels_copies():
    old = libraries("/old/lib64", libnvJitLink="12.0.76", libcublas="12.0.1", libmine="1.0")
    made = plan(host(env={"LD_LIBRARY_PATH": "/first:/old/lib64:/last"}, folders=[old], python=SERVED))
    assert made.env["LD_LIBRARY_PATH"] == f"{made.folders[0].path}:/first:/old/lib64:/last"
    assert set(folder(made, "runtime")) == {"libnvJitLink.so.12", "libcublas.so.12"}
    assert all(path.startswith(SITE) for path in folder(made, "runtime").values())
    assert ids(made) == {"nvjitlink-shadowed"}


def test_a_library_that_the_path_gives_already_is_linked_behind_it_for_bare_jobs():
    own = toolkit("12.4")
    made = plan(host([own], env={"LD_LIBRARY_PATH": own.libraries[0].path}, folders=own.libraries))
    assert made.env["LD_LIBRARY_PATH"] == f"{own.libraries[0].path}:{made.folders[-1].path}"


@pytest.mark.parametrize(("version", "nvrtc"), [("580.65.06", "12.9"), ("535.183.01", "12.2")])
def test_a_newer_toolkits_library_is_never_outranked_in_silence(version, nvrtc):
    old, new = toolkit("12.2"), toolkit("12.9")
    made = plan(host([old, new], env=using(old), driver=driver(version)))
    assert folder(made, "runtime") == {
        "libcudart.so.12": "/opt/cuda-12.9/lib64/libcudart.so.12",
        "libnvrtc.so.12": f"/opt/cuda-{nvrtc}/lib64/libnvrtc.so.12",
    }
    warned = [finding.message for finding in made.findings if finding.is_side_effect]
    assert ["libnvrtc.so.12 from /opt/cuda-12.9/lib64" in message for message in warned] == (
        [] if nvrtc == "12.9" else [True]
    )


def test_a_login_node_keeps_its_stub_behind_a_link_to_the_nodes_driver():
    stub = DriverLibrary("/stubs/libcuda.so.1", "stub", status=34)
    stubs, node = Listing("/stubs", ("libcuda.so.1",)), Node("gpu", host([toolkit("12.4")]), probed="2026-01-01")
    login = host(
        [toolkit("12.4")], env={"LD_LIBRARY_PATH": "/stubs"}, folders=[stubs], driver=Driver(libraries=(stub,))
    )
    made = plan(login, nodes=(node,))
    front, kept = made.env["LD_LIBRARY_PATH"].split(":")
    assert kept == "/stubs" and folder(made, "runtime")["libcuda.so.1"] == f"{LIB}/libcuda.so.1"
    assert "stub-libcuda-loaded" in ids(made) and not any(finding.is_side_effect for finding in made.findings)
    loader = replace(login.loader, awaited_drivers={front: f"{LIB}/libcuda.so.1"})
    sourced = replace(login, env=after_sourcing(login.env, made.settings), loader=loader)
    assert "stub-libcuda-loaded" not in ids(plan(sourced, nodes=(node,)))


def test_a_library_that_only_the_old_cuda_home_has_is_named():
    old = toolkit("11.8", includes=(Listing("/opt/cuda-11.8/include", ("cuda_runtime.h", "crt", "cudnn.h")),))
    made = plan(host([old, toolkit("12.4")], env=using(old), python=SERVED))
    assert ["without cudnn.h" in finding.message for finding in made.findings if finding.is_side_effect] == [True]


def test_an_nvjitlink_as_new_as_the_wheels_cuda_does_no_harm():
    served = replace(SERVED, wheels=(*WHEELS[:2], wheel("nvjitlink", 12, libnvJitLink="12.9.86")))
    same = libraries("/cuda/lib64", libnvJitLink="12.4.99")
    made = plan(host(env={"LD_LIBRARY_PATH": same.path}, folders=[same], python=served))
    assert ids(made, "error", "warning") == set() and "LD_LIBRARY_PATH" not in made.env


@pytest.mark.parametrize(("major", "linked"), [(12, False), (14, True)])
def test_a_compiler_newer_than_the_systems_libstdcxx_brings_its_own(major, linked):
    made = plan(host([toolkit("12.8")], [gcc(major, conda=True)], python=SERVED))
    assert ("libstdc++.so.6" in folder(made, "runtime")) is linked


@pytest.mark.parametrize(("cuda", "status", "used"), [("13.0", 0, True), ("13.0", 804, False), ("12.4", 0, False)])
def test_a_compat_driver_is_used_only_when_needed_and_working(cuda, status, used):
    compat = DriverLibrary("/cuda/compat/libcuda.so.1", "compat", "580.95.05", "13.0", status)
    old = driver("535.183.01")
    made = plan(host(python=python(torch(cuda=cuda)), driver=replace(old, libraries=(*old.libraries, compat))))
    assert (made.env.get("LD_LIBRARY_PATH") == "/cuda/compat") is used and not folder(made, "runtime")
    assert (made.consumers["torch"] == "blocked") is (status == 804)


def test_our_headers_go_just_before_another_toolkits_in_cpath():
    own, other = toolkit("12.4"), toolkit("13.0")
    env = {**using(own), "CPATH": f"/mine:{other.root}/include:{own.root}/include"}
    made = plan(host([own], env=env, cuda_folders={f"{one.root}/include": one.version for one in (own, other)}))
    mine, ours, *rest = made.env["CPATH"].split(":")
    assert ":".join([mine, *rest]) == env["CPATH"] and "/folders/include-" in ours
    assert folder(made, "include")["cuda_runtime.h"] == f"{own.root}/include/cuda_runtime.h"
    assert [(one.id, one.severity) for one in made.findings] == [("toolkit-parts-mixed", "error")]


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("-O2 -isystem /old/include -g", "-O2 -isystem OURS -isystem /old/include -g"),
        ("-I /old/include/ -I/same/include", "-IOURS -I /old/include/ -I/same/include"),
        ("-L/old/lib64", "-L/opt/cuda-13.0/lib64 -L/old/lib64"),
        ("-I/same/include", None),
        ("-Xpreprocessor -I/old/include", None),
    ],
)
def test_flags_that_name_a_toolkit_of_another_major_come_after_ours(flags, left):
    own, folders = toolkit("13.0"), {"/old/include": "12.4", "/old/lib64": "12.4", "/same/include": "13.2"}
    made = plan(host([own], env={**using(own), "CFLAGS": flags}, cuda_folders=folders))
    assert made.env.get("CFLAGS") == (left and left.replace("OURS", made.folders[0].path))


def test_odd_paths_of_toolkit_and_compiler_go_through_our_folder():
    odd = gcc(12, cc="/a $b/gcc", cxx="/a $b/g++")
    made = plan(host([toolkit("12.4", "/my cuda")], [odd], python=SERVED))
    assert not any(" " in made.env[name] for name in ("CUDA_HOME", "CC", "CXX"))


def test_a_space_in_the_view_is_refused_only_where_it_breaks_a_build():
    machine = host([toolkit("12.4", self_contained=False)], python=SERVED)
    assert resolve(machine, Request("/my home", ("nvcc",))).env["CUDA_HOME"].startswith("/my home/")
    with pytest.raises(InputError, match="a space") as refusal:
        resolve(machine, Request("/my home"))
    assert "CUDAFIX_HOME" in refusal.value.hint


def test_no_wheel_goes_in_front_of_a_newer_toolkits_library():
    versions = {"libcudart": "12.8.90", "libnvrtc": "12.8.93", "libcublas": "12.8.4"}
    newer = toolkit("12.8", libraries=(libraries("/opt/lib", **versions),))
    served = replace(SERVED, wheels=(*WHEELS, wheel("cuda_nvrtc", 12, libnvrtc="12.4.127")))
    runtime = folder(plan(host([newer], python=served)), "runtime")
    assert runtime["libnvrtc.so.12"] == "/opt/lib/libnvrtc.so.12" and "libcublas.so.12" not in runtime


@pytest.mark.parametrize(
    ("found", "warnings"),
    [
        ({"libcudnn": "9.0.0"}, {"cudnn-version-conflict"}),
        ({"libcudnn": "9.10.2"}, set()),
        ({"libcublasLt": "12.1.3"}, {"cuda-library-shadowed"}),
    ],
)
def test_only_a_copy_older_than_the_wheels_is_outranked(found, warnings):
    wheels = (wheel("cudnn", 12, libcudnn="9.1.0"), wheel("cublas", 12, libcublasLt="12.4.5"))
    machine = host(env={"LD_LIBRARY_PATH": "/site"}, folders=[libraries("/site", **found)])
    made = plan(replace(machine, python=python(torch(), wheels=wheels)))
    assert ids(made, "warning") == warnings and ("LD_LIBRARY_PATH" in made.changes) is bool(warnings)


def test_each_stub_among_other_libraries_is_dealt_with_and_what_is_lost_is_named():
    folders = [Listing(path, ("libcuda.so.1", "libmine.so.1")) for path in ("/first", "/second")]
    stubs = tuple(DriverLibrary(f"{listing.path}/libcuda.so.1", "stub", status=34) for listing in folders)
    env = {"LD_LIBRARY_PATH": "/first:/second"}
    made = plan(host([toolkit("12.4")], env=env, folders=folders, driver=Driver(libraries=stubs)), driver="580")
    assert not {"/first", "/second"} & set(made.env["LD_LIBRARY_PATH"].split(":"))
    assert sum("libmine.so.1" in finding.message for finding in made.findings if finding.is_side_effect) == 2


@pytest.mark.parametrize(
    ("value", "kept", "warns"),
    [
        ("scorep --user gcc -m64", "scorep --user /usr/bin/gcc -m64", False),
        ("env TZ=UTC gcc", "env TZ=UTC /usr/bin/gcc", False),
        ("sccache gcc -O2", "/usr/bin/gcc -O2", False),
        ("gcc -DAPI_KEY=... -O2", "/usr/bin/gcc -O2", True),
    ],
)
def test_the_words_around_a_compiler_are_kept_if_they_can_work(value, kept, warns):
    made = plan(
        host([toolkit("12.4")], env={**using(toolkit("12.4")), "CC": value}, unusable={"sccache": "is not installed"})
    )
    assert (made.env["CC"], any(finding.is_side_effect for finding in made.findings)) == (kept, warns)
    assert ("host-compiler-missing" in ids(made)) == value.startswith("sccache")
