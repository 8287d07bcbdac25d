"""What the user's programs and builds found before the script, they find after it."""

import os

import pytest

from support import real, small_hosts as small
from support.cli import finding_ids, statuses

pytestmark = pytest.mark.full
TARGET = ("--driver", "580", "--gpu", "H100")
VERSION = "#include <cuda_runtime_api.h>\nCUDART_VERSION"


def with_toolkit(cli, name="conda-12.4"):
    return cli.with_env(CUDA_HOME=real.fixture(name))


def sourced_quietly(cli, *flags):
    done = cli("emit", "--shell", "sh", *flags)
    assert done.stderr == ""
    return cli.after(done.stdout.strip())


def test_real_torch_leaves_alone_the_libraries_that_its_rpath_outranks(cli, tmp_path):
    own = [small.library(tmp_path / "own", *name) for name in (("libcudnn", "9.1.0"), ("libcublasLt", "13.0.0"))]
    program = small.program(tmp_path / "program", *own)
    user = cli.with_env(LD_LIBRARY_PATH=tmp_path / "own").with_path_first(real.fixture("torch") / "bin")
    assert finding_ids(user.json("plan", "--for", "torch", *TARGET), "error", "warning") == set()
    after = sourced_quietly(user, "--for", "torch", *TARGET)
    assert small.loaded(after, program) == small.loaded(user, program)
    mapped = after.execute("python", "-c", "import torch; print(open('/proc/self/maps').read())").stdout
    assert "libcudnn.so.9" in mapped and str(tmp_path / "own") not in mapped


def test_the_wheels_copy_goes_in_front_of_a_folder_that_stays(cli, tmp_path):
    torch, own = small.torch_venv(tmp_path / "venv"), tmp_path / "env/lib"
    old = [small.library(own, stem, "9.1.0") for stem in ("libcudnn", "libcudnn_ops")]
    linker, app = small.library(own, "libnvJitLink", "12.1.105"), small.with_plugin(own, "libapp", "1.0")
    program = small.program(tmp_path / "program", *old, linker, app)
    flags = ("--for", "torch", "--python", tmp_path / "venv", *TARGET)
    user = cli.with_env(LD_LIBRARY_PATH=own)
    with_torch = small.program(tmp_path / "python", torch)
    assert small.loaded(user, with_torch)[linker.name].parent == own
    assert finding_ids(user.json("plan", *flags), "error", "warning") == {
        "nvjitlink-shadowed",
        "cudnn-version-conflict",
    }

    after = sourced_quietly(user, *flags)
    assert "site-packages" in str(small.loaded(after, with_torch)[linker.name])
    assert all("site-packages" in str(small.loaded(after, program)[library.name]) for library in old)
    after.execute(program)
    after.execute(small.program(tmp_path / "later", small.library(own, "libinstalledlater", "1.0")))
    assert finding_ids(after.json("plan", *flags), "error", "warning") == set()


def test_with_no_driver_the_stub_stays_and_for_another_target_its_loss_is_named(cli, tmp_path):
    stub = small.stub(tmp_path / "stubs")
    needy = small.library(tmp_path, "libneedy", "1.0", stub, source="int cuInit(); int f() { return cuInit(0); }")
    (tmp_path / "main.c").write_text("int f(); int main() { return f() != 34; }")
    user = with_toolkit(cli).with_env(LD_LIBRARY_PATH=f"{stub.parent}:{tmp_path}")
    sourced_quietly(user).execute("sh", "-c", f"$CC main.c {needy} && ./a.out")
    assert "stub-libcuda-loaded" not in finding_ids(user.json("plan"), "error", "warning")
    assert f"warning: The script drops {stub}" in user("emit", *TARGET).stderr
    assert str(stub.parent) not in user.sourced(*TARGET).env["LD_LIBRARY_PATH"]


def test_the_real_driver_goes_in_front_of_a_stub_among_other_libraries(cli, tmp_path, make_driver):
    own, driver = tmp_path / "env/lib", make_driver()
    program = small.program(tmp_path / "program", small.stub(own), small.with_plugin(own, "libapp", "1.0"))
    user = with_toolkit(cli).with_env(LD_LIBRARY_PATH=f"{own}:{driver}")
    assert "stub-libcuda-loaded" in finding_ids(user.json("plan"))
    after = sourced_quietly(user)
    after.execute(program)
    assert small.loaded(after, program)["libcuda.so.1"].parent == driver
    assert finding_ids(after.json("plan"), "error", "warning") == set()


def test_a_program_keeps_the_newer_cudart_that_its_runpath_names(cli, tmp_path):
    newer = real.fixture("conda-12.9") / "targets/x86_64-linux/lib"
    source = (
        "int cudaMemcpyBatchAsync(); int main(int count, char **words) { return count > 9 && cudaMemcpyBatchAsync(); }"
    )
    program = small.build(
        tmp_path / "new", source, f"-L{newer}", "-lcudart", "-Wl,-z,now", small.searching("RUNPATH", newer)
    )
    after = with_toolkit(cli, "conda-12.2").sourced("--search", real.fixture("conda-12.9"), *TARGET)
    assert "release 12.2" in after.execute("nvcc", "--version").stdout
    after.execute(program)


def test_a_programs_own_newer_library_is_linked_with_what_it_finds_beside_itself(cli, tmp_path):
    own = small.with_plugin(tmp_path / "app/lib", "libcudart", "12.8.90")
    program = small.program(tmp_path / "app/bin/app", own, small.searching("RUNPATH", "$ORIGIN/../lib"))
    user = with_toolkit(cli).with_path_first(program.parent)
    assert small.loaded(sourced_quietly(user, *TARGET), program) == small.loaded(user, program)


def test_a_view_has_the_targets_folder_of_its_toolkit(cli):
    after = sourced_quietly(with_toolkit(cli), *TARGET)
    assert "/folders/" in after.env["CUDA_HOME"]
    assert set(os.listdir(real.fixture("conda-12.4"))) - set(os.listdir(after.env["CUDA_HOME"])) == {"conda-meta"}
    assert small.preprocessed(after, "gcc -I$CUDA_HOME/targets/x86_64-linux/include", VERSION) == "12040"
    (cli.folder / "main.c").write_text("int cudaFree(void *); int main() { return 0 * cudaFree(0); }")
    after.execute("sh", "-c", "gcc main.c -L$CUDA_HOME/targets/x86_64-linux/lib -lcudart && ./a.out")
    assert statuses(after.json("verify", "--current", "--deep", *TARGET)) == {"nvcc": "built", "cmake": "built"}


@pytest.mark.parametrize(
    ("name", "value", "command"),
    [
        # As torch calls it. gcc then passes over that same folder in CPATH.
        ("CPATH", "{}", "gcc -isystem $CUDA_HOME/include"),
        ("C_INCLUDE_PATH", "/mine:{}", "gcc"),
        ("CFLAGS", "-O2 -isystem {}", "gcc $CFLAGS"),
        ("CUDAFLAGS", "--include-path={}", "nvcc $CUDAFLAGS -Xcompiler"),
        ("NVCC_APPEND_FLAGS", "-I {} -lineinfo", "nvcc -Xcompiler"),
    ],
)
def test_another_toolkits_include_folder_loses_only_what_ours_has(cli, tmp_path, name, value, command):
    command = command.replace("-Xcompiler", "-E -Xcompiler -P asked.c #")
    user = with_toolkit(cli).with_env(**{name: value.format(small.old_headers(tmp_path / "old/include"))})
    assert "toolkit-parts-mixed" in finding_ids(user.json("plan", *TARGET))
    after = sourced_quietly(user, *TARGET)
    assert small.preprocessed(after, command, f"#include <cudnn.h>\n{VERSION}") == "12040"
    assert finding_ids(after.json("plan", *TARGET), "error", "warning") == set()


@pytest.mark.parametrize(
    ("runs", "gcc"), [(small.FIXED, "12"), (small.OPEN_MPI, "11"), (small.MPICH, "11"), (small.BY_PATH, "11")]
)
def test_a_wrapper_stays_and_runs_the_picked_compiler(cli, tmp_path, runs, gcc):
    user = with_toolkit(cli).with_path_first(small.mpi(tmp_path / "mpi", runs))
    user = user.with_env(CC="gcc", CXX="mpicxx", NVCC_APPEND_FLAGS="-ccbin mpicxx")
    after = sourced_quietly(user, "--gcc", gcc, *TARGET)
    for command in ("$CXX", "nvcc -x cu -E -Xcompiler -P asked.c #"):
        assert small.preprocessed(after, command, "#include <mpi.h>\n__GNUC__") == gcc
    assert small.preprocessed(after, "$CC", "__GNUC__") == gcc
    again = after.json("plan", "--gcc", gcc, *TARGET)
    assert (finding_ids(again, "error", "warning"), again["changed"]) == (set(), [])


def test_a_wrapper_that_cannot_be_steered_is_kept_from_nvcc_alone_and_that_is_said(cli, tmp_path):
    user = with_toolkit(cli).with_path_first(small.mpi(tmp_path / "mpi", small.FIXED)).with_env(CXX="mpicxx")
    after = sourced_quietly(user, "--gcc", "11", *TARGET)
    assert small.preprocessed(after, "$CXX", "#include <mpi.h>\n__GNUC__") == "12"
    assert small.preprocessed(after, "$CUDAHOSTCXX", "__GNUC__") == "11"
    assert "warning: mpicxx runs gcc 12" in user.with_env(NVCC_CCBIN="mpicxx")("emit", "--gcc", "11", *TARGET).stderr


def test_another_vendors_compiler_stays_where_no_consumer_runs_it(cli, tmp_path):
    vendors = real.write_program(tmp_path / "bin/icx", "echo Intel")
    user = with_toolkit(cli).with_env(CC=f"{vendors} -O3")
    assert sourced_quietly(user, *TARGET).env["CC"] == f"{vendors} -O3"
    triton = user("emit", "--for", "triton", "--python", real.fixture("triton-3.2"), *TARGET)
    assert f"warning: {vendors} -O3 is neither gcc nor clang" in triton.stderr


@pytest.mark.parametrize("consumer", ["nvcc", "triton"])
def test_a_launcher_and_flags_stay_around_the_picked_compiler(cli, tmp_path, consumer):
    real.write_program(tmp_path / "bin/ccache", 'exec "$@" -DLAUNCHED=yes')
    user = with_toolkit(cli).with_path_first(tmp_path / "bin").with_env(CC="ccache gcc -fopenmp")
    after = user.sourced("--for", consumer, "--python", real.fixture("triton-3.2"), "--gcc", "11", *TARGET)
    # Triton takes the whole value for one program.
    command = '"$CC"' if consumer == "triton" else "$CC"
    assert small.preprocessed(after, command, "LAUNCHED _OPENMP __GNUC__") == "yes 201511 11"


def test_condas_compiler_comes_with_a_warning_of_what_it_does_not_see(cli):
    user, flags = with_toolkit(cli, "conda-13.0"), ("--search", real.fixture("gcc-14"), "--gcc", "14", *TARGET)
    warning = user("emit", *flags).stderr
    assert "does not see the headers in /usr/include" in warning
    offered = warning.partition("Give such a build CC=")[2].partition(",")[0]
    after = user.sourced(*flags)
    assert small.preprocessed(after, "$CC", "#include <zlib.h>\nyes") is None
    assert small.preprocessed(after, offered, "#include <zlib.h>\nyes") == "yes"
