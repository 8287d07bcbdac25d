"""The reader against the build flags of every nvcc, and against cuobjdump on torch."""

import re
from collections import Counter

import pytest

from cudafix.binary.gpu_code import read_path
from cudafix.data.tables import shipped_tables

from support import real

pytestmark = pytest.mark.full


def read(path):
    (binary,) = read_path(str(path)).binaries
    return binary


def names(binary):
    return [code.name for kind in ("cubin", "ptx", "lto") for code in binary.counts(kind)]


@pytest.mark.parametrize("version", ["12.0", "12.2", "12.4", "12.8", "12.9", "13.0", "13.2", "13.5"])
def test_what_is_read_is_what_was_asked_for(builds_with, version):
    root = real.wheel_root("wheels-13.5") if version == "13.5" else real.fixture(f"conda-{version}")
    builds, row = builds_with(root / "bin/nvcc"), shipped_tables().release_of(version)
    cubins = [f"sm_{code}" for code in ("80", "90a", "100f", "120") if code in row.gpu_codes.split()]
    flags = [f"-gencode=arch=compute_{name[3:]},code={name}" for name in cubins]
    flags.append("-gencode=arch=compute_80,code=compute_80")
    whole = builds.make("whole.o", "-c", "-Xfatbin=-compress-all", *flags, "kernel.cu")
    # Linked with no architecture, packed and not: either way nvcc adds a cubin with no kernel.
    packed = builds.make("packed.so", "-shared", "-Xfatbin=-compress-all", whole)
    linked = [packed, builds.make("program", whole, "main.cpp")]
    for path in (whole, *linked, builds.make("relocatable.o", "-dc", *flags, "other.cu")):
        binary = read(path)
        assert names(binary) == [*cubins, "compute_80"], path
        assert [code.version for code in binary.counts("ptx")] == [row.ptx]
        assert binary.empty_cubins == (["sm_52" if version < "13" else "sm_75"] if path in linked else [])
    assert names(read(builds.make("k.cubin", "-cubin", f"-arch={cubins[1]}", "other.cu"))) == [cubins[1]]


def test_loose_files_and_device_links(builds):
    assert names(read(builds.make("k.ptx", "-ptx", "-arch=sm_90a", "other.cu"))) == ["compute_90a"]
    assert names(read(builds.make("k.fatbin", "-fatbin", "-arch=sm_86", "other.cu"))) == ["sm_86", "compute_86"]
    assert names(read(builds.make("lto.o", "-dc", "-gencode=arch=compute_90,code=lto_90", "other.cu"))) == ["lto_90"]
    # The PTX of the relocatable code stays in the file, and the driver never sees it.
    assert names(read(builds.make("device-linked", "-rdc=true", "-arch=sm_90", "kernel.cu", "main.cpp"))) == ["sm_90"]


def test_torch_agrees_with_cuobjdump(cli):
    files = cli.json("inspect", "torch", "--python", real.fixture("torch"), "--gpu", "9.0", "--driver", "580")["files"]
    assert {file["verdict"] for file in files} == {"runs"} and not any(file["problems"] for file in files)
    library = next(file for file in files if file["path"].endswith("libtorch_cuda.so"))
    listing = cli.execute(real.fixture("cuobjdump") / "bin/cuobjdump", "-lelf", library["path"]).stdout
    ours = Counter()
    for name, count in library["cubin_counts"].items():
        # cuobjdump's list leaves out the f.
        ours[name.removesuffix("f")] += count
    assert ours == Counter(re.findall(r"\.(sm_\d+a?)f?\.cubin", listing)) and ours["sm_90"] > 100


def test_nvidias_own_libraries_raise_no_alarm(cli):
    answer = cli.json("inspect", "nvidia", "--python", real.fixture("torch"), "--gpu", "9.0", "--driver", "580")
    assert {file["verdict"] for file in answer["files"] if file["cubins"]} <= {"runs", "jit"}


def test_a_newer_compilers_libstdcxx_and_an_absent_runtime_are_reported(cli, builds_with):
    builds = builds_with(real.fixture("conda-12.8") / "bin/nvcc")
    (builds.folder / "print.cpp").write_text("#include <iostream>\nvoid say() { std::cout << 1; }\n")
    cli.execute(real.conda_compiler(14, "g++"), "-c", "-fPIC", "print.cpp")
    newer = next(real.fixture("gcc-14").glob("lib/libstdc++.so.6"))
    library = builds.make("k.so", "-shared", "-cudart=shared", builds.object, "print.o", f"-Xlinker={newer}")
    (file,) = cli.json("inspect", library, "--gpu", "9.0", status=1)["files"]
    assert {problem["library"]: problem["cause"] for problem in file["problems"]} == {
        "libcudart.so.12": "cuda-library-not-found",
        "libstdc++.so.6": "libstdcxx-too-old",
    }
    loader = cli.execute("ldd", library)
    assert "libcudart.so.12 => not found" in loader.stdout and "GLIBCXX_3.4.32" in loader.stdout + loader.stderr
