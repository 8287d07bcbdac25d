"""What each command does about a broken package, with a stand-in for the driver."""

import pytest

from support import real
from support.cli import finding_ids
from support.packages import Environment, verdicts

pytestmark = pytest.mark.full
OPENS_CUBLAS = "import ctypes\nctypes.CDLL('libcublas.so.12')\n"


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


@pytest.fixture
def user(cli, env, make_driver):
    return cli.with_env(VIRTUAL_ENV=env.folder, LD_LIBRARY_PATH=make_driver())


def checked(report):
    return {package["name"]: package["cause"] or package["status"] for package in report["packages"]}


def test_a_broken_package_is_an_error_and_stops_nothing_else(user, env):
    env.with_torch().with_extension(sms=[80])
    assert "extension-built-for-other-arch" in finding_ids(user.json("plan", status=None))
    assert "ops 1.0 cannot run on sm_90" in user("run", "--", "true").stderr
    blocked = user.json("plan", "--for", "packages", status=3)
    assert (blocked["consumers"], blocked["blocks"][0]["action"]["kind"]) == ({"packages": "blocked"}, "repair")
    left_out = user("plan", "--check", "--for", "torch").stdout
    assert "ops" not in left_out


def test_settings_name_packages_to_ignore(user, env, tmp_path):
    env.with_torch().with_extension("my_ops", sms=[80])
    (tmp_path / "settings.toml").write_text('[packages]\nignore = ["My_Ops"]\n')
    ignoring = user.with_env(CUDAFIX_SETTINGS=tmp_path / "settings.toml")
    assert "the ignored packages were not judged" in ignoring("plan", "--check", "--for", "packages").stdout


def test_the_script_brings_an_installed_library_within_reach(user, env):
    engine = env.library(sms=[90], text="libcublas.so.12")
    env.install("ctranslate2", "4.9", {"ctranslate2/__init__.py": "", "ctranslate2.libs/libctranslate2-1.so": engine})
    missing = user.json("plan", "--for", "packages", status=3)
    assert verdicts(missing) == {"ctranslate2": "cuda-library-not-found"}
    env.with_wheel("cublas", 12, "libcublas.so.12")
    (finding,) = user.json("plan", "--check", "--for", "packages", status=1)["findings"]
    assert (finding["id"], finding["action"]["kind"]) == ("cuda-library-not-found", "script")
    user.execute(env.python, "-c", OPENS_CUBLAS, status=1)
    after = user.sourced()
    after.execute(env.python, "-c", OPENS_CUBLAS)
    again = after.json("plan", "--check", "--for", "packages")
    assert (verdicts(again)["ctranslate2"], again["findings"]) == ("ok", [])
    assert checked(user.json("verify", "--for", "packages")) == {"ctranslate2": "loaded"}
    current = user.json("verify", "--for", "packages", "--current", status=1)
    assert checked(current) == {"ctranslate2": "cuda-library-not-found"}


def test_verify_imports_each_package_and_loads_its_code(user, env):
    env.with_torch().with_extension("good", sms=[90]).with_extension("plain")
    env.install("crashes", "1", {"crashes/__init__.py": "import os\nos.abort()", "crashes/_C.so": env.extension()})
    env.install("lazy", "1", {"lazy/__init__.py": "", "lazy/_C.so": env.library(needs=["forgotten"], sms=[90])})
    env.install("host", "1", {"host/__init__.py": "", "host/libplug.so": env.library(needs=["of_host"], sms=[90])})
    done = user("verify", "--for", "packages", status=1)
    assert done.stdout.splitlines()[-1] == (
        "Broken packages: crashes, lazy. "
        "Loaded on the GPU, with no kernel run: good, host. Only imported: plain, torch."
    )
    assert "undefined symbol: forgotten" in done.stdout


def test_with_no_gpu_a_package_is_only_imported(cli, env):
    env.with_torch().with_extension(sms=[90])
    flags = ("--for", "packages", "--python", env.folder, "--driver", "580", "--gpu", "H100")
    assert checked(cli.json("verify", *flags))["ops"] == "imported"
    assert checked(cli.json("verify", *flags, "--require-gpu", status=1))["ops"] == "gpu-required"


def test_verify_fails_and_apply_still_gives_the_script(cli, env):
    env.install("ops", "1", {"ops/__init__.py": "", "ops/_C.so": env.library(sms=[80])})
    flags = ("--python", env.folder, "--driver", "580", "--gpu", "H100", "--toolkit", real.fixture("standard-13.0"))
    report = cli.json("verify", *flags, status=1)
    assert (checked(report), [check["name"] for check in report["checks"]]) == (
        {"ops": "extension-built-for-other-arch"},
        ["nvcc"],
    )
    assert "packages were not checked" in cli("verify", *flags, "--for", "nvcc").stdout.splitlines()[-1]
    last_lines = cli("apply", "--light", *flags).stdout.splitlines()[-5:]
    assert last_lines[0] == "To repair ops:" and last_lines[1].startswith("  cudafix apply --repair")
    assert last_lines[-1].startswith("source ")


@pytest.mark.parametrize(
    "lost", ["nvidia/cudnn", "nvidia/cusparselt", "torch/lib/libtorch_cuda.so", "setuptools", None]
)
def test_a_real_torch_is_blocked_just_when_it_cannot_be_imported(cli, env, lost):
    real_site = next(real.fixture("torch").glob("lib/python3*/site-packages"))
    cli.execute("cp", "-as", f"{real_site}/.", env.site)
    if lost:
        cli.execute("rm", "-r", env.site / lost)
    statement = "import torch.utils.cpp_extension"
    imports = cli.execute(env.python, "-Bc", statement, status=None).returncode == 0
    flags = ("--python", env.folder, "--driver", "580", "--gpu", "H100", "--toolkit", real.fixture("standard-13.0"))
    plan = cli.json("plan", *flags, status=3 if lost else 0)
    assert (plan["consumers"]["torch-ext"] == "ready", imports) == (lost is None, lost is None)


def test_the_real_frameworks_raise_no_alarm(cli):
    flags = ("--for", "packages", "--python", real.fixture("frameworks"), "--driver", "580", "--gpu", "H100")
    found = verdicts(cli.json("plan", "--check", *flags))
    assert set(found.values()) == {"ok"}
    assert {"torch", "triton", "cupy-cuda13x", "jax-cuda13-pjrt", "numba-cuda"} <= found.keys()


def test_a_default_python_that_cannot_be_asked_is_only_noted(user, tmp_path):
    real.write_program(tmp_path / "dead/bin/python", "echo 'libpython3.9.so: not found' >&2; exit 127")
    plan = user.with_env(VIRTUAL_ENV=tmp_path / "dead").json("plan", "--for", "nvcc", status=None)
    (note,) = (finding for finding in plan["findings"] if finding["id"] == "python-not-served")
    assert (plan["python"], note["severity"]) == (None, "note")
    assert "libpython3.9.so: not found" in note["message"]
    assert "cannot be served" in user("plan", "--python", tmp_path / "dead", status=2).stderr


def test_python_3_7_is_served(cli, env, tmp_path, make_driver):
    env.with_torch(site=tmp_path / "site").with_extension(site=tmp_path / "site", sms=[90])
    user = cli.with_env(PYTHONPATH=tmp_path / "site", LD_LIBRARY_PATH=make_driver())
    flags = ("--python", real.fixture("python-3.7"), "--for", "torch,packages")
    assert verdicts(user.json("plan", *flags)) == {"torch": "ok", "ops": "ok"}
    assert user.emit(*flags).endswith(".sh")
    assert checked(user.json("verify", *flags[:-1], "packages")) == {"torch": "imported", "ops": "loaded"}
    assert user.json("inspect", "ops", *flags[:2])["files"][0]["verdict"] == "runs"
