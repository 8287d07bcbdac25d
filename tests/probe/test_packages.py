"""Verdicts on real libraries in real venvs. Where the fault is one of loading, a real import must agree."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from cudafix import Options, make_plan
from cudafix.api.packages import judge_folder
from cudafix.api.plan import Planned
from cudafix.api.request import read_request
from cudafix.model.host import System
from cudafix.probe.packages import reading, with_packages
from cudafix.probe.python import probe_python

from support import hosts
from support.packages import NEW_SYMBOL, OLD_SYMBOL, Environment, verdicts

IMPORTS_ITS_PART = "from . import _C\n"
DAMAGED = "package-files-damaged"


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


def host_of(env, home=None, glibc="2.36", **variables):
    python = with_packages(probe_python(variables, str(env.python)), variables, os.uname().machine, home)
    return hosts.host(python=python, env=variables, system=System(glibc=glibc))


def judged(env, **how):
    return verdicts(hosts.plan(host_of(env, **how)).to_json())


def imports(env, statement, **variables):
    return subprocess.run([env.python, "-Bc", statement], env=variables, capture_output=True).returncode == 0


def test_an_extension_is_judged_by_its_symbols_and_not_by_its_pin(env):
    env.with_torch().with_extension("fits").with_extension("stale", symbol=OLD_SYMBOL)
    env.install("pinned", "1", {"pinned/__init__.py": "", "pinned/_C.so": env.extension()}, requires=["torch==2.1"])
    env.install("plain", "1", {"plain/_speed.so": env.library()})
    assert judged(env) == {"torch": "ok", "fits": "ok", "stale": "extension-torch-abi-mismatch", "pinned": "unknown"}
    assert (imports(env, "import fits"), imports(env, "import stale")) == (True, False)


def test_plug_ins_and_variants_raise_no_alarm(env):
    env.with_torch()
    good, stale = env.extension(sms=[90]), env.extension(OLD_SYMBOL)
    foreign = env.extension(links={"libamdhip64.so.6": []})
    env.install("several", "1", {"several/for_torch24.so": stale, "several/for_torch25.so": good}, requires=["torch"])
    env.install("vendors", "1", {"vendors/_cuda.so": good, "vendors/_rocm.so": foreign}, requires=["torch"])
    env.install("geometry", "1", {"geometry/_core.so": env.library(), "geometry/torch_ops.so": stale})
    assert judged(env) == {"torch": "ok", "several": "ok", "vendors": "unknown", "geometry": "unknown"}


def test_a_part_that_is_imported_at_once_is_no_plug_in(env):
    parts = {"_C.so": env.library(links={"libcutensor.so.2": []}), "_other.so": env.library(sms=[90])}
    guarded = f"try:\n    {IMPORTS_ITS_PART}except ImportError:\n    pass\n"
    for name, source in {"eager": IMPORTS_ITS_PART, "guarded": guarded, "told": f'"""\n{IMPORTS_ITS_PART}"""'}.items():
        env.install(
            name, "1", {f"{name}/{path}": content for path, content in {**parts, "__init__.py": source}.items()}
        )
    assert judged(env) == {"eager": "cuda-library-not-found", "guarded": "unknown", "told": "unknown"}
    assert [imports(env, f"import {name}") for name in ("eager", "guarded", "told")] == [False, True, True]


@pytest.mark.parametrize(
    ("how", "verdict"),
    [
        ({"sms": [80, 90]}, "ok"),
        ({"sms": [80]}, "extension-built-for-other-arch"),
        ({"sms": [90], "links": {"libcudart.so.11.0": []}}, "mixed-cuda-major-wheels"),
        ({"text": "Not compiled with GPU support"}, "extension-built-without-cuda"),
        ({"sms": [90], "links": {"libgone.so.1": []}}, "extension-missing-or-unloadable"),
        ({"sms": [90], "links": {"libz.so.1": []}}, "ok"),
    ],
)
def test_what_an_extension_was_built_for(env, how, verdict):
    assert judged(env.with_torch().with_extension(**how))["ops"] == verdict


def test_what_the_system_must_give(env):
    env.with_torch().with_extension("new", flags=["-Dtext=x", "-include", "stdlib.h", "-Wl,-u,reallocarray"])
    env.with_extension("stack", flags=["-Wl,-z,execstack"])
    env.install("other", "1", {"other/_C.cpython-36m-x86_64-linux-gnu.so": env.extension()})
    assert judged(env) == {"torch": "ok", "new": "ok", "stack": "ok", "other": "extension-missing-or-unloadable"}
    assert judged(env, glibc="2.17")["new"] == "glibc-too-old"
    assert judged(env, glibc="2.41")["stack"] == "executable-stack-refused"


def test_a_twin_wheel_overwrites_and_then_takes_the_files_along(env):
    env.with_torch(links={"libnccl.so.2": ["ncclMemFree"]}).with_extension()
    env.with_wheel("nccl", 13, "libnccl.so.2", ["ncclMemFree"])
    assert set(judged(env).values()) == {"ok"}
    # The same size, so that only the content tells whose it is.
    twin = env.with_wheel("nccl", 12, "libnccl.so.2", ["ncclMemFree"])
    assert judged(env) == {"torch": "ok", "ops": "ok", "nvidia-nccl-cu12": "ok", "nvidia-nccl-cu13": DAMAGED}
    env.with_wheel("nccl", 12, "libnccl.so.2", ["ncclInit"])
    assert (judged(env)["torch"], imports(env, "import torch")) == ("cuda-library-too-old", False)
    shutil.rmtree(twin)
    (env.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    assert judged(env) == {"torch": "cuda-library-not-found", "ops": "unknown", "nvidia-nccl-cu13": DAMAGED}


def test_a_library_that_torch_would_bring_in_is_linked_with_only_a_warning(env):
    env.with_torch(links={"libnccl.so.2": []}).with_wheel("nccl", 12, "libnccl.so.2")
    loads = "import ctypes\nctypes.CDLL(__path__[0] + '/_C.so')"
    env.install("comms", "1", {"comms/__init__.py": loads, "comms/_C.so": env.library(links={"libnccl.so.2": []})})
    assert (imports(env, "import comms"), imports(env, "import torch, comms")) == (False, True)
    plan = hosts.plan(host_of(env), consumers=("packages",))
    assert (verdicts(plan.to_json())["comms"], hosts.ids(plan, "warning")) == ("unknown", {"cuda-library-not-found"})
    assert any("libnccl.so.2" in folder.links for folder in plan.folders)


def test_a_library_that_torch_bundles_under_another_name_answers_to_its_soname(env):
    env.with_torch().with_extension(links={"libnvToolsExt.so.1": []})
    assert (judged(env)["ops"], imports(env, "import ops")) == ("cuda-library-not-found", False)
    (env.site / "torch/lib/libnvToolsExt-847d78f2.so.1").write_bytes(env.library("libnvToolsExt.so.1"))
    links = env.library(links={"libnvToolsExt-847d78f2.so.1": []}, flags=["-Wl,-rpath,$ORIGIN"])
    (env.site / "torch/lib/libtorch_global_deps.so").write_bytes(links)
    assert (judged(env)["ops"], imports(env, "import ops")) == ("ok", True)


@pytest.mark.parametrize("lost", ["__init__.py", "version.py", "lib/libc10.so", ""])
def test_a_damaged_framework_is_blocked_and_never_left_out(env, lost):
    path = env.with_torch().site / "torch" / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    plan = hosts.plan(host_of(env))
    assert {block.consumer: block.cause for block in plan.blocks if "torch" in block.consumer} == dict.fromkeys(
        ("torch", "torch-ext"), DAMAGED
    )


def test_what_counts_as_damage(env):
    env.with_torch().with_extension("cut").with_extension("stripped").with_extension("emptied")
    env.install("slim", "1", {"slim/_C.so": env.extension(), "slim/tests/test_it.py": "pass", "slim/LICENSE": "x"})
    shutil.rmtree(env.site / "slim/tests")
    (env.site / "slim/LICENSE").unlink()
    (env.site / "emptied/_C.so").unlink()
    os.truncate(env.site / "cut/_C.so", 3000)
    subprocess.run(["strip", env.site / "stripped/_C.so"], check=True)
    assert judged(env) == {"torch": "ok", "cut": DAMAGED, "emptied": DAMAGED, "stripped": "ok", "slim": "ok"}


def test_what_cannot_be_read_but_loads_is_not_called_broken(env):
    env.with_torch()
    whole = env.extension(sms=[90])
    # The offset of the section table, which the loader never reads; and the magic number of the GPU code.
    odd = {"bare": whole[:40] + bytes(8) + whole[48:], "packed": whole.replace(b"\x50\xed\x55\xba", b"PACK")}
    for name, content in odd.items():
        env.install(name, "1", {f"{name}/__init__.py": "import torch", f"{name}/_C.so": content})
    assert judged(env) == {"torch": "ok", "packed": "unknown"}


@pytest.mark.parametrize("last", ["runtime", "runtime-gpu"])
def test_two_variants_of_one_package(env, last):
    builds = {"runtime": env.library(), "runtime-gpu": env.library(sms=[90])}
    for name in sorted(builds, key=last.__eq__):
        provider = {"runtime/provider.so": builds[name]} if name == "runtime-gpu" else {}
        env.install(name, "1", {"runtime/__init__.py": "", "runtime/core.so": builds[name], **provider})
    (first,) = builds.keys() - {last}
    assert judged(env)[first] == "conflicting-package-variants"


def test_a_requirement_counts_only_if_it_is_imported(env):
    files = {"ops/__init__.py": "from .a import b\n", "ops/a.py": "import numpy as np\n", "ops/_C.so": env.extension()}
    env.with_torch().install("ops", "1", files, requires=["numpy>=1", "scipy"])
    (ops,) = (verdict for verdict in hosts.plan(host_of(env)).packages if verdict.name == "ops")
    assert [(fault.cause, fault.others) for fault in ops.faults] == [("package-dependency-missing", ("numpy",))]


def test_shadowing(env, tmp_path):
    env.with_torch().with_extension()
    env.with_extension(site=tmp_path / "fine", version="2.0")
    env.with_extension(site=tmp_path / "stale", symbol=OLD_SYMBOL, version="0.1")
    env.with_torch(site=tmp_path / "torch", gives=[OLD_SYMBOL], version="2.0.1")
    (tmp_path / "checkout/ops").mkdir(parents=True)
    (tmp_path / "checkout/ops/__init__.py").touch()
    for folder in ("stale", "torch", "checkout"):
        assert judged(env, PYTHONPATH=str(tmp_path / folder))["ops"] == "package-shadowed"
    plan = hosts.plan(host_of(env, PYTHONPATH=str(tmp_path / "fine")))
    assert verdicts(plan.to_json())["ops"] == "ok"
    assert "package-shadowed" in hosts.ids(plan, "warning")


@pytest.mark.parametrize("how", ["pth", "finder", "develop"])
def test_a_package_that_is_built_in_place(env, tmp_path, how):
    project = tmp_path / "project"
    (project / "ops").mkdir(parents=True)
    (project / "ops/__init__.py").touch()
    (project / "setup.py").touch()
    env.with_torch()
    if how == "develop":
        (env.site / "easy-install.pth").write_text(f"{project}\n")
        metadata = project / "my_ops.egg-info"
        metadata.mkdir()
    else:
        finder = {"__editable___ops_finder.py": f"MAPPING: dict[str, str] = {{'ops': '{project}/ops'}}\n"}
        origin = {"my_ops-1.dist-info/direct_url.json": json.dumps({"url": "", "dir_info": {"editable": True}})}
        metadata = env.install("my-ops", "1", origin | (finder if how == "finder" else {"ops.pth": f"{project}\n"}))
    (metadata / "top_level.txt").write_text("ops\n")
    home = str(tmp_path / "home")
    assert judged(env, home=home) == {"torch": "ok"}
    (project / "ops/_C.so").write_bytes(env.extension(sms=[75]))
    assert judged(env, home=home)["my-ops"] == "extension-built-for-other-arch"


def test_the_cache_lasts_until_a_file_changes(env, tmp_path, monkeypatch):
    env.with_torch().with_extension(sms=[90])
    home, reads, read = str(tmp_path / "home"), [], reading.read_distributions
    monkeypatch.setattr(reading, "read_distributions", lambda *given: reads.append(1) or read(*given))
    first = host_of(env, home)
    (env.site / "ops/__pycache__").mkdir()
    assert (host_of(env, home), len(reads)) == (first, 1)
    (env.site / "ops/_C.so").write_bytes(env.extension(sms=[70, 80]))
    assert judged(env, home=home)["ops"] == "extension-built-for-other-arch"
    (env.site / "ops/__init__.py").unlink()
    assert judged(env, home=home)["ops"] == DAMAGED
    (entry,) = (tmp_path / "home/packages").iterdir()
    entry.write_text('{"made_by": []')
    assert judged(env, home=home)["ops"] == DAMAGED


def test_metadata_as_it_is_found_in_the_wild_stops_nothing(env):
    env.with_torch().with_extension(sms=[90])
    odd = env.install("odd", "not.a.version!", {"odd/_C.so": env.extension(), "odd/x.so": "INPUT(-lc)"}, ["torch ("])
    (odd / "RECORD").write_bytes((odd / "RECORD").read_bytes() + b'\xff\0,"x\r\n,,,,\n')
    (odd / "direct_url.json").write_text("[1]")
    (env.site / "~orch-2.0.dist-info").mkdir()
    (env.site / "bare-1.0.egg-info").write_text("Name: bare")
    assert judged(env) == {"torch": "ok", "ops": "ok", "odd": "ok"}


def test_a_snapshot_replays_its_verdicts(env):
    host = host_of(env.with_torch().with_extension(sms=[80]))
    replayed = type(host).from_json(json.loads(json.dumps(host.to_json())))
    plans = {gpu: make_plan(Options(gpus=[gpu]), host=replayed, env={}) for gpu in ("A100", "H100")}
    assert [verdicts(plan.to_json())["ops"] for plan in plans.values()] == ["ok", "extension-built-for-other-arch"]


def test_an_unpacked_wheel_is_judged_in_place_of_the_installed_one(env, tmp_path):
    host = host_of(env.with_torch().with_extension(symbol=OLD_SYMBOL))
    env.with_extension(site=tmp_path / "new", symbol=NEW_SYMBOL, sms=[90]).with_extension(
        site=tmp_path / "old", sms=[70]
    )
    request = replace(read_request(Options(), {}), home=str(tmp_path))
    planned = Planned(host, request, hosts.plan(host))
    causes = [verdict.cause for name in ("new", "old") for verdict in judge_folder(str(tmp_path / name), planned, {})]
    assert causes == [None, "extension-built-for-other-arch"]
