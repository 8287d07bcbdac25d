"""A plan opens with its verdict and ends with one step, and that step cures what it is said to."""

import shlex
from dataclasses import replace

import pytest

from cudafix.cli.plan_text import plan_lines
from cudafix.cli.wrapping import fitted
from cudafix.inputs.options import Options
from cudafix.model.driver import Gpu
from cudafix.model.request import Request
from cudafix.resolve import resolve
from cudafix.resolve.installable.recipes import recipes
from cudafix.resolve.next_step import next_step

from support import hosts, real
from support.hosts import driver, host, python, toolkit, torch, using

CUDA_12, CUDA_13 = toolkit("12.4"), toolkit("13.0")
GEFORCE_ON_535 = driver("535.183.01", gpus=(Gpu("NVIDIA GeForce RTX 3090", "8.6", 0),))
SOUND = host([CUDA_13], env=using(CUDA_13))
TORCH_13, CPU_TORCH = python(torch("2.11.0", "13.0", "75 80 86 90")), python(torch("2.11.0", None, ""))
HELD = driver(gpus=(Gpu("H100", "9.0", 0, compute_mode="exclusive", held=True),))
NO_NINJA = host(python=python(torch(), ninja=None), present=())
SOURCE = 'source "$(cudafix emit)"'


def told(machine, *, why=False, shell="sh", **asked):
    request = Request(hosts.HOME, flags=Options(**asked).as_flags(), **asked)
    plan = resolve(machine, request)
    step = next_step(machine, request, plan)
    return step, [fitted(line, None)[0] for line in plan_lines(plan, step, why=why, shell=shell)]


@pytest.mark.parametrize(
    ("machine", "asked", "verdict", "last"),
    [
        (SOUND, {}, "Sound as it stands for nvcc", "cudafix verify --current"),
        (SOUND, {"force_arch": True}, "Sound", 'source "$(cudafix emit --force-arch)"'),
        (replace(SOUND, driver=hosts.Driver()), {}, "No errors", "cudafix plan --driver VERSION --gpu NAME"),
        (host([CUDA_13]), {}, "Broken: 1 error, which the script cures.", SOURCE),
        (host([CUDA_13], driver=HELD), {}, "Broken: 2 errors, of which the script cures 1.", SOURCE),
        (replace(SOUND, driver=HELD), {}, "Broken: 1 error, which the script cannot", "or ask for another GPU."),
        (SOUND, {"toolkit": "12.4", "consumers": ("nvcc",)}, "Blocked: nvcc", 'source "$(cudafix emit --for nvcc)"'),
        (host(), {"gcc": "9", "consumers": ("nvcc",)}, "Blocked: nvcc", "cudafix apply --pixi --for nvcc"),
        (replace(SOUND, driver=driver(state="library-mismatch")), {}, "Blocked", "admin: reboot, or reload the module"),
        (host([CUDA_13], driver=driver("535.183.01", "8.0"), python=TORCH_13), {}, "Blocked", "cudafix apply --pixi"),
        (host([CUDA_12], driver=GEFORCE_ON_535, python=TORCH_13), {}, "Blocked: torch and", "cudafix apply --repair"),
        (host([CUDA_13], driver=GEFORCE_ON_535, python=TORCH_13), {}, "Blocked", "cudafix apply --pixi --repair"),
        (host(driver=driver(state="library-mismatch"), python=CPU_TORCH), {}, "Blocked", "or reload the module"),
        (
            host(driver=driver("580.65.06", "9.0", "12.0"), python=python(torch())),
            {"consumers": ("torch",)},
            "Blocked",
            'emit --gpu 9.0 --for torch)"',
        ),
        # Only once torch is repaired would the toolkit be found wanting.
        (
            host([CUDA_12], python=CPU_TORCH),
            {"consumers": ("torch-ext",)},
            "Blocked",
            "--pixi --repair --for torch-ext",
        ),
        (host([CUDA_13], python=CPU_TORCH), {"consumers": ("torch-ext",)}, "Blocked", "apply --repair --for torch-ext"),
        (NO_NINJA, {"consumers": ("torch-ext", "nvcc")}, "Blocked", "apply --pixi --for torch-ext --for nvcc"),
        (host(python=python()), {"consumers": ("torch", "cupy")}, "Blocked", "apply --pixi --with torch --with cupy"),
    ],
)
def test_the_first_line_is_the_verdict_and_the_last_the_step(machine, asked, verdict, last):
    _, lines = told(machine, **asked)
    assert lines[0].startswith(verdict) and lines[-1].endswith(last)
    assert sum(" Next" in f" {line}" for line in lines) == 1


@pytest.mark.parametrize(
    "machine", [host(), host([CUDA_13], driver=driver("535.183.01", "8.0"), python=TORCH_13), host([CUDA_13], ())]
)
def test_the_install_that_is_named_serves_all_that_is_blocked(machine):
    step, _ = told(machine)
    assert step.fix.action.argv == ("cudafix", "apply", "--pixi") and step.cures and not step.leaves
    assert {fault.consumer for fault in step.cures} <= set(recipes(machine, Request(hosts.HOME))[0].serves)


def test_csh_is_given_its_own_way_to_source():
    assert told(host([CUDA_13]), shell="csh")[1][-1] == '  source "`cudafix emit`"'


def test_what_the_step_leaves_is_said_and_keeps_its_own_fix():
    step, lines = told(host([CUDA_13], driver=HELD))
    assert step.to_json()["leaves"] == ["exclusive-compute-mode"]
    assert "does not cure [exclusive-compute-mode]" in lines[-3] and any("Wait for the process" in one for one in lines)


def test_why_has_what_is_left_alone_and_every_other_way_on_a_line_of_its_own():
    machine = host([CUDA_12], driver=GEFORCE_ON_535, python=TORCH_13)
    (_, brief), (_, full) = told(machine), told(machine, why=True)
    assert "Left alone" in full and "Left alone" not in brief and not any("pip install" in line for line in brief)
    assert full[full.index("  Fix without root:") + 1].startswith("    /venv/bin/python -m pip install torch==2.10")
    assert full[full.index("  or, in a new environment:") + 1] == "    cudafix apply --pixi --with torch"


@pytest.mark.parametrize("mistake", [(), ("--toolkit", "12.4")], ids=["variables", "pin"])
def test_pasting_the_last_line_cures_a_real_machine(cli, make_driver, mistake):
    real.write_program(cli.folder / "bin/cudafix", f'exec {shlex.join(cli.command)} "$@"')
    user = cli.with_path_first(cli.folder / "bin").with_path_first(make_driver(), "LD_LIBRARY_PATH")
    user = user.with_env(CUDA_HOME=real.wheel_root(), CC="no-such-gcc")
    before = user("plan", *mistake, status=None).stdout.splitlines()
    after = user.execute("bash", "-ec", f"{before[-1]}; cudafix plan --check").stdout.splitlines()
    assert before[0].startswith(("Broken", "Blocked")) and after[0].startswith("Sound")
    assert after[-2:] == ["The script has nothing to change. Next, prove it:", "  cudafix verify"]
