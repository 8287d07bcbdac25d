"""Real venvs whose packages are small libraries built with gcc, installed as pip would record them."""

import base64
import hashlib
import struct
import subprocess
import venv

CUDA_TORCH = '__version__ = "2.5.1+cu124"\ncuda = "12.4"\n'
OLD_SYMBOL, NEW_SYMBOL = "_ZN3c106detail3oldEv", "_ZN3c106detail3newEv"


def fat_binary(*sms):
    """The headers of one unit with a cubin for each of these GPUs."""
    cubin = b".text.kernel".ljust(64, b"\0")
    entries = b"".join(struct.pack("<H2xIQ8xHHI8xQ8xQ", 2, 64, len(cubin), 7, 1, sm, 0, 0) + cubin for sm in sms)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        self.site = next(folder.glob("lib/python3*/site-packages"))
        self.python = folder / "bin/python"

    def library(self, name="part.so", gives=(), needs=(), links=None, sms=(), flags=(), text=""):
        """The bytes of a shared library. `links` has the names of those that it links, with the symbols of each."""
        build = self.folder / "build"
        build.mkdir(exist_ok=True)
        for linked, symbols in (links or {}).items():
            (build / linked).write_bytes(self.library(linked, gives=symbols))
        source = [f"int {symbol}(void) {{ return 0; }}" for symbol in gives]
        source += (f"int {symbol}(void); int uses_{symbol}(void) {{ return {symbol}(); }}" for symbol in needs)
        source.append(f'const char text[] = "{text}";')
        if sms:
            content = ",".join(map(str, fat_binary(*sms)))
            source.append(f'__attribute__((section(".nv_fatbin"))) const unsigned char code[] = {{{content}}};')
        linked = [str(build / linked) for linked in links or ()]
        command = ["gcc", "-shared", "-fPIC", f"-Wl,--no-as-needed,-soname,{name}", *flags, "-xc", "-", "-xnone"]
        subprocess.run([*command, *linked, "-o", build / "out"], input="\n".join(source).encode(), check=True)
        return (build / "out").read_bytes()

    def install(self, name, version, files, requires=(), site=None):
        site, rows = site or self.site, []
        for path, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            (site / path).parent.mkdir(parents=True, exist_ok=True)
            (site / path).unlink(missing_ok=True)
            (site / path).write_bytes(content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.append(f"{path},sha256={digest},{len(content)}\n")
        metadata = site / f"{name.replace('-', '_')}-{version}.dist-info"
        metadata.mkdir(parents=True, exist_ok=True)
        (metadata / "RECORD").write_text("".join(rows))
        required = "".join(f"Requires-Dist: {line}\n" for line in requires)
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{required}")
        return metadata

    def with_torch(self, site=None, gives=(NEW_SYMBOL,), version="2.5.1", links=None):
        """A torch that loads its library as the real one does, before any extension."""
        loads = "import ctypes\nfor name in ('libtorch_global_deps.so', 'libc10.so'):\n"
        loads += "    ctypes.CDLL(__path__[0] + '/lib/' + name)\n"
        rpath = ["-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia/nccl/lib"]
        needs = [symbol for symbols in (links or {}).values() for symbol in symbols]
        files = {
            "torch/__init__.py": loads,
            "torch/version.py": CUDA_TORCH.replace("2.5.1", version),
            "torch/lib/libc10.so": self.library("libc10.so", gives=gives),
            "torch/lib/libtorch_global_deps.so": self.library(needs=needs, links=links, flags=rpath),
        }
        self.install("torch", version, files, site=site)
        return self

    def extension(self, symbol=NEW_SYMBOL, links=None, **more):
        return self.library(needs=[symbol], links={"libc10.so": [symbol], **(links or {})}, **more)

    def with_extension(self, name="ops", site=None, version="1.0", **how):
        loads = "import ctypes\nimport torch\nctypes.CDLL(__path__[0] + '/_C.so')\n"
        self.install(name, version, {f"{name}/__init__.py": loads, f"{name}/_C.so": self.extension(**how)}, site=site)
        return self

    def with_wheel(self, library, cuda, soname, gives=(), version="1.0"):
        files = {f"nvidia/{library}/lib/{soname}": self.library(soname, gives=gives, text=f"for CUDA {cuda}")}
        return self.install(f"nvidia-{library}-cu{cuda}", version, files)


def verdicts(plan):
    """Each package's cause if it is broken, and otherwise its verdict."""
    return {package["name"]: package["cause"] or package["verdict"] for package in plan["packages"]}
