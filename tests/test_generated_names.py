"""Generated folders and caches follow the code that made them, and stored names stay as they were."""

import shutil
import subprocess
import sys

from cudafix.model.digests import digest, fingerprint
from cudafix.model.generated import TEMPLATES_DIGEST

from support import hosts
from support.real import PROJECT


def test_a_changed_template_cannot_keep_its_old_name():
    templates = sorted((PROJECT / "templates/view").iterdir())
    present = fingerprint({path.name: path.read_text() for path in templates}, length=12)
    assert present == TEMPLATES_DIGEST, f"templates/view has changed: set TEMPLATES_DIGEST to {present}"


def test_digests_are_those_that_name_what_is_stored():
    assert digest("abc", 8) == "ba7816bf"
    assert fingerprint(("/env", None), {"b": 1, "a": 2}) == digest('[["/env", null], {"a": 2, "b": 1}]', 16)


def test_the_key_of_a_cache_changes_with_the_code_that_fills_it(tmp_path):
    package = shutil.copytree(PROJECT / "cudafix", tmp_path / "cudafix", ignore=shutil.ignore_patterns("__pycache__"))

    def key_after_editing(name):
        with open(package / name, "a") as file:
            file.write("\n")
        ask = "from cudafix.system.stamps import probing_code; print(probing_code())"
        return subprocess.check_output([sys.executable, "-c", ask], cwd=tmp_path)

    first = key_after_editing("cli/plan.py")
    assert key_after_editing("cli/plan.py") == first
    assert len({first, key_after_editing("probe/toolkits/nvcc.py"), key_after_editing("data/releases.json")}) == 3


def test_only_a_folder_that_holds_a_template_is_renamed_with_it(monkeypatch):
    machine = hosts.host([hosts.toolkit("12.4")])

    def names():
        return {folder.kind: folder.path for folder in hosts.plan(machine, force_arch=True).folders}

    before = names()
    monkeypatch.setattr("cudafix.resolve.script.folders.TEMPLATES_DIGEST", "changed")
    assert {kind for kind, path in names().items() if path != before[kind]} == {"cuda-12.4"}
    assert "runtime" in before
