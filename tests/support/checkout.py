"""cudafix's own repository, and a user who can install it from there."""

import os
import re
import shutil
import subprocess

from support import real

# What pip and pixi need to reach this machine's package sources.
_NETWORK = re.compile(r"PIP_|SSL_|REQUESTS_CA|CURL_CA|(HTTPS?|NO)_PROXY|CONDA_|PIXI_", re.IGNORECASE)


def installing(cli):
    """The same user, who reaches the package sources and cannot import the cudafix under test."""
    return cli.with_env(PYTHONPATH=None, **{name: value for name, value in os.environ.items() if _NETWORK.match(name)})


def clone(folder):
    """Make `folder` a repository of the working tree's files, committed or not."""
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=real.PROJECT, text=True)
    for name in filter(lambda name: (real.PROJECT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(real.PROJECT / name, folder / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "all"],
    ):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder
