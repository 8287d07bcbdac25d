"""Take a source tree from pip or uv at the moment that they would first run its code.

Python imports this file as it starts. Neither installer can otherwise fetch a source without running it.
"""

import os
import shutil
import sys
from importlib.machinery import PathFinder
from runpy import run_path


def take_source() -> None:
    destination, scratch = os.environ["CUDAFIX_SOURCE"], os.path.realpath(os.environ["TMPDIR"])
    project = os.getcwd()
    if not (project.startswith(scratch + "/") and {"setup.py", "pyproject.toml"} & set(os.listdir(project))):
        return
    # A project in a subdirectory of a repository may need the rest of it. uv has an empty .git above every sdist.
    tree = project
    while tree != scratch and not os.path.exists(os.path.join(tree, ".git", "HEAD")):
        tree = os.path.dirname(tree)
    tree = project if tree == scratch else tree
    if not os.path.exists(destination):
        shutil.copytree(tree, os.path.join(destination, "tree"), symlinks=True, copy_function=os.link)
        os.symlink(os.path.join("tree", os.path.relpath(project, tree)), os.path.join(destination, "project"))
    os._exit(1)


def run_the_hidden_one() -> None:
    """Run the sitecustomize that this one hides, by which a site's Python may find its packages."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.origin:
        run_path(spec.origin, run_name="sitecustomize")


take_source()
run_the_hidden_one()
