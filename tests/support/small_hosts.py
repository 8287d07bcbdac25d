"""Small real files for a user's own programs: libraries with NVIDIA's names, wrappers, and a torch with wheels."""

import re
import subprocess
import sys
from pathlib import Path

from support.real import write_program

WHEELS = {
    "cudnn": ("9.5.1", ("libcudnn", "libcudnn_ops")),
    "cublas": ("12.4.5", ("libcublas", "libcublasLt")),
    "nvjitlink": ("12.4.127", ("libnvJitLink",)),
    "cuda_runtime": ("12.4.127", ("libcudart",)),
}


def build(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    # With no source, the compiler proper need not start.
    language = ["-xc"] if source else ["-nostdlib", "-xassembler"]
    command = ["gcc", "-o", output, *language, "-", "-xnone", "-Wl,--no-as-needed,-z,noexecstack", *flags]
    subprocess.run(list(map(str, command)), input=source, text=True, check=True)
    return output


def searching(kind, *folders):
    """The flag that writes these folders into a file as its RPATH or RUNPATH."""
    return f"-Wl,--{'enable' if kind == 'RUNPATH' else 'disable'}-new-dtags,-rpath,{':'.join(map(str, folders))}"


def library(folder, stem, version, *flags, source=""):
    """libcudnn.so.9.1.0, with the links that NVIDIA ships. Returns its soname's path."""
    soname = f"{stem}.so.{version.partition('.')[0]}"
    file = build(folder / f"{stem}.so.{version}", source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags)
    for name in {soname, f"{stem}.so"} - {file.name}:
        (folder / name).symlink_to(file.name)
    return folder / soname


def stub(folder):
    return library(folder, "libcuda", "1", source="int cuInit(unsigned flags) { return 34; }")


def with_plugin(folder, stem, version):
    """A library that finds another only through $ORIGIN."""
    plugin = library(folder / "plugins", f"lib{folder.parent.name}{stem}part", "1.0")
    return library(folder, stem, version, plugin, searching("RUNPATH", "$ORIGIN/plugins"))


def program(path, *libraries):
    return build(path, "int main(void) { return 0; }", *libraries)


def loaded(cli, path):
    """The real file behind each library that the loader gives a program; None where it finds none."""
    listing = cli.with_env(LD_TRACE_LOADED_OBJECTS=1).execute(path, status=None).stdout
    found = re.findall(r"^\t(\S+) => (?:(/.*) \(0x|not found)", listing, re.MULTILINE)
    return {name: Path(file).resolve() if file else None for name, file in found}


def torch_venv(folder, wheels_search="RUNPATH"):
    """A CUDA 12.4 torch whose libraries are linked as the real ones are. Returns its libtorch_cuda.so."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/python3*/site-packages"))
    own = [site / f"nvidia/{name}/lib" for name in WHEELS]
    for (name, (version, stems)), lib in reversed(list(zip(WHEELS.items(), own, strict=True))):
        needs = [site / "nvidia/nvjitlink/lib/libnvJitLink.so.12"] if name == "cublas" else []
        for stem in stems:
            library(lib, stem, version.partition(".")[0], *needs, searching(wheels_search, *own))
        (site / f"nvidia_{name}_cu12-{version}.dist-info").mkdir()
    direct = [site / "nvidia" / name for name in ("cudnn/lib/libcudnn.so.9", "cublas/lib/libcublas.so.12")]
    direct.append(site / "nvidia/cublas/lib/libcublasLt.so.12")
    cuda = build(site / "torch/lib/libtorch_cuda.so", "", "-shared", *direct, searching("RPATH", *own))
    (site / "torch/__init__.py").touch()
    (site / "torch/version.py").write_text("__version__ = '2.5.1'\ncuda = '12.4'\n")
    (site / "torch-2.5.1.dist-info").mkdir()
    return cuda


def mpi(folder, runs):
    """mpicc and mpicxx, which add mpi.h. In `runs`, {gcc} is gcc or g++, and {CC} is CC or CXX."""
    (folder / "include").mkdir(parents=True)
    (folder / "include/mpi.h").touch()
    for name, gcc, variable in (("mpicc", "gcc", "CC"), ("mpicxx", "g++", "CXX")):
        write_program(folder / "bin" / name, f'exec {runs.format(gcc=gcc, CC=variable)} -I{folder}/include "$@"')
    return folder / "bin"


OPEN_MPI, MPICH = '"${{OMPI_{CC}:-/usr/bin/{gcc}}}"', "${{MPICH_{CC}:-{gcc}}}"
BY_PATH, FIXED = "{gcc}", "/usr/bin/{gcc}"


def old_headers(folder):
    """CUDA 11.8's include folder, to which the user has added cuDNN."""
    folder.mkdir(parents=True)
    (folder / "cuda_runtime_api.h").write_text("#define CUDART_VERSION  11080\n")
    (folder / "cudnn.h").touch()
    return folder


def preprocessed(cli, command, text):
    """The last line that a shell command such as `$CC` makes of this C text; None if it fails."""
    (cli.folder / "asked.c").write_text(text + "\n")
    done = cli.execute("sh", "-c", f"{command} -E -P asked.c", status=None)
    return None if done.returncode else done.stdout.strip().rpartition("\n")[2]
