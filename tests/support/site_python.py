"""A Python as centres build one: from a module, with no RPATH, and needing the libraries of other modules."""

import subprocess
import sysconfig
from pathlib import Path

from support import modules, real

VERSION = sysconfig.get_python_version()
TORCH_SITE = f"lib/python{VERSION}/site-packages"


def compile_c(source, output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["gcc", "-w", "-std=gnu11", "-fPIC", "-x", "c", "-", "-o", output, *flags], input=source, text=True, check=True
    )


def install(folder):
    """Write the modules `python/site` and `extras/1`, and return the folder for MODULEPATH."""
    prefix, blas, extras = folder / "apps/python", folder / "apps/blas/lib", folder / "apps/extras"
    variable = sysconfig.get_config_var
    compile_c("int site_built(void) { return 0; }", prefix / "lib/libsitepython.so", "-shared")
    (prefix / "lib" / variable("INSTSONAME")).symlink_to(Path(variable("LIBDIR"), variable("INSTSONAME")))
    main = "int main(int n, char **v) { return site_built() + Py_BytesMain(n, v); }"
    compile_c(main, prefix / "bin/python3", f"-L{prefix}/lib", "-lsitepython", f"-l:{variable('INSTSONAME')}")
    (prefix / f"lib/python{VERSION}").symlink_to(sysconfig.get_path("stdlib"))
    (prefix / "include").symlink_to(Path(sysconfig.get_path("include")).parent)

    compile_c("int inner(void) { return 42; }", blas / "libinner.so", "-shared")
    compile_c("int blas(void) { return inner(); }", blas / "libsiteblas.so", "-shared", f"-L{blas}", "-linner")
    compile_c("", blas / "libunrelated.so", "-shared")
    compile_c("int answer(void) { return blas(); }", extras / "extra/_core.so", "-shared", f"-L{blas}", "-lsiteblas")
    (extras / "extra/__init__.py").write_text(
        "import ctypes\nanswer = ctypes.CDLL(__path__[0] + '/_core.so').answer()\n"
    )

    tree = folder / "modules"
    modules.write(tree, "python/site", modules.gives(prefix), f"prepend-path LD_LIBRARY_PATH {prefix}/lib")
    modules.write(tree, "extras/1", f"prepend-path PYTHONPATH {extras}", f"prepend-path LD_LIBRARY_PATH {blas}")
    return tree


def venv_with_torch(user):
    """Make a venv on the loaded Python that sees the real torch, and return the user with it active."""
    venv = user.folder / "venv"
    user.execute("python3", "-m", "venv", "--without-pip", venv)
    (venv / TORCH_SITE / "torch.pth").write_text(f"{real.fixture('torch') / TORCH_SITE}\n")
    return user.with_path_first(venv / "bin").with_env(VIRTUAL_ENV=venv)
