"""`cudafix inspect` on files from a real nvcc."""

import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from cudafix.binary.gpu_code import read_path
from cudafix.model.errors import InputError
from cudafix.model.libraries import Library
from cudafix.probe.linked_libraries import with_linked_libraries

from support import hosts, real, small_hosts as small

H100 = ("--gpu", "9.0", "--driver", "580")


def cubins(path):
    return {binary.path: [code.name for code in binary.counts("cubin")] for binary in read_path(str(path)).binaries}


def test_a_program_is_listed_and_judged(cli, builds):
    (file,) = cli.json("inspect", builds.program, *H100)["files"]
    assert (file["cubins"], file["ptx"]) == (["sm_90"], [{"arch": "compute_90", "version": "9.0"}])
    assert (file["path"], file["verdict"], file["problems"]) == (str(builds.program), "runs", [])


def test_the_default_cubin_is_no_coverage(cli, builds):
    text = cli("inspect", builds.program, "--gpu", "T4", status=1).stdout
    assert "sm_75 with no kernel" in text and "fails with 209" in text and "code=sm_75" in text


def test_a_static_library_and_a_stripped_program(builds, tmp_path):
    subprocess.run(["ar", "rcs", tmp_path / "libk.a", builds.object], check=True)
    subprocess.run(["strip", "-o", tmp_path / "stripped", builds.program], check=True)
    (tmp_path / "link").symlink_to("stripped")
    (tmp_path / "README").write_text("no binary")
    assert cubins(tmp_path) == {str(tmp_path / "libk.a"): ["sm_90"], str(tmp_path / "stripped"): ["sm_90"]}


def test_a_wheel_is_read_in_place_and_a_damaged_member_is_named(cli, builds, tmp_path):
    with zipfile.ZipFile(tmp_path / "k-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(builds.program, "k/_C.so")
        wheel.writestr("k/cut.so", builds.program.read_bytes()[:5000])
        wheel.writestr("k/__init__.py", "")
    good, cut = cli.json("inspect", "k-1-py3-none-any.whl", "--gpu", "12.0", "--driver", "580")["files"]
    assert (good["path"], good["cubins"], good["verdict"]) == ("k-1-py3-none-any.whl/k/_C.so", ["sm_90"], "jit")
    assert cut["verdict"] == "unknown" and "cut short" in cut["reason"]


@pytest.mark.parametrize("name", ["kernels", "My-Kernels"])
def test_a_package_is_found_by_either_name_and_never_imported(cli, builds, tmp_path, name):
    site = tmp_path / "site"
    for path, text in {
        "kernels/__init__.py": f"open({str(tmp_path / 'imported')!r}, 'w')",
        "my_kernels-1.dist-info/METADATA": "Name: my-kernels\nVersion: 1\n",
        "my_kernels-1.dist-info/RECORD": "kernels/__init__.py,,\nkernels/_C.so,,\n",
    }.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)
    shutil.copy(builds.program, site / "kernels/_C.so")
    answer = cli.with_path_first(site, "PYTHONPATH").json("inspect", name, "--python", sys.executable, *H100)
    assert [(file["path"], file["verdict"]) for file in answer["files"]] == [(str(site / "kernels/_C.so"), "runs")]
    assert not (tmp_path / "imported").exists()


def test_an_unknown_name_is_an_input_error(cli):
    assert "neither a file nor a package" in cli("inspect", "no_such", "--python", sys.executable, status=2).stderr


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b"#!/bin/sh\n", "is not a binary"),
        (b"MZ" + bytes(99), "Windows"),
        (b"\x7fELF\x01\x01" + bytes(99), "64-bit"),
        (b"PK\x03\x04 cut", "cannot be read"),
        (None, "not a regular file"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, complaint):
    path = tmp_path / "file"
    os.mkfifo(path) if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        read_path(str(path))


def needs(path, host):
    (binary,) = with_linked_libraries(read_path(str(path)), host, is_package=False)
    return {need.name: need for need in binary.needs}


def test_a_runtime_is_sought_as_the_loader_seeks_it(builds, tmp_path):
    lib = real.wheel_root() / "lib"
    shared = ("-shared", "-cudart=none", builds.object, "-l:libcudart.so.13")
    bare = builds.make("bare.so", *shared)
    with_rpath = builds.make("rpath.so", *shared, "-Xlinker=--disable-new-dtags,-rpath," + str(lib))
    with_runpath = builds.make("runpath.so", *shared, "-Xlinker=--enable-new-dtags,-rpath," + str(lib))
    (tmp_path / "libcudart.so.13").touch()
    plain, with_path = hosts.host(), hosts.host(env={"LD_LIBRARY_PATH": str(tmp_path)})

    def found(path, host):
        return needs(path, host)["libcudart.so.13"].found

    assert found(bare, plain) is None
    assert found(with_rpath, with_path) == found(with_runpath, plain) == str(lib / "libcudart.so.13")
    assert found(bare, with_path) == found(with_runpath, with_path) == str(tmp_path / "libcudart.so.13")


def test_a_symbol_that_a_program_loses_to_a_copy_ahead_of_its_runpath_is_named(cli, tmp_path):
    own = small.library(tmp_path / "own", "libcudart", "12.9.79", source="void cudaFree() {} void cudaNewer() {}")
    older = small.library(tmp_path / "older", "libcudart", "12.2.140", source="void cudaFree() {}")
    user = cli.with_env(LD_LIBRARY_PATH=older.parent)

    def problems(call, status):
        source = f"void {call}(); int main() {{ {call}(); }}"
        program = small.build(tmp_path / call, source, own, small.searching("RUNPATH", own.parent))
        user.execute(program, status=127 if status else 0)
        return user.json("inspect", program, *H100, status=status)["files"][0]["problems"]

    assert problems("cudaFree", status=0) == []
    (problem,) = problems("cudaNewer", status=1)
    assert problem["cause"] == "cuda-library-too-old" and "cudaNewer" in problem["message"]
    assert problem["fix"] == f"Start it with {own.parent} first on LD_LIBRARY_PATH."


def test_an_extension_gets_the_libstdcxx_of_a_conda_python(builds, tmp_path):
    old = tmp_path / "libstdc++.so.6"
    old.write_bytes(b"\0GLIBCXX_3.4\0GLIBCXX_3.4.9\0CXXABI_1.3\0")
    extension = shutil.copy(builds.program, tmp_path / "ext.cpython-311-x86_64-linux-gnu.so")
    host = hosts.host(python=replace(hosts.python(), own_libstdcxx=Library(str(old))))
    assert "GLIBCXX_3.4.21" in needs(extension, host)["libstdc++.so.6"].lacks
    assert needs(builds.program, host)["libstdc++.so.6"].lacks == ()
