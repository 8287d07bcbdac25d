"""The real pixi, and a stand-in for the network."""

import os
import shutil
import socketserver
import threading

import pytest

from support import real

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
