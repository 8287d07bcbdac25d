"""What users of a centre meet on its login node, with real Lmod: an old system, and `module purge`."""

import json

import pytest

from support import modules, real, shells
from support.cli import finding_ids

pytestmark = pytest.mark.full
TARGET = ("--driver", "580", "--gpu", "A100")
PURGE = 'eval "$("$LMOD_CMD" sh purge)"'


@pytest.fixture
def user(cli, tmp_path):
    root = real.fixture("conda-13.2")
    lines = (modules.gives(root), f"setenv CUDA_HOME {root}", f"prepend-path CPATH {root}/include")
    modules.write(tmp_path / "modules", "CUDA/13.2.0", *lines)
    return modules.user_of(cli, "lmod", tmp_path / "modules")


def test_a_torch_that_needs_a_newer_glibc_than_the_nodes_is_blocked(cli, tmp_path):
    node = json.loads(cli("probe").stdout)
    (tmp_path / "node.json").write_text(json.dumps(node | {"system": node["system"] | {"glibc": "2.17"}}))
    flags = ("--python", real.fixture("torch"), "--for", "torch", "--host", "node.json", *TARGET)
    assert [block["cause"] for block in cli.json("plan", *flags, status=3)["blocks"]] == ["glibc-too-old"]


def test_a_script_that_a_module_and_a_purge_have_half_undone_is_not_sound(user):
    flags = ("--toolkit", real.fixture("conda-13.0"), *TARGET)
    purged = modules.module(modules.module(user.sourced(*flags), "load", "CUDA/13.2.0"), "purge")
    assert "CUDA_HOME" not in purged.env and "CUDACXX" in purged.env
    assert "script-half-undone" in finding_ids(purged.json("plan", "--check", *flags, status=1))


def test_undo_does_not_bring_back_a_module_that_was_purged(user, tmp_path):
    script = modules.module(user, "load", "CUDA/13.2.0").emit("--toolkit", real.fixture("conda-13.0"), *TARGET)
    steps = ['eval "$("$LMOD_CMD" sh load CUDA/13.2.0)"', shells.source("bash", script), PURGE, "cudafix_deactivate"]
    before, *_, after = shells.environments("bash", steps, user.env, tmp_path)
    assert [after.get(name) for name in ("CUDA_HOME", "CPATH", "CUDACXX", "PATH")] == [None, None, None, before["PATH"]]
