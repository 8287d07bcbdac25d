"""What counts as having run, judged from the files that a check leaves."""

import array
import json
import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from cudafix.model.driver import Gpu
from cudafix.model.report import Check, Report
from cudafix.system.child import Result
from cudafix.system.templates import template_path
from cudafix.verify import reference
from cudafix.verify.checks import CheckSpec
from cudafix.verify.coverage import coverage
from cudafix.verify.judge import judge
from cudafix.verify.resources import usable_cpus, usable_gigabytes

from support import hosts

SIZES = (7, 129)


def verdict(folder, spoil=lambda values: values, finished=True, status=0):
    for size in SIZES:
        values = [value for row in reference.accelerations(size) for value in row]
        (folder / f"result-{size}").write_bytes(array.array("f", spoil(values) if size == SIZES[-1] else values))
    mapped = ["/lib/libc.so.6", "/a/libcudart.so.12.4.127", "/b/libcudart.so.13"]
    (folder / "report.json").write_text(json.dumps({"finished": finished, "mapped": mapped}))
    return judge(
        CheckSpec("nvcc", "nvcc", 0.5), str(folder), str(folder / "log"), Result(status), SIZES, lambda log: []
    )


def test_the_sizes_include_1000_and_none_is_round():
    assert 1000 in reference.SIZES and all(size % 32 for size in reference.SIZES)


def test_the_reference_conserves_momentum_and_attracts():
    masses = array.array("f", reference.bodies(129))[3::4]
    places = array.array("f", reference.bodies(129))[0::4]
    pulls = [mass * row[0] for mass, row in zip(masses, reference.accelerations(129), strict=True)]
    assert abs(math.fsum(pulls)) < 1e-9 and sum(pull * x for pull, x in zip(pulls, places, strict=True)) < 0


def test_right_numbers_ran(tmp_path):
    check = verdict(tmp_path)
    assert check.status == "ran" and check.relative_error < 1e-6
    assert check.loaded == {"libcudart": "/a/libcudart.so.12.4.127", "libcudart.so.13": "/b/libcudart.so.13"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda values: [*values[:-1], math.nan],
        lambda values: [*values[:-1], math.inf],
        lambda values: [*values[:-3], *(value * 1.0002 for value in values[-3:])],
        lambda values: [0.0] * len(values),
        lambda values: values[:-3],
    ],
    ids=["nan", "infinite", "one-body-slightly-off", "zeros", "short"],
)
def test_wrong_numbers_fail(tmp_path, spoil):
    check = verdict(tmp_path, spoil)
    assert (check.status, check.cause) == ("failed", "wrong-result")


@pytest.mark.parametrize("ending", [{"finished": False}, {"status": 1}])
def test_right_numbers_from_a_check_that_did_not_end_well_fail(tmp_path, ending):
    assert verdict(tmp_path, **ending).status == "failed"


def test_checks_take_turns_on_an_exclusive_gpu(tmp_path):
    job = {"softening_squared": 1, "sizes": [], "sms": [], "deep": False, "turns": str(tmp_path / "lock")}
    (tmp_path / "job.json").write_text(json.dumps(job))
    use = (
        "import harness, os, time; harness.Job('job.json').take_gpu(); os.mkdir('gpu'); time.sleep(.2); os.rmdir('gpu')"
    )
    env = {"PYTHONPATH": template_path("nbody"), "PYTHONDONTWRITEBYTECODE": "1"}
    users = [subprocess.Popen([sys.executable, "-c", use], cwd=tmp_path, env=env) for _ in range(3)]
    assert [user.wait() for user in users] == [0, 0, 0]


def test_the_jobs_limits_count_and_not_the_nodes(tmp_path):
    files = {
        "proc/meminfo": "MemAvailable: 500000000 kB\n",
        "proc/self/cgroup": "0::/slurm/job/step\n",
        "sys/fs/cgroup/slurm/job/memory.max": f"{3 << 30}\n",
        "sys/fs/cgroup/slurm/job/step/memory.max": "max\n",
        "sys/fs/cgroup/slurm/cpu.max": "100000 100000\n",
    }
    for name, text in files.items():
        os.makedirs((tmp_path / name).parent, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (usable_cpus({}, str(tmp_path)), usable_gigabytes({}, str(tmp_path))) == (1, 3.0)
    assert usable_gigabytes({"SLURM_MEM_PER_NODE": "1024"}, str(tmp_path)) == 1.0


MIXED = hosts.host(driver=replace(hosts.driver(), gpus=(Gpu("H100", "9.0", 0, "GPU-a"), Gpu("T4", "7.5", 1, "GPU-b"))))


@pytest.mark.parametrize(
    ("asked", "masks", "untested"),
    [
        ({}, {"GPU-a", "GPU-b"}, None),
        ({"gpus": ["7.5"]}, {"GPU-b"}, None),
        ({"gpus": ["9.0", "7.0"]}, {"GPU-a"}, "sm_70"),
        ({"driver": "535.183.01"}, {"GPU-a", "GPU-b"}, "driver 535.183.01"),
    ],
)
def test_each_kind_of_gpu_is_run_and_what_is_not_here_is_not_verified(asked, masks, untested):
    covered = coverage(hosts.plan(MIXED, **asked).target, MIXED)
    assert (set(covered.masks), covered.untested, covered.not_run) == (masks, untested, None)
    assert Report((Check("nvcc", "ran"),), untested=covered.untested).verified is (untested is None)


def test_code_for_other_gpus_is_only_built():
    assert coverage(hosts.plan(MIXED, ["8.0"]).target, MIXED).not_run
