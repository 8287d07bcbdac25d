"""pip and uv fill a scratch folder, and the swap from there can always be taken back."""

import errno
import os
import shutil
import signal
import subprocess

import pytest

from cudafix.install.wheels import transaction
from cudafix.install.wheels.contents import swap_for
from cudafix.install.wheels.installer import InstallerError, Release, find_installer
from cudafix.model.errors import CudafixError
from cudafix.model.reporter import SILENT, Reporter
from cudafix.probe.python import probe_python

from support.wheelhouse import House, Venv, snapshot


@pytest.fixture
def venv(tmp_path):
    house = House(tmp_path / "house")
    old = {"ext/__init__.py": "V = 1", "ext/old/deep.py": "", "ext/shape": "a file", "shared/x.py": ""}
    new = {"ext/__init__.py": "V = 2\ndef main(): print(V)", "ext/new/deep.py": "", "ext/shape/now.py": ""}
    house.add("ext", "1.0", old, scripts="ext-old = ext:main")
    house.add("ext", "2.0", new, ["helper"], scripts="ext-new = ext:main")
    house.add("ext", "2.0+cpu", new)
    house.add("helper", "1.0", {"helper.py": ""})
    house.add("other", "1.0", {"shared/x.py": ""})
    venv = Venv(tmp_path / "a venv", house)
    venv.install("ext==1.0", "other")
    assert venv.run("import ext.old.deep").returncode == 0
    # As in a venv that uv has never touched.
    (venv.prefix / ".lock").unlink()
    venv.home = str(tmp_path / "home")
    return venv


def installer_for(venv, turn, tool="uv"):
    env = {"PATH": "/usr/bin:/bin", "HOME": venv.home, **venv.house.env(tool)}
    return find_installer(probe_python(env, venv.python), env, turn.scratch)


def staged(venv, turn, tool="uv"):
    installer = installer_for(venv, turn, tool)
    installer.unpack([Release("ext", "2.0").pin, "helper"], f"{turn.scratch}/root")
    return swap_for(str(venv.prefix), installer.sites, f"{turn.scratch}/root")


def upgrade(venv, tool="uv"):
    with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn, turn.swapped(staged(venv, turn, tool), ()):
        pass


def undo(venv):
    with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn:
        turn.undo(turn.last_change())


EITHER = pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=pytest.mark.full)])


@EITHER
def test_resolving_names_each_wheel_with_its_size_and_changes_nothing(venv, tool):
    before = snapshot(venv.prefix)
    with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn:
        installer = installer_for(venv, turn, tool)
        assert type(installer).__name__.lower() == tool
        chosen = installer.resolve(["ext==2.0,!=2.0+cpu"])
        again = installer.resolve(["ext==1.0"], alone=True)
        with pytest.raises(InstallerError, match="cannot resolve ext"):
            installer.resolve(["ext==2.0"], hold=["ext==1.0"])
    sizes = {path.name.split("-py3")[0]: path.stat().st_size for path in venv.house.folder.iterdir()}
    assert set(chosen) == {Release("ext", "2.0", sizes["ext-2.0"]), Release("helper", "1.0", sizes["helper-1.0"])}
    assert [release.version for release in again] == ["1.0"]
    assert snapshot(venv.prefix) == before


@EITHER
def test_a_swap_installs_as_pip_would_and_its_undo_is_exact(venv, tool):
    before = snapshot(venv.prefix)
    upgrade(venv, tool)
    assert venv.run("import ext.new.deep, ext.shape.now, helper; print(ext.V)").stdout == "2\n"
    assert (venv.site / "shared/x.py").exists()
    assert subprocess.check_output([venv.prefix / "bin/ext-new"], text=True) == "2\n"
    assert [path.name for path in venv.site.glob("ext-*")] == ["ext-2.0.dist-info"]
    assert not (venv.site / "ext/old").exists() and not (venv.prefix / "bin/ext-old").exists()
    shutil.rmtree(venv.house.folder)
    undo(venv)
    assert snapshot(venv.prefix) == before


def test_the_undo_is_exact_across_file_systems(venv, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    (venv.site / "ext/old/deep.py").unlink()
    (venv.site / "ext/old/deep.py").symlink_to("/nowhere")
    before = snapshot(venv.prefix)
    monkeypatch.setattr(os, "link", refuse)
    upgrade(venv)
    undo(venv)
    assert snapshot(venv.prefix) == before


def test_a_failure_in_the_block_takes_the_swap_back(venv):
    before = snapshot(venv.prefix)
    with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn:
        with pytest.raises(KeyboardInterrupt), turn.swapped(staged(venv, turn), ()):
            assert venv.run("import ext.new.deep").returncode == 0
            raise KeyboardInterrupt
        assert turn.last_change() is None
    assert snapshot(venv.prefix) == before


def test_the_undo_does_not_overwrite_a_later_edit(venv):
    upgrade(venv)
    (venv.site / "helper.py").unlink()
    (venv.site / "helper.py").write_text("my_work = True")
    after = snapshot(venv.prefix)
    with pytest.raises(CudafixError, match=r"helper\.py has been changed since"):
        undo(venv)
    assert snapshot(venv.prefix) == after


def test_nothing_is_written_through_a_linked_folder(venv, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    shutil.move(venv.site / "ext", elsewhere)
    (venv.site / "ext").symlink_to(elsewhere)
    with pytest.raises(CudafixError, match="leads out of the environment"):
        upgrade(venv)
    assert (elsewhere / "__init__.py").read_text() == "V = 1"


def killed_at(count, work):
    """Do the work in a child that is killed at its `count`th change to a file. Return whether it got that far."""
    child = os.fork()
    if child == 0:
        left = [count]

        def counted(function):
            def call(*arguments, **options):
                left[0] -= 1
                if left[0] == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments, **options)

            return call

        for name in ("link", "unlink", "rmdir", "mkdir", "replace"):
            setattr(os, name, counted(getattr(os, name)))
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_point_of_a_swap_or_its_undo_ends_whole(venv, tmp_path):
    with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn:
        installer = installer_for(venv, turn)
        installer.unpack(["ext===2.0", "helper"], str(tmp_path / "root"))
    swap, before = swap_for(str(venv.prefix), installer.sites, str(tmp_path / "root")), snapshot(venv.prefix)

    def change():
        with transaction.turn(venv.home, str(venv.prefix), SILENT) as turn, turn.swapped(swap, ()):
            pass

    change()
    after = snapshot(venv.prefix)
    undo(venv)
    count, said = 1, []
    while killed_at(count, lambda: (change(), undo(venv))):
        # The run that recovers may be killed too.
        killed_at(count % 20 + 1, lambda: transaction.recover_killed(venv.home, SILENT))
        transaction.recover_killed(venv.home, Reporter(said.append))
        if snapshot(venv.prefix) == after:
            undo(venv)
        assert snapshot(venv.prefix) == before, count
        count += 1
    assert count > 100
    assert sum("taken back" in line for line in said) > 10 and not any("warning" in line for line in said)
