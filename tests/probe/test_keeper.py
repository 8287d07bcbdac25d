"""Which Pythons are not pip's to change, and which installer each has."""

import json

import pytest

from cudafix.probe.python.keeper import installer_of, keeper_of


def keeper(root, prefix, files, *, is_venv=True, **env):
    for name, text in {f"{prefix}/lib/site-packages/.keep": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace("ROOT", str(root)))
    env = {name: value.replace("ROOT", str(root)) for name, value in {"HOME": "ROOT", **env}.items()}
    prefix = str(root / prefix)
    found = keeper_of(prefix, "/base" if is_venv else prefix, f"{prefix}/lib", f"{prefix}/lib/site-packages", env)
    return found and found.kind


@pytest.mark.parametrize(
    ("prefix", "files", "env", "kind"),
    [
        ("p/.venv", {"p/pyproject.toml": "", "p/requirements.txt": ""}, {}, None),
        ("p/.venv", {"p/uv.lock": ""}, {}, "uv"),
        ("p/scratch-venv", {"p/uv.lock": ""}, {}, None),
        ("p/env", {"p/uv.lock": ""}, {"UV_PROJECT_ENVIRONMENT": "env"}, "uv"),
        ("p/.venv", {"p/poetry.lock": ""}, {}, "poetry"),
        (".cache/pypoetry/virtualenvs/p-x-py3.11", {}, {}, "poetry"),
        ("p/.venv", {"p/pdm.lock": ""}, {}, "pdm"),
        ("store/p", {"store/p/.project": "ROOT/p\n", "p/Pipfile.lock": ""}, {}, "pipenv"),
        ("sw/ml", {"m.lua": 'prepend_path("PATH", "ROOT/sw/ml/bin")'}, {"_LMFILES_": "ROOT/m.lua"}, "module"),
        ("sw/ml", {"m.lua": 'prepend_path("PATH", "ROOT/sw/ml-2/bin")'}, {"_LMFILES_": "ROOT/m.lua"}, None),
        ("mine", {"m.lua": "-- Written by cudafix\n-- ROOT/mine/bin"}, {"_LMFILES_": "ROOT/m.lua"}, None),
        ("v", {"v/lib/EXTERNALLY-MANAGED": ""}, {}, None),
    ],
)
def test_a_venv(tmp_path, prefix, files, env, kind):
    assert keeper(tmp_path, prefix, files, **env) == kind


MARKED = {"py/lib/EXTERNALLY-MANAGED": ""}


@pytest.mark.parametrize(
    ("files", "env", "kind"),
    [
        ({}, {"COLAB_RELEASE_TAG": "1"}, None),
        (MARKED, {}, "external"),
        (MARKED, {"PIP_BREAK_SYSTEM_PACKAGES": "1"}, None),
        ({**MARKED, ".config/pip/pip.conf": "[global]\r\nbreak-system-packages = True\r\n"}, {}, None),
        ({"py/conda-meta/history": ""}, {}, None),
        ({"py/conda-meta/pixi": json.dumps({"manifest_path": "/p/pixi.toml", "environment_name": "a"})}, {}, "pixi"),
    ],
)
def test_a_python_that_is_no_venv(tmp_path, files, env, kind):
    assert keeper(tmp_path, "py", files, is_venv=False, **env) == kind


def test_a_closed_folder_is_read_only_even_for_root(tmp_path):
    assert keeper(tmp_path, "v", {}) is None
    (tmp_path / "v/lib/site-packages").chmod(0o555)
    assert keeper_of(f"{tmp_path}/v", "/base", "/base/lib", f"{tmp_path}/v/lib/site-packages", {}).kind == "read-only"


def test_uv_is_used_where_the_user_goes_by_it(tmp_path):
    (tmp_path / "uv").touch(0o755)
    prefix, env = str(tmp_path), {"PATH": str(tmp_path)}
    assert (installer_of(prefix, True, env), installer_of(prefix, False, env)) == ("pip", "uv")
    (tmp_path / "pyvenv.cfg").write_text("home = /usr/bin\nuv = 0.9.0\n")
    assert (installer_of(prefix, True, env), installer_of(prefix, True, {"PATH": "/nowhere"})) == ("uv", "pip")
    assert installer_of(prefix, True, env | {"PIP_INDEX_URL": "file:///mirror"}) == "pip"
