"""`apply --repair` from the command line, on small wheels with real libraries and a folder as the only index."""

import shutil
import signal
import struct
import subprocess
import time

import pytest

import cudafix

from support import real
from support.wheelhouse import House, Venv, snapshot

pytestmark = pytest.mark.full

TARGET = ("--for", "packages", "--driver", "580.65.06", "--gpu", "9.0")
LOADING = "import os\nfrom ctypes import CDLL as load\nload(os.path.join(__path__[0], {!r}), os.RTLD_GLOBAL)\n"
# The headers of a fat binary with one cubin for sm_90, whose content nothing here loads.
FATBIN = struct.pack("<IHHQH2xIQ8xHHI32x", 0xBA55ED50, 1, 16, 9064, 2, 64, 9000, 8, 1, 90)
KERNEL = f'__attribute__((section(".nv_fatbin"))) const unsigned char code[9080] = {{{str(list(FATBIN))[1:-1]}}};'
OLD, NEW = "_ZN3c103oldEv", "_ZN3c103newEv"


class Lab:
    def __init__(self, cli, tool):
        self.house = House(cli.folder / "house")
        self.venv = Venv(cli.folder / "venv", self.house)
        self.cli = cli.with_env(VIRTUAL_ENV=self.venv.prefix, **self.house.env(tool))

    def library(self, soname, gives, needs="", links=None, kernel=False):
        """The bytes of a library that defines one symbol, and may call one of another library."""
        source = f"int {needs}(void); int {gives}(void) {{ return {needs}(); }}" if needs else f"int {gives} = 1;"
        if kernel:
            source += KERNEL
        path = self.cli.folder / soname
        command = [real.program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", path, f"-Wl,-soname,{soname}"]
        linked = ["-xnone", "-Wl,--no-as-needed", self.cli.folder / links] if links else []
        subprocess.run([*command, *linked], input=source, text=True, check=True)
        return path.read_bytes()

    def torch(self, version, cuda, symbol, requires=()):
        # As on PyPI, where only torch itself knows of the label.
        own_version = f"{version}+cu{cuda.replace('.', '')}" if cuda else version
        files = {
            "torch/__init__.py": LOADING.format("lib/libc10.so"),
            "torch/version.py": f"__version__ = {own_version!r}\ncuda = {cuda!r}\n",
            "torch/lib/libc10.so": self.library("libc10.so", symbol),
        }
        self.house.add("torch", version, files, requires)

    def extension(self, name, version, symbol, code="", kernel=True):
        source = "import torch\n" + LOADING.format("_C.so") + code
        files = {
            f"{name}/__init__.py": source,
            f"{name}/_C.so": self.library("_C.so", "entry", symbol, "libc10.so", kernel),
        }
        self.house.add(name, version, files, ["torch"])

    def nvidia(self, name, version, soname, symbol):
        self.house.add(name, version, {f"nvidia/{name.split('-')[1]}/lib/{soname}": self.library(soname, symbol)})

    def user_of(self, name, version, soname, symbol):
        library = self.library("_impl.abi3.so", "entry", symbol, soname)
        self.house.add(
            name, version, {f"{name}/__init__.py": LOADING.format("_impl.abi3.so"), f"{name}/_impl.abi3.so": library}
        )

    def repair(self, *flags, status=0):
        return self.cli.json("apply", "--repair", "--yes", *TARGET, *flags, status=status)["repair"]

    def broken(self):
        packages = self.cli.json("plan", *TARGET, status=None)["packages"]
        return {package["name"]: package["cause"] for package in packages if package["verdict"] == "broken"}

    def cures(self, cause, name):
        """Repair, see it cured, undo with no index, see it as it was; and return the steps."""
        before = self.files()
        assert self.broken()[name] == cause
        repair = self.repair()
        assert repair["applied"]
        assert not self.cli.json("plan", *TARGET)["blocks"]
        shutil.move(self.house.folder, self.cli.folder / "away")
        self.cli("clean")
        self.cli("apply", "--undo-repair")
        shutil.move(self.cli.folder / "away", self.house.folder)
        assert self.files() == before
        return [(step["name"], step["before"], step["after"]) for step in repair["steps"]]

    def files(self):
        return snapshot(self.venv.prefix, bytecode=False)


def lab_with_old_torchvision(cli, tool="uv"):
    lab = Lab(cli, tool)
    lab.torch("2.14.1", "13.0", NEW)
    lab.extension("torchvision", "0.20.1", OLD)
    lab.extension("torchvision", "0.29.1", NEW)
    lab.venv.install("torch==2.14.1", "torchvision==0.20.1")
    return lab


@pytest.fixture
def lab(cli):
    return lab_with_old_torchvision(cli)


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_a_companion_goes_to_the_release_for_this_torch(cli, tool):
    lab = lab_with_old_torchvision(cli, tool)
    lab.extension("torchvision", "0.29.2", NEW)
    lab.extension("torchvision", "0.29.1+cpu", NEW)
    assert lab.cures("extension-torch-abi-mismatch", "torchvision") == [("torchvision", "0.20.1", "0.29.1")]


def test_plan_prints_the_commands_that_a_dry_run_shows_and_they_work(lab):
    before = lab.files()
    action = lab.cli.json("plan", *TARGET, status=3)["blocks"][0]["action"]
    repair = lab.repair("--dry-run")
    assert (action["kind"], [action["argv"]], repair["applied"]) == ("repair", repair["commands"], False)
    assert "kB to download" in lab.cli("apply", "--repair", "--dry-run", *TARGET).stderr
    assert "cudafix apply --repair --for packages" in lab.cli("plan", *TARGET, status=3).stdout
    lab.cli("apply", *TARGET, status=3)
    assert lab.files() == before
    lab.cli.execute(*action["argv"])
    assert lab.broken() == {}


def test_the_one_step_of_a_plan_cures_a_broken_package_and_a_missing_toolkit(with_pixi):
    lab = Lab(with_pixi, "uv")
    lab.torch("2.5.1", "12.4", NEW)
    lab.extension("splat", "1.0", OLD, kernel=False)
    lab.extension("splat", "2.0", NEW, kernel=False)
    lab.venv.install("torch==2.5.1", "splat==1.0")
    user = lab.cli.with_path_first(with_pixi.folder / "programs")
    asked = ("--for", "packages,nvcc", "--driver", "535.183.01", "--gpu", "9.0")
    step = user("plan", *asked, status=3).stdout.splitlines()[-1].split()
    assert step == ["cudafix", "apply", "--pixi", "--repair", *asked]
    applied = user(*step[1:], "--light", "--shell", "sh", input="y\n")
    assert "warning" not in applied.stderr
    user.after(applied.stdout.split()[-1])("plan", "--check", *asked)


def test_it_asks_first(lab):
    before = lab.files()
    assert "Add --yes" in lab.cli("apply", "--repair", *TARGET, input="", status=2).stderr
    assert "No package was changed" in lab.cli("apply", "--repair", *TARGET, input="\n", status=3).stdout
    assert lab.files() == before
    assert "--undo-repair" in lab.cli("apply", "--repair", *TARGET, input="Y\r\n").stdout
    assert lab.venv.run("import torchvision").returncode == 0


def test_an_unknown_extension_gets_the_newest_release_whose_symbols_fit(lab):
    for version, symbol in (("1.0", OLD), ("2.0", NEW), ("3.0", "_ZN3c105laterEv")):
        lab.extension("splat", version, symbol)
    lab.torch("2.15.0", "13.2", "_ZN3c105laterEv")
    lab.venv.install("splat==1.0")
    steps = lab.cures("extension-torch-abi-mismatch", "splat")
    assert steps == [("splat", "1.0", "2.0"), ("torchvision", "0.20.1", "0.29.1")]


def test_what_no_release_cures_is_left_with_its_rebuild_and_the_rest_is_repaired(lab):
    lab.extension("splat", "1.0", OLD)
    lab.venv.install("splat==1.0")
    done = lab.cli("apply", "--repair", "--yes", *TARGET, status=3)
    assert "Changed torchvision." in done.stdout and "splat" in done.stdout.partition("Fix without root")[2]
    assert list(lab.broken()) == ["splat"]


def test_twin_wheels_leave_the_one_that_torch_needs_whole(cli):
    lab = Lab(cli, "uv")
    lab.nvidia("nvidia-nccl-cu13", "2.30.7", "libnccl.so.2", "ncclMemFree")
    lab.nvidia("nvidia-nccl-cu12", "2.18.1", "libnccl.so.2", "ncclOld")
    lab.torch("2.14.1", "13.0", NEW, ["nvidia-nccl-cu13==2.30.7"])
    lab.venv.install("torch", "nvidia-nccl-cu13", "nvidia-nccl-cu12")
    restored = ("nvidia-nccl-cu13", "2.30.7", "2.30.7")
    assert lab.cures("package-files-damaged", "nvidia-nccl-cu13") == [("nvidia-nccl-cu12", "2.18.1", None), restored]
    lab.venv.uv("uninstall", "nvidia-nccl-cu12")
    assert lab.cures("package-files-damaged", "nvidia-nccl-cu13") == [restored]


def test_a_leftover_twin_is_removed_with_no_index(cli):
    lab = Lab(cli, "uv")
    lab.nvidia("nvidia-nccl-cu12", "2.18.1", "libnccl.so.2", "ncclOld")
    lab.nvidia("nvidia-nccl-cu13", "2.30.7", "libnccl.so.2", "ncclMemFree")
    lab.venv.install("nvidia-nccl-cu12", "nvidia-nccl-cu13")
    for wheel in lab.house.folder.iterdir():
        wheel.unlink()
    assert lab.cures("package-files-damaged", "nvidia-nccl-cu12") == [("nvidia-nccl-cu12", "2.18.1", None)]


def test_a_hand_built_wheel_is_restored_from_its_own_file(lab):
    lab.extension("splat", "1.0", NEW)
    own = shutil.move(next(lab.house.folder.glob("splat*")), lab.cli.folder)
    lab.venv.install(own, "torchvision==0.29.1")
    (lab.venv.site / "splat/_C.so").unlink()
    assert lab.cures("package-files-damaged", "splat") == [("splat", "1.0", "1.0")]


def test_a_missing_library_gets_its_wheel(cli):
    lab = Lab(cli, "uv")
    lab.nvidia("nvidia-cudnn-cu12", "9.1.0", "libcudnn.so.9", "cudnnCreate")
    lab.nvidia("nvidia-cudnn-cu12", "8.9.7", "libcudnn.so.8", "cudnnCreate")
    lab.user_of("speech", "1.0", "libcudnn.so.8", "cudnnCreate")
    lab.venv.install("speech")
    assert lab.cures("cuda-library-not-found", "speech") == [("nvidia-cudnn-cu12", None, "8.9.7")]


def test_a_library_that_cures_nothing_is_taken_back(cli):
    lab = Lab(cli, "uv")
    lab.nvidia("nvidia-cublas-cu12", "12.9.1", "libcublas.so.12", "cublasCreate")
    lab.user_of("speech", "1.0", "libcublas.so.12", "cublasCreate")
    lab.venv.install("speech")
    with (lab.venv.site / "speech/__init__.py").open("a") as file:
        file.write("raise RuntimeError('it never worked')")
    before = lab.files()
    assert "cured nothing" in lab.repair(status=3)["failure"] and lab.files() == before


def test_a_cpu_torch_is_replaced_with_its_companion_by_the_nearest_that_the_index_has(cli):
    lab = Lab(cli, "uv")
    for version, cuda, symbol, vision in (("2.13.0+cpu", None, OLD, "0.28.0+cpu"), ("2.14.1", "13.0", NEW, "0.29.1")):
        lab.torch(version, cuda, symbol)
        lab.extension("torchvision", vision, symbol)
    lab.venv.install("torch==2.13.0+cpu", "torchvision==0.28.0+cpu")
    steps = lab.cures("cpu-only-torch", "torch")
    assert steps == [("torch", "2.13.0+cpu", "2.14.1"), ("torchvision", "0.28.0+cpu", "0.29.1")]
    # An extension that works now, and would not afterwards.
    lab.extension("mine", "1.0", OLD)
    lab.venv.install("mine")
    before = lab.files()
    assert "taken back, as mine 1.0 was built for another torch" in lab.repair(status=3)["failure"]
    assert lab.files() == before


def test_a_release_that_does_not_import_is_taken_back(lab):
    lab.extension("torchvision", "0.29.1", NEW, "raise ImportError('a bad wheel')")
    before = lab.files()
    repair = lab.repair(status=3)
    assert not repair["applied"] and "a bad wheel" in repair["failure"] and lab.files() == before
    lab.cli("apply", "--undo-repair", status=1)


def test_an_index_that_lacks_the_release_changes_nothing(lab):
    next(lab.house.folder.glob("torchvision-0.29.1*")).unlink()
    before = lab.files()
    assert "torchvision==0.29.1" in lab.repair(status=3)["unmet"][0] and lab.files() == before


def test_a_run_that_is_killed_while_it_checks_is_taken_back_by_the_next_plan(lab):
    reached, go_on = lab.cli.folder / "reached", lab.cli.folder / "go-on"
    waiting = f"import time\nopen({str(reached)!r}, 'w')\nwhile not os.path.exists({str(go_on)!r}): time.sleep(0.05)"
    lab.extension("torchvision", "0.29.1", NEW, waiting)
    before = lab.files()
    command = [*lab.cli.command, "apply", "--repair", "--yes", *TARGET]
    with subprocess.Popen(command, env=lab.cli.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            while not reached.exists():
                assert run.poll() is None
                time.sleep(0.05)
            assert "is not finished" in lab.cli("plan", *TARGET).stderr and lab.files() != before
        finally:
            run.send_signal(signal.SIGKILL)
            go_on.touch()
    lab.cli("clean", "--all")
    assert "has been taken back" in lab.cli("plan", *TARGET, status=3).stderr and lab.files() == before


def test_a_locked_environment_is_not_written_to(lab):
    locked = lab.cli.folder / ".venv"
    lab.venv.prefix.rename(locked)
    (lab.cli.folder / "uv.lock").touch()
    before = snapshot(locked)
    done = lab.cli.with_env(VIRTUAL_ENV=locked)("apply", "--repair", "--yes", *TARGET, status=3)
    assert f"uv --project {lab.cli.folder} add torchvision==0.29.1" in done.stdout and snapshot(locked) == before


def test_the_api_repairs_and_undoes(lab):
    options = cudafix.Options(consumers="packages", driver="580", gpus="9.0")
    before = lab.files()
    assert not cudafix.apply_fix(options, repair=cudafix.RepairOptions(), env=lab.cli.env).repair.applied
    assert cudafix.apply_fix(options, repair=cudafix.RepairOptions(yes=True), env=lab.cli.env).exit_status == 0
    assert cudafix.undo_repair(env=lab.cli.env).steps[0].after == "0.20.1" and lab.files() == before
