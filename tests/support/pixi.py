"""The real pixi, and a stand-in for the network."""

import os
import shutil
import socketserver
import threading
from pathlib import Path

import pytest

from support import real

A100_ON_535 = ("--for", "nvcc", "--driver", "535.183.01", "--gpu", "8.0", "--light")
KERNEL = '#include <cstdio>\n__global__ void k(float *x) { *x = 1; }\nint main() { puts("linked"); }\n'
NETWORK_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY")


@pytest.fixture(scope="session")
def package_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package-cache")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def online(cli):
    """A user who can reach conda-forge, and has no pixi."""
    yield cli.with_env(**{name: os.environ.get(name) for name in NETWORK_VARIABLES})
    shutil.rmtree(cli.folder)


@pytest.fixture
def with_pixi(online, package_cache):
    programs = online.folder / "programs"
    programs.mkdir()
    (programs / "pixi").symlink_to(real.fixture("pixi") / "bin/pixi")
    return online.with_path_first(programs).with_env(PIXI_CACHE_DIR=package_cache)


@pytest.fixture
def dead_end():
    """A server on loopback that notes each request and refuses it."""

    class Refuse(socketserver.StreamRequestHandler):
        def handle(self):
            self.server.requests.append(self.rfile.readline().decode(errors="replace"))
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Refuse) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        yield server
        server.shutdown()


def files(folder, *, but="\0"):
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in found if but not in str(path)}


def apply(user, *arguments, status=0):
    return user.json("apply", "--pixi", *arguments, status=status)


def offline(user, server):
    return user.with_env(**dict.fromkeys(("https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY"), server.url))


def builds(user, *nvcc):
    (user.folder / "k.cu").write_text(KERNEL)
    user.execute(*nvcc, user.folder / "k.cu", "-o", user.folder / "k")
    return user.execute(user.folder / "k").stdout == "linked\n"
