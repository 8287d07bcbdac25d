"""On small random hosts of real files, the real loader and compiler find after sourcing what they found before."""

import os
import random
import re

import pytest

from cudafix.model.versions import release

from support import real, small_hosts as small
from support.cli import finding_ids

pytestmark = pytest.mark.full
SEEDS = int(os.environ.get("CUDAFIX_TEST_SEEDS", "12"))
# Each library's files, and a version older than, equal to and newer than the toolkit's or the wheel's.
KINDS = {
    ("libcudart",): ("12.1.105", "12.4.127", "12.8.90"),
    ("libnvrtc",): ("12.1.105", "12.4.127", "12.8.93"),
    ("libnvJitLink",): ("12.1.105", "12.4.127", "12.8.93"),
    ("libcublas", "libcublasLt"): ("12.1.3", "12.4.5", "12.8.4"),
    ("libcudnn", "libcudnn_ops"): ("9.1.0", "9.5.1", "9.10.2"),
    ("libapp",): ("1.0",) * 3,
}


class World:
    """A user's environment, with programs to load and builds to try. A healthy one has nothing that conflicts."""

    def __init__(self, cli, make_driver, seed, is_healthy):
        self.random, self.is_healthy, self.root = random.Random(seed), is_healthy, cli.folder
        self.user = cli.with_env(CUDA_HOME=real.fixture("conda-12.4"), CC="gcc")
        self.flags, self.programs, self.builds = [], [], []
        target = self.random.choice(["driver", "driver", "flags", "none"])
        if target == "driver":
            self.user = self.user.with_env(LD_LIBRARY_PATH=make_driver())
        elif target == "flags":
            self.flags += ["--driver", self.random.choice(["550", "580"]), "--gpu", "A100"]
        has_torch = self.random.random() < 0.6
        if has_torch:
            small.torch_venv(self.root / "venv", self.random.choice(["RPATH", "RUNPATH"]))
            self.flags += ["--python", self.root / "venv"]
        self.flags += ["--for", "nvcc,torch" if has_torch else "nvcc"]
        for number in range(self.random.randint(1, 3)):
            self.add_application(self.root / f"app{number}")
        self.add_headers()
        self.add_compiler()

    def add_application(self, prefix):
        libraries = []
        for stems in self.random.sample(list(KINDS), 3):
            version = KINDS[stems][1] if self.is_healthy else self.random.choice(KINDS[stems])
            libraries += [small.with_plugin(prefix / "lib", stem, version) for stem in stems]
        if not self.is_healthy and self.random.random() < 0.3:
            libraries.append(small.stub(prefix / "lib"))
        how = self.random.choice(["LD_LIBRARY_PATH", "LD_LIBRARY_PATH", "RPATH", "RUNPATH"])
        self.user = self.user.with_path_first(prefix / "bin")
        if how == "LD_LIBRARY_PATH":
            self.user = self.user.with_path_first(prefix / "lib", how)
        search = [] if how == "LD_LIBRARY_PATH" else [small.searching(how, "$ORIGIN/../lib")]
        self.programs += [small.program(prefix / "bin" / f"uses-{found.name}", found, *search) for found in libraries]

    def add_headers(self):
        folder = self.root / "headers/include"
        small.old_headers(folder)
        if self.is_healthy:
            (folder / "cuda_runtime_api.h").unlink()
        name = self.random.choice(["CPATH", "C_INCLUDE_PATH", "CFLAGS"])
        option = self.random.choice(["-I", "-I ", "-isystem "]) if name == "CFLAGS" else ""
        self.user = self.user.with_env(**{name: f"{option}{folder}"})
        self.builds += [("$CC $CFLAGS", header.name) for header in sorted(folder.iterdir())]

    def add_compiler(self):
        runs = self.random.choice([small.OPEN_MPI, small.MPICH, small.BY_PATH, small.FIXED])
        self.user = self.user.with_path_first(small.mpi(self.root / "mpi", runs))
        real.write_program(self.root / "mpi/bin/ccache", 'exec "$@"')
        (self.root / "flagged.h").touch()
        name = self.random.choice(["CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN"])
        value = "mpicc" if name == "CC" else "mpicxx"
        if name in ("CC", "CXX"):
            value = f"{self.random.choice(['', 'ccache '])}{value} -I{self.root}"
            self.builds.append((f"${name}", "flagged.h"))
        self.user = self.user.with_env(**{name: value})
        self.builds.append((f"${name}", "mpi.h"))
        if not self.is_healthy and self.random.random() < 0.6:
            self.flags += ["--gcc", "11"]

    def losses(self, after):
        """The names of the files that were found before, and now are not, or only in an older copy."""
        for program in self.programs:
            name = program.name.removeprefix("uses-")
            old, new = small.loaded(self.user, program), small.loaded(after, program)
            assert all(old.values())
            if not all(new.values()) or release_of(new[name]) < release_of(old[name]):
                yield name
        for command, header in self.builds:
            assert small.preprocessed(self.user, command, f"#include <{header}>\nyes") == "yes"
            if small.preprocessed(after, command, f"#include <{header}>\nyes") != "yes":
                yield header


def release_of(file):
    wheel = re.search(r"/nvidia/(\w+)/lib/", str(file))
    return release(small.WHEELS[wheel[1]][0] if wheel else file.name.partition(".so.")[2])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_resolved_before_resolves_after_unless_emit_named_it(cli, make_driver, seed):
    world = World(cli, make_driver, seed, is_healthy=False)
    done = world.user("emit", "--shell", "sh", *world.flags)
    after = world.user.after(done.stdout.strip())
    assert [name for name in world.losses(after) if name not in done.stderr] == []
    assert finding_ids(after.json("plan", *world.flags)) == set()


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_a_healthy_host_gets_no_warning_and_loses_nothing(cli, make_driver, seed):
    world = World(cli, make_driver, seed, is_healthy=True)
    done = world.user("emit", "--shell", "sh", *world.flags)
    assert done.stderr == ""
    assert list(world.losses(world.user.after(done.stdout.strip()))) == []
