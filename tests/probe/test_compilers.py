import subprocess

import pytest

from cudafix.probe.compilers import probe_compilers
from cudafix.state.probe_cache import ProbeCache

from support import real


def compilers(tmp_path, prefixes=(), **env):
    envs, searched = [{"PATH": "/nowhere", **env}], list(map(str, prefixes))
    return probe_compilers(envs, searched, [], None, "x86_64", str(tmp_path), ProbeCache())


def links(folder, **targets):
    folder.mkdir(parents=True)
    for name, target in targets.items():
        (folder / name.replace("xx", "++").replace("_", "-")).symlink_to(real.program(target))
    return folder


def test_the_names_of_one_installation_make_one_pair(tmp_path):
    folder = links(tmp_path / "bin", gcc_99="gcc", gxx_99="g++", cc="gcc")
    (found,) = compilers(tmp_path, PATH=str(folder))
    assert found.version == subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
    assert (found.cc, found.cxx, found.problem) == (f"{folder}/gcc-99", f"{folder}/g++-99", None)
    assert f"{folder}/cc" in found.aliases


def test_gcc_toolset_needs_no_module(tmp_path):
    folder = links(tmp_path / "opt/rh/gcc-toolset-13/root/usr/bin", gcc="gcc", gxx="g++")
    assert [one.cxx for one in compilers(tmp_path)] == [f"{folder}/g++"]


def test_a_gcc_with_no_cc1plus_is_recognised(tmp_path):
    said = "gcc version 12.3.0 (Ubuntu)\ngcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory"
    real.write_program(tmp_path / "bin/g++", f'echo "{said}" >&2; exit 1')
    (found,) = compilers(tmp_path, PATH=f"{tmp_path}/bin")
    assert "cc1plus is missing" in found.problem


@pytest.mark.full
def test_a_gcc_and_a_gxx_of_different_versions_are_no_pair(tmp_path):
    folder = links(tmp_path / "bin", gcc="gcc-12", gxx="g++-11")
    found = {one.major: (one.cc, one.cxx) for one in compilers(tmp_path, PATH=str(folder))}
    assert found == {12: (f"{folder}/gcc", None), 11: (None, f"{folder}/g++")}


@pytest.mark.full
def test_condas_compiler_has_its_own_sysroot_and_libstdcxx(tmp_path):
    (found,) = compilers(tmp_path, [real.fixture("gcc-14")])
    assert (found.major, found.origin, found.glibc, found.own_sysroot) == (14, "conda", "2.28", True)
    assert found.libstdcxx.path.startswith(str(real.fixture("gcc-14")))


@pytest.mark.full
def test_clang_is_found_only_when_chosen(tmp_path):
    assert {one.family for one in compilers(tmp_path, PATH="/usr/bin")} == {"gcc"}
    clang = compilers(tmp_path, PATH="/usr/bin", CC="clang-14")[0]
    assert (clang.family, clang.major, clang.cxx) == ("clang", 14, real.program("clang++-14"))
