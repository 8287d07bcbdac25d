"""Release 0.1.0, taken from the project's history."""

import subprocess
import sys

from support import real

RELEASE = "f5c3b37"


def release_user(cli):
    """The same user and the same CUDAFIX_HOME, before the upgrade."""
    folder = cli.folder / "release"
    folder.mkdir()
    archive = subprocess.run(["git", "archive", RELEASE, "cudafix", "templates"], cwd=real.PROJECT, capture_output=True)
    assert archive.returncode == 0, f"this test needs the project's whole history: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    user = cli.with_env(PYTHONPATH=folder)
    assert user.execute(sys.executable, "-c", "import cudafix; print(cudafix.__file__)").stdout.startswith(str(folder))
    return user
