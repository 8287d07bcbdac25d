"""A real Apptainer, and a small image with a Python, toolkit and compiler of its own and no cudafix."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from support import real

_PROGRAMS = ("sh", "bash", "env", "rm")
_RUNTIMES = (
    "libstdc++.so.6",
    "libgcc_s.so.1",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
)


def exec_in_image(folder):
    """The start of a command that runs in the image. Its large parts are mounted from the fixtures."""
    image, gcc = folder / "image", real.fixture("gcc-13")
    mounts = {
        "/opt/python": real.fixture(f"python-{sysconfig.get_python_version()}"),
        # conda's gcc writes its own folder into what it links, so it cannot be moved.
        str(gcc): gcc,
        "/usr/local/cuda": real.fixture("conda-13.0"),
    }
    for name in ("bin", "etc", "tmp", "proc", "dev", "sys", "var/tmp", *mounts):
        (image / name.lstrip("/")).mkdir(parents=True)
    programs = [shutil.copy(real.program(name), image / "bin") for name in _PROGRAMS]
    libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True)))
    [libc] = (Path(path) for path in libraries if Path(path).name == "libc.so.6")
    for path in (*map(Path, libraries), *map(libc.with_name, _RUNTIMES)):
        (image / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, image / path.relative_to("/"))
    binds = [f"--bind={source}:{target}:ro" for target, source in mounts.items()]
    # --userns is how it runs for a user with no root.
    flags = ["--userns", "--cleanenv", *binds, f"--env=PREPEND_PATH=/opt/python/bin:{gcc}/bin"]
    return [real.fixture("apptainer") / "bin/apptainer", "--quiet", "exec", f"--home={folder}", *flags], image
