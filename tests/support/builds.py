"""Small GPU binaries from a real nvcc."""

import subprocess

import pytest

from support import real

SOURCES = {
    "kernel.cu": "__global__ void fill(int *p) { *p = 7; }\nvoid launch() { fill<<<1, 1>>>(nullptr); }\n",
    "other.cu": "__global__ void clear(int *p) { *p = 0; }\n",
    "main.cpp": '#include <string>\nvoid launch();\nint main() { launch(); return std::string("x").find("y") == 0; }\n',
}


class Builds:
    """Real files from one nvcc, each built once."""

    def __init__(self, folder, nvcc):
        self.folder, self.nvcc = folder, nvcc
        for name, text in SOURCES.items():
            (folder / name).write_text(text)

    def make(self, name, *arguments):
        if not (self.folder / name).exists():
            libraries = f"-L{self.nvcc.parents[1] / 'lib'}"
            command = [self.nvcc, "-Wno-deprecated-gpu-targets", "-Xcompiler=-fPIC", libraries, *arguments, "-o", name]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        return self.folder / name

    @property
    def object(self):
        return self.make("kernel.o", "-c", "-arch=sm_90", "kernel.cu")

    @property
    def program(self):
        """Linked with no architecture, so that nvcc adds a kernel-less cubin for its default."""
        return self.make("program", self.object, "main.cpp")


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    return Builds(tmp_path_factory.mktemp("builds"), real.wheel_root() / "bin/nvcc")


@pytest.fixture
def builds_with(tmp_path):
    return lambda nvcc: Builds(tmp_path, nvcc)
