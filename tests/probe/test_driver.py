"""Driver states, told apart with a fake libcuda and a made-up /proc, /sys and /dev."""

import pytest

from cudafix.probe import probe

from support import hosts, real
from support.fake_driver import CRASH, EXCLUSIVE, HANG, gpu


@pytest.fixture
def machine(tmp_path):
    def look(*folders, files=None, **env):
        root = tmp_path / "root"
        root.mkdir(exist_ok=True)
        for name, text in (files or {}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        env = {"PATH": str(tmp_path / "bin"), "LD_LIBRARY_PATH": ":".join(map(str, folders)), **env}
        return probe(env, root=str(root))

    return look


def module(version):
    return {
        "proc/driver/nvidia/version": f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Tue Aug 1\n",
        "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t\t NVIDIA GeForce RTX 2060\n",
        "dev/nvidia0": "",
    }


CARD = {"sys/bus/pci/devices/0000:01:00.0/vendor": "0x10de\n", "sys/bus/pci/devices/0000:01:00.0/class": "0x030200\n"}


def test_a_machine_with_no_driver(machine):
    assert machine().driver.state == "no-device"


def test_several_kinds_of_gpu_mig_and_exclusive_mode(machine, make_driver):
    gpus = [gpu("7.0", "Tesla V100"), gpu("8.0", "A100", mig=True), gpu("9.0", mode=EXCLUSIVE, held=True)]
    driver = machine(make_driver(version="535.183.01", gpus=gpus)).driver
    assert (driver.state, driver.version, driver.cuda) == ("ok", "535.183.01", "12.2")
    assert [(one.sm, one.mig, one.compute_mode, one.held) for one in driver.gpus] == [
        (70, False, "default", False),
        (80, True, "default", False),
        (90, False, "exclusive", True),
    ]


def test_the_mask_narrows_the_target(machine, make_driver):
    host = machine(make_driver(gpus=[gpu("3.7", "K80"), gpu("8.0")]), CUDA_VISIBLE_DEVICES="1")
    assert host.driver.state == "ok" and hosts.plan(host).target.sms == (80,)


@pytest.mark.parametrize("mask", ["3", ""])
def test_hidden_gpus_are_still_the_target(machine, make_driver, mask):
    host = machine(make_driver(), CUDA_VISIBLE_DEVICES=mask)
    plan = hosts.plan(host)
    assert host.driver.state == "hidden" and plan.target.sms == (90,)
    assert "cuda-visible-devices-wrong" in hosts.ids(plan)


@pytest.mark.parametrize(
    ("folder", "init", "state", "cause"),
    [
        ("copied", 34, "stub", "stub-libcuda-loaded"),
        ("cuda/lib64/stubs", 34, "stub", "stub-libcuda-loaded"),
        ("cuda/compat", 803, "stale-compat", "compat-libcuda-misused"),
        ("cuda/compat", 804, "stale-compat", "compat-libcuda-misused"),
    ],
)
def test_a_wrong_libcuda_in_front_of_the_drivers(machine, make_driver, folder, init, state, cause):
    good = make_driver()
    host = machine(make_driver(folder, version="570.26", init=init, nvml=None), good)
    assert (host.driver.state, host.driver.cuda, len(host.driver.gpus)) == (state, "13.0", 1)
    assert host.driver.working_library.path == f"{good}/libcuda.so.1"
    assert cause in hosts.ids(hosts.plan(host))


def test_libraries_that_differ_from_the_kernel_module(machine, make_driver):
    host = machine(make_driver(version="550.54.14", init=803, nvml=18), files=module("535.183.01"))
    block = hosts.plan(host).blocks[0]
    assert (host.driver.state, block.cause, block.needs_admin) == ("library-mismatch", "driver-library-mismatch", True)
    assert block.proof == ("The kernel module is 535.183.01 and libcuda is 550.54.14.",)


@pytest.mark.parametrize(("files", "state"), [(CARD, "module-not-loaded"), ({}, "no-device")])
def test_an_unloaded_module_is_told_from_a_login_node(machine, make_driver, files, state):
    assert machine(make_driver(gpus=[], init=100, nvml=9), files=files).driver.state == state


@pytest.mark.full
def test_the_real_driver_on_a_machine_with_no_gpu(machine):
    driver = machine(next(real.fixture("driver-535").glob("usr/lib/*/nvidia/current/libcuda.so.1")).parent).driver
    assert (driver.state, driver.libraries[0].status, driver.libraries[0].cuda) == ("no-device", 100, "12.2")


@pytest.mark.parametrize(
    ("init", "cause"),
    [
        (HANG, "driver-unresponsive"),
        (CRASH, "driver-unresponsive"),
        (802, "fabric-manager-not-running"),
        (999, "driver-stuck-after-suspend"),
    ],
)
def test_a_driver_that_does_not_start(machine, make_driver, monkeypatch, init, cause):
    monkeypatch.setenv("CUDAFIX_PROBE_TIMEOUT", "2")
    host = machine(make_driver(init=init))
    assert host.driver.state == "failed" and [block.cause for block in hosts.plan(host).blocks] == [cause]


@pytest.mark.parametrize("nvml", [None, CRASH, 13])
def test_cuda_alone_gives_the_inventory(machine, make_driver, nvml):
    driver = machine(make_driver(gpus=[gpu("8.6")], nvml=nvml)).driver
    assert (driver.state, driver.version, driver.gpus[0].sm) == ("ok", "580.65.06", 86)


def test_an_old_nvidia_smi_is_the_fallback(machine, tmp_path):
    real.write_program(
        tmp_path / "bin/nvidia-smi",
        """case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac
        echo 'Tesla T4, GPU-1, 460.80, Exclusive_Process'""",
    )
    driver = machine().driver
    assert (driver.version, driver.cuda, driver.gpus[0].sm, driver.gpus[0].compute_mode) == (
        "460.80",
        "11.2",
        75,
        "exclusive",
    )


def test_a_container_given_the_device_but_not_the_driver(machine):
    host = machine(files={**module("535.183.01"), ".dockerenv": ""})
    assert (host.driver.state, host.driver.version, host.driver.gpus[0].sm) == ("no-driver", "535.183.01", 75)
    assert "container-driver-not-mounted" in hosts.ids(hosts.plan(host))


def test_a_container_given_no_device_is_a_build_machine(machine):
    files = {**module("535.183.01"), **CARD, ".dockerenv": ""}
    del files["dev/nvidia0"]
    assert machine(files=files).driver.state == "no-device"


@pytest.mark.parametrize(
    ("folder", "kernel", "cause"),
    [
        ("usr/lib/wsl/lib", "5.15.153.1-microsoft-standard-WSL2", "wsl-wrong-libcuda"),
        ("usr/lib64-nvidia", "6.1.0", "libcuda-not-on-path"),
        (".singularity.d/libs", "6.1.0", "libcuda-not-on-path"),
    ],
)
def test_a_driver_off_the_loaders_path(machine, make_driver, folder, kernel, cause):
    make_driver(f"root/{folder}")
    host = machine(files={"proc/sys/kernel/osrelease": kernel})
    assert host.driver.state == "off-path" and cause in hosts.ids(hosts.plan(host))


def test_the_script_puts_the_real_driver_in_front(cli, make_driver):
    stub, good = make_driver("stub", init=34), make_driver()
    (stub / "libother.so.1").touch()
    flags = ("--for", "nvcc", "--toolkit", real.wheel_root())
    sourced = cli.with_env(LD_LIBRARY_PATH=f"{stub}:{good}").sourced(*flags)
    folders = sourced.env["LD_LIBRARY_PATH"].split(":")
    assert (cli.folder / folders[0] / "libcuda.so.1").resolve().parent == good and str(stub) in folders
    assert sourced.json("probe")["driver"]["state"] == "ok"
    assert sourced.json("plan", "--check", *flags)["changed"] == []


def test_a_32_bit_libcuda_is_passed_over_as_the_loader_does(machine, make_driver, tmp_path):
    (tmp_path / "lib32").mkdir()
    (tmp_path / "lib32/libcuda.so.1").write_bytes(b"\x7fELF\x01\x01\x01".ljust(64, b"\0"))
    assert machine(tmp_path / "lib32", make_driver()).driver.state == "ok"
