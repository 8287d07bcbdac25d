"""A small CUDA extension with no torch, which builds in seconds, and a user who installs it."""

import os
from importlib import metadata
from pathlib import Path

from support import real
from support.wheelhouse import House, Venv

TARGET = ("--driver", "580", "--gpu", "H100")
SETUP = """\
import os
import subprocess

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

WITH_CUDA = {with_cuda}
{before}

class Build(build_ext):
    def build_extension(self, extension):
        os.makedirs(self.build_temp, exist_ok=True)
        if WITH_CUDA:
            kernel = os.path.join(self.build_temp, "kernel.o")
            if not os.path.exists(kernel):
                subprocess.run(["nvcc", "-Xcompiler=-fPIC", *{nvcc_flags}, "-c", "kernel.cu", "-o", kernel], check=True)
            extension.extra_objects = [kernel]
            extension.libraries = ["cudart_static", "rt", "dl"]
            extension.library_dirs = [os.environ["CUDA_HOME"] + "/lib64"]
        super().build_extension(extension)


extension = Extension("{name}._C", ["host.cpp"], extra_compile_args={host_flags})
setup(name="{name}", version="1.0", packages=["{name}"], ext_modules=[extension], cmdclass=dict(build_ext=Build),
      install_requires={requires})
"""
HOST = """\
#include <Python.h>
{host}
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr}};
PyMODINIT_FUNC PyInit__C() {{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "standard", __cplusplus);
    return module;
}}
"""
KERNEL = "{kernel}\n__global__ void fill(int *p) {{ *p = 7; }}\nvoid launch() {{ fill<<<1, 1>>>(nullptr); }}\n"


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def write_project(folder, name="tiny", *, init="from . import _C", **parts):
    defaults = {
        "with_cuda": True,
        "before": "",
        "nvcc_flags": [],
        "host_flags": [],
        "requires": [],
        "host": "",
        "kernel": "",
    }
    values = {"name": name, **defaults, **parts}
    texts = {"setup.py": SETUP, "host.cpp": HOST, "kernel.cu": KERNEL}
    files = {file: text.format(**values) for file, text in texts.items()}
    return write_files(folder, files | {f"{name}/__init__.py": init, "MANIFEST.in": "include *.cu"})


class Builder:
    """A user with an active venv that has setuptools, a folder of wheels for an index, and a broken environment."""

    def __init__(self, cli, installer="pip", name="env"):
        self.house = House(cli.folder / "house")
        self.venv = Venv(cli.folder / name, self.house)
        setuptools = metadata.distribution("setuptools")
        for top in {file.parts[0] for file in setuptools.files}:
            os.symlink(setuptools.locate_file(top), self.venv.site / top)
        if installer == "uv":
            with open(self.venv.prefix / "pyvenv.cfg", "a") as config:
                config.write("uv = 0.9\n")
        broken = {"CUDA_HOME": "/gone", "CC": "/gone/gcc", "CUDAFIX_SEARCH_PATH": real.fixture("wheels")}
        self.cli = cli.with_env(VIRTUAL_ENV=self.venv.prefix, **broken, **self.house.env(installer))
        self.flags = ("--toolkit", real.wheel_root(), *TARGET)

    def install(self, *arguments, status=0):
        """The JSON of `cudafix install`."""
        return self.cli.json("install", *self.flags, *arguments, status=status)

    def package(self, *arguments, status=0):
        (package,) = self.install(*arguments, status=status)["packages"]
        return package

    def evaluate(self, expression, module="tiny"):
        done = self.venv.run(f"import {module}; print({expression})")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def cubins(self, name="tiny"):
        files = self.cli.json("inspect", name, *TARGET, status=None)["files"]
        return sorted({cubin for file in files for cubin in file["cubins"]})
