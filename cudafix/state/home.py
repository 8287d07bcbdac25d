"""Where cudafix keeps its files."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Mapping

from cudafix.model import generated
from cudafix.model.errors import InputError

# The folders of $CUDAFIX_HOME. Earlier releases wrote under these names too.
SCRIPTS = "scripts"
MODULEFILES = "modulefiles"
KERNELS = "kernels"
FOLDERS = generated.FOLDERS
CACHES = generated.CACHES
KEPT = "kept"  # where the user had a script, modulefile or kernel spec written
WRITTEN = "written"  # a digest of each text that we wrote to a path of the user's
OUTCOMES = "outcomes"  # the sets that `apply` proved, or saw fail
TARGETS = "targets"
NODES = "nodes"
JOBS = "jobs"  # those that `apply --submit` left in the queue
PROOFS = "proofs"  # the plans that `apply` proved on a cluster's nodes
MODULES = "modules"  # a cache of what the modules give
PACKAGES = "packages"  # a cache of what each Python's packages hold
PROBES = "probes"  # a cache of what the toolkits, compilers and libraries said
WORKSPACES = "pixi"  # the default folder of each manifest
PREFIXES = "prefixes"  # which of those were installed to the end
DOWNLOADS = "downloads"
PROGRAMS = "bin"
CHANGES = "changes"  # what each change to a Python's packages replaced
LOCKS = "locks"
WHEELS = "wheels"  # those that `install` built
BUILDS = "builds"  # the source of each
CURES = "cures"  # what made a command pass under `apply`
WORK = "work"
LOGS = "logs"

_MOVE_IT = "or set CUDAFIX_HOME to a folder of your own."


def user_home(env: Mapping[str, str]) -> str | None:
    if os.path.isabs(env.get("HOME", "")):
        return env["HOME"]
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return None


def home_folder(env: Mapping[str, str]) -> str:
    """$CUDAFIX_HOME, else `cudafix` under the XDG data folder. It need not exist yet."""
    if chosen := env.get("CUDAFIX_HOME"):
        path = os.path.abspath(os.path.expanduser(chosen))
    elif os.path.isabs(env.get("XDG_DATA_HOME", "")):
        path = os.path.join(env["XDG_DATA_HOME"], "cudafix")
    elif home := user_home(env):
        path = os.path.join(home, ".local", "share", "cudafix")
    else:
        raise InputError("HOME is not set, and this user has no home folder", f"Set HOME, {_MOVE_IT}")
    _refuse_if_unsafe(path)
    return os.path.normpath(path)


def _refuse_if_unsafe(path: str) -> None:
    """Scripts from this folder get sourced, so whoever can write there can run code as the user."""
    try:
        status = os.stat(path)
    except OSError:
        return
    if not stat.S_ISDIR(status.st_mode):
        raise InputError(f"cudafix's folder {path} is a file", f"Move it away, {_MOVE_IT}")
    if status.st_uid not in (os.getuid(), 0):
        raise InputError(f"cudafix's folder {path} belongs to another user", f"Take it over, {_MOVE_IT}")
    if status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and _has_other_members(status)):
        message = f"others can write to cudafix's folder {path}, and scripts from it get sourced"
        raise InputError(message, f"Run chmod go-w on it, {_MOVE_IT}")


def _has_other_members(status: os.stat_result) -> bool:
    try:
        group, owner = grp.getgrgid(status.st_gid), pwd.getpwuid(status.st_uid).pw_name
    except KeyError:
        return True
    return group.gr_name != owner or any(member != owner for member in group.gr_mem)
