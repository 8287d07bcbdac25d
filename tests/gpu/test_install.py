"""`cudafix install` and a rebuild by `apply --repair`, with the N-body example and the machine's torch."""

import site
import sys

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def user(broken, tmp_path):
    """A broken environment whose active venv sees the machine's packages, with the example in `nbody`."""
    cli, venv = broken("wrong-arch", "stale-home", "missing-gcc"), tmp_path / "venv"
    cli.execute(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "machine.pth").write_text("\n".join(site.getsitepackages()))
    cli("example", "nbody")
    return cli.with_path_first(venv / "bin").with_env(VIRTUAL_ENV=venv)


def test_an_extension_is_installed_as_loaded_and_gives_the_right_answer(user):
    (package,) = user.json("install", "./nbody")["packages"]
    assert (package["name"], package["status"], package["attempts"]) == ("nbody", "loaded", 1)
    assert "agrees with float64" in user.execute("python", "nbody/simulate.py").stdout


def test_repair_rebuilds_an_extension_of_another_gpu(user):
    built = user.with_env(TORCH_CUDA_ARCH_LIST="8.0").sourced("--for", "torch-ext", "--gpu", "8.0", "--driver", "580")
    built.with_env(TORCH_CUDA_ARCH_LIST="8.0").execute(
        "python", "-m", "pip", "install", "--no-build-isolation", "./nbody"
    )
    assert "no kernel image" in user.execute("python", "nbody/simulate.py", status=1).stderr

    applied = user.json("apply", "--repair", "--yes", "--for", "packages", status=None)
    assert applied["repair"]["applied"] and [step["name"] for step in applied["repair"]["steps"]] == ["nbody"]
    assert "agrees with float64" in user.execute("python", "nbody/simulate.py").stdout
