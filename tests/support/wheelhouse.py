"""Small wheels in a folder that serves as the only index, and venvs to install them in."""

import base64
import hashlib
import os
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

UV = find_uv_bin()


class House:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def add(self, name, version, files, requires=(), scripts=None):
        """Write a wheel with these files, each text or bytes, and return its path."""
        stem = f"{name.replace('-', '_')}-{version}"
        head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = {
            **files,
            f"{stem}.dist-info/METADATA": head + "".join(f"Requires-Dist: {line}\n" for line in requires),
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        if scripts:
            files[f"{stem}.dist-info/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
        path, rows = self.folder / f"{stem}-py3-none-any.whl", [f"{stem}.dist-info/RECORD,,"]
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
                wheel.writestr(member, data)
                rows.append(f"{member},sha256={digest},{len(data)}")
            wheel.writestr(f"{stem}.dist-info/RECORD", "\n".join(rows) + "\n")
        return path

    def env(self, installer):
        """The variables that make this folder the only index of pip or of uv, and that choose that one."""
        if installer == "pip":
            return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.folder), "PIP_CONFIG_FILE": os.devnull}
        config, tools = self.folder.parent / "uv.toml", self.folder.parent / "uv-bin"
        config.write_text(f'no-index = true\nfind-links = ["{self.folder}"]\ncache-dir = "{tools}/cache"\n')
        if not (tools / "uv").exists():
            tools.mkdir(exist_ok=True)
            (tools / "uv").symlink_to(UV)
        return {"UV_CONFIG_FILE": str(config), "PATH": f"{tools}:/usr/bin:/bin"}


class Venv:
    """A venv with no pip of its own, as those are quick to make."""

    def __init__(self, prefix, house):
        self.prefix, self.house, self.python = Path(prefix), house, f"{prefix}/bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
        (self.site,) = self.prefix.glob("lib/python*/site-packages")

    def uv(self, *arguments):
        command = [UV, "pip", *arguments, "--quiet", "--no-cache", "--python", self.python]
        subprocess.run(command, env=self.house.env("uv"), check=True)

    def install(self, *requirements):
        """Install each in turn, without its dependencies, as a user who ends with a broken mix has done."""
        for requirement in requirements:
            self.uv("install", "--no-deps", "--reinstall", requirement)

    def run(self, code):
        return subprocess.run([self.python, "-c", code], capture_output=True, text=True, cwd="/", env={})


def snapshot(folder, *, bytecode=True):
    """The mode and content of everything below a folder, by path."""
    found = {}
    for parent, folders, names in os.walk(folder):
        if not bytecode and "__pycache__" in folders:
            folders.remove("__pycache__")
        for path in (os.path.join(parent, name) for name in (*folders, *names)):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                found[path] = mode, hashlib.sha256(Path(path).read_bytes()).hexdigest()
            else:
                found[path] = mode, os.readlink(path) if stat.S_ISLNK(mode) else None
    return found
