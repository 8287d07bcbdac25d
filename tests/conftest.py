"""Tiers and shared fixtures. A test whose real parts are missing fails; none is skipped."""

import signal

import pytest

from support import fake_driver
from support.cli import Cli

pytest_plugins = ("support.builds", "support.pixi")

TIERS = {"quick": {"quick"}, "full": {"quick", "full"}, "gpu": {"gpu"}}


def pytest_addoption(parser):
    parser.addoption("--tier", choices=TIERS, default="quick", help="which tests to run (default: quick)")


def pytest_configure():
    # A shell's background job starts with Ctrl-C ignored, and so would every child that a test interrupts.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    def tier(item):
        return next((name for name in ("gpu", "full") if item.get_closest_marker(name)), "quick")

    wanted = TIERS[config.getoption("--tier")]
    config.hook.pytest_deselected(items=[item for item in items if tier(item) not in wanted])
    items[:] = [item for item in items if tier(item) in wanted]


@pytest.fixture
def cli(tmp_path):
    """cudafix as a user runs it, in an environment that points at no toolkit."""
    return Cli.scrubbed(tmp_path)


@pytest.fixture(scope="session")
def fake_driver_library(tmp_path_factory):
    return fake_driver.build(tmp_path_factory.mktemp("fake-driver"))


@pytest.fixture
def make_driver(tmp_path, fake_driver_library):
    """Make a folder with a fake libcuda and NVML; see support.fake_driver.install."""
    return lambda name="driver", **how: fake_driver.install(fake_driver_library, tmp_path / name, **how)
