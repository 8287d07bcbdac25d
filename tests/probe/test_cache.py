"""What the parts said is kept, and never past a change to their files or to the variables that steer them."""

import os
import shutil
import time

import pytest

from cudafix.probe import probe
from cudafix.state.probe_cache import ProbeCache
from cudafix.system import child, stamps

from support import real


class Machine:
    """A toolkit, a compiler and a cuDNN under one searched folder, with a cache that has seen them."""

    def __init__(self, folder):
        self.folder, self.env = folder, {"PATH": "/nowhere"}
        self.toolkit = real.link_copy(real.wheel_root(), folder / "parts/cuda")
        self.gxx = folder / "parts/gcc/bin/g++"
        self.gxx.parent.mkdir(parents=True)
        self.gxx.symlink_to(real.program("g++"))
        self.cudnn = folder / "parts/cudnn"
        self.write(self.cudnn / "include/cudnn.h", "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n")
        self.write(folder / "elsewhere/libcudnn.so.9.1.0", "")
        (self.cudnn / "lib").mkdir()
        (self.cudnn / "lib/libcudnn.so.9").symlink_to(folder / "elsewhere/libcudnn.so.9.1.0")
        # The header is ours alone, so that it can be edited in place.
        self.host_config = self.toolkit / "include/crt/host_config.h"
        self.write(self.host_config, self.host_config.read_text())
        self.env["CPLUS_INCLUDE_PATH"] = str(folder / "headers")
        (folder / "state").mkdir()
        (folder / "root").mkdir()

    @staticmethod
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text)

    def look(self, *, kept=True):
        # Files that changed within the last tick of the clock are not trusted.
        time.sleep(0.02)
        cache = ProbeCache.in_home(str(self.folder / "state"), refresh=False) if kept else None
        return probe(self.env, search=[str(self.folder / "parts")], root=str(self.folder / "root"), cache=cache)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def asked(monkeypatch):
    """The names of the programs that are run."""
    names, run = [], child.run

    def noting(command, *more, **named):
        names.append(os.path.basename(command[0]))
        return run(command, *more, **named)

    monkeypatch.setattr(child, "run", noting)
    return names


def test_a_second_look_asks_no_compiler_and_sees_the_same(machine, asked):
    first = machine.look()
    assert {"nvcc", "ptxas", "g++"} <= set(asked)
    assert (len(first.toolkits), len(first.compilers), [copy.version for copy in first.libraries]) == (1, 1, ["9.1.0"])
    (file,) = (machine.folder / "state/probes").iterdir()
    written = file.stat().st_mtime_ns
    asked.clear()
    assert machine.look() == first
    assert asked == ["ldconfig"] and file.stat().st_mtime_ns == written


def lower_the_gcc_limit_keeping_size_and_date(machine):
    before = machine.host_config.stat()
    with open(machine.host_config, "r+") as file:
        text = file.read().replace("__GNUC__ > 15", "__GNUC__ > 11")
        file.seek(0)
        file.write(text)
    os.utime(machine.host_config, ns=(before.st_atime_ns, before.st_mtime_ns))


def put_a_script_in_the_compilers_place(machine):
    machine.gxx.unlink()
    real.write_program(machine.gxx, "echo 'gcc version 4.8.5' >&2")


CHANGES = {
    "a header edited in place": lower_the_gcc_limit_keeping_size_and_date,
    "cicc gone": lambda machine: (machine.toolkit / "nvvm/bin/cicc").unlink(),
    "libdevice emptied": lambda machine: next((machine.toolkit / "nvvm/libdevice").iterdir()).unlink(),
    "the profile gone": lambda machine: (machine.toolkit / "bin/nvcc.profile").unlink(),
    "a library added": lambda machine: machine.write(machine.toolkit / "lib/libcublas.so.13", ""),
    "stubs added": lambda machine: machine.write(machine.toolkit / "lib/stubs/libcuda.so", ""),
    "a compat folder added": lambda machine: machine.write(machine.toolkit / "compat/libcuda.so.1", ""),
    "another compiler at the path": put_a_script_in_the_compilers_place,
    "a compiler added": lambda machine: machine.gxx.with_name("gcc").symlink_to(real.program("gcc")),
    "a header in the compiler's way": lambda machine: machine.write(machine.folder / "headers/cstddef", "#error no"),
    "a variable of the compiler's": lambda machine: machine.env.update(GCC_EXEC_PREFIX="/nowhere/"),
    "a link's target gone": lambda machine: shutil.rmtree(machine.folder / "elsewhere"),
    "another version in a header": lambda machine: (machine.cudnn / "include/cudnn.h").write_text(
        "#define CUDNN_MAJOR 8"
    ),
    "a library in a new prefix": lambda machine: machine.write(machine.folder / "parts/gcc/include/nccl.h", ""),
}


@pytest.mark.full
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(machine, change):
    def parts(host):
        return host.toolkits, host.nvccs, host.compilers, host.libraries, host.driver

    before = machine.look()
    change(machine)
    assert parts(machine.look()) == parts(machine.look(kept=False)) != parts(before)


def test_a_wrapper_is_asked_every_time(machine):
    choice = machine.folder / "choice"
    machine.gxx.unlink()
    real.write_program(machine.gxx, f'read compiler < {choice}; exec "$compiler" "$@"')
    choice.write_text(f"{real.program('g++')}\n")
    assert len(machine.look().compilers) == 1
    choice.write_text("/bin/false\n")
    assert machine.look().compilers == ()


def test_a_file_changed_within_its_file_systems_tick_is_not_trusted():
    second = 10**9
    assert not stamps.is_settled([0, 100 * second, 0, 0], 101 * second)
    assert stamps.is_settled([0, 100 * second, 0, 0], 103 * second)
    assert stamps.is_settled([0, 100 * second + 1, 0, 0], 101 * second)
    assert not stamps.is_settled([0, 100 * second + 1, 0, 0], 100 * second + 2)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "[]",
        lambda text: text.replace('"sources": {', '"sources": 7, "x": {'),
        lambda text: text.replace('"version": "13.0.88"', '"version": 13'),
    ],
)
def test_a_corrupt_cache_is_rebuilt(machine, spoil):
    first = machine.look()
    (file,) = (machine.folder / "state/probes").iterdir()
    spoilt = spoil(file.read_text())
    file.write_text(spoilt)
    assert machine.look() == first and file.read_text() != spoilt
