"""Flags and snapshots as people type and save them, and bad ones."""

import json

import pytest

from cudafix import InputError, Options, PixiOptions, make_plan, read_snapshot
from cudafix.data.tables import shipped_tables
from cudafix.inputs.snapshot_file import SNAPSHOT_LIMIT
from cudafix.inputs.values import parse_driver, parse_gpus, parse_pin

from support import hosts, real

HOST = hosts.host([hosts.toolkit("12.4")], python=hosts.python(hosts.torch()))
TEXT = json.dumps(HOST.to_json(), indent=1)


@pytest.mark.parametrize(
    ("text", "sms"),
    [
        *((text, [86]) for text in ("8.6", "86", "SM_86", "sm86", " 8.6\u00a0", "compute_86", "8.6+PTX", "'8.6'")),
        *((text, [89]) for text in ("rtx 4090", "RTX4090", "NVIDIA GeForce RTX 4090", "rtx_4090", "L40S", "4090")),
        *((text, [80]) for text in ("a100", "A100-SXM4-80GB", "a100_3g.20gb")),
        *((text, [75, 90]) for text in ("7.5,9.0", "7.5;9.0a", "7.5 9.0", "T4, H100")),
        ("RTX A5000", [86]),
        ("RTX 6000 Ada", [89]),
        ("Quadro RTX 6000", [75]),
        ("RTX A1000", [86]),
        *((text, [120]) for text in ("RTX PRO 6000", "RTX PRO 500", "5070ti")),
        *((text, [86]) for text in ("Quadro RTX A6000", "RTX 2050", "RTX A500", "3080ti")),
        *((text, [75]) for text in ("2080ti", "T2000", "MX450")),
        *((text, [50]) for text in ("GTX 950M", "GeForce GTX 960M")),
        *((text, [52]) for text in ("GTX 960", "GTX 970M", "GeForce GTX TITAN X")),
        *((text, [61]) for text in ("TITAN X (Pascal)", "NVIDIA TITAN X", "Titan Xp")),
        ("a100l, v100l, h100nvl, rtx6000ada", [80, 70, 90, 89]),
        ("GTX 780M, GTX 780, Jetson Nano, Jetson Orin Nano, Jetson TX2", [30, 35, 53, 87, 62]),
    ],
)
def test_gpu_spellings(text, sms):
    assert [gpu.sm for gpu in parse_gpus([text], shipped_tables())] == sms


def test_version_spellings():
    assert {parse_driver(text, shipped_tables()) for text in ("535", "R535", "535.x", " 535\n")} == {"535"}
    assert {parse_pin("--toolkit", text, "cuda") for text in ("12.4", "CUDA 12.4", "cuda/12.4", "v12.4.*")} == {"12.4"}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--gpu", "8,6"], "--gpu '8'"),
        (["--gpu", "8.5"], "no GPU has that"),
        (["--gpu", ""], "--gpu ''"),
        (["--driver", "12.2"], "is a CUDA version"),
        (["--driver", "new"], "not a driver version"),
        (["--for", "pytorch"], "no such consumer"),
        (["--toolkit", "/gone"], "/gone does not exist"),
        (["--gcc", "twelve"], "neither a version nor a path"),
        (["--search", "/gone"], "not a folder"),
        (["--python", "/gone"], "no Python interpreter"),
        (["--python", "/bin/true"], "not a Python interpreter"),
        (["--replay", "/gone"], "No such file"),
        (["--replay", "/dev/zero"], "over the limit"),
        (["--host", "/etc"], "Is a directory"),
        (["--bogus"], "No such option"),
    ],
    ids=str,
)
def test_bad_input_gives_one_clear_error_and_status_2(cli, flags, named):
    done = cli("plan", "--json", *flags, status=2)
    assert done.stderr.count("error:") == 1 and named in done.stderr
    assert named in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("padding", [0, 2, 4096])
def test_a_snapshot_opens_however_it_was_saved(tmp_path, encoding, padding):
    (tmp_path / "host.json").write_bytes(f"\n{TEXT}\n\n".replace("\n", "\r\n").encode(encoding) + bytes(padding))
    assert read_snapshot(str(tmp_path / "host.json")) == HOST


@pytest.mark.parametrize(
    ("before", "after"),
    [("```json\n", "\n```"), ('Welcome to "gpu01"\nsrun: job 7 queued\n', "\nConnection to gpu01 closed.")],
)
def test_a_snapshot_opens_inside_a_fence_or_after_a_banner(tmp_path, before, after):
    (tmp_path / "host.json").write_text(before + TEXT + after)
    assert read_snapshot(str(tmp_path / "host.json")) == HOST


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "is empty"),
        (f"{TEXT}\n{TEXT}", "is not JSON: Extra data"),
        (f"{TEXT}\n{TEXT[:40]}", "is not JSON: Extra data"),
        (f"[\n{TEXT}\n]", 'no "schema"'),
        ("```\n{\n,}\n```", "line 3"),
        (TEXT[:200], "is not JSON"),
        ("[]", 'no "schema"'),
        ("[" * 100_000, "nested too deeply"),
        ('{"schema": 2}', "schema 2"),
        ('{"schema": 1}', "system is missing"),
        (TEXT.replace('"580.65.06"', '"latest"'), "driver.version should be"),
        (TEXT.replace('"capability": "9.0"', '"capability": 9'), r"driver.gpus\[0\].capability should be text"),
        (" " * (SNAPSHOT_LIMIT + 1), "over the limit of 32 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_snapshot_is_refused_by_name(tmp_path, text, named):
    (tmp_path / "host.json").write_text(text)
    with pytest.raises(InputError, match=named):
        read_snapshot(str(tmp_path / "host.json"))


def test_a_replay_gives_the_live_plan(cli):
    cli = cli.with_env(CUDA_HOME=real.wheel_root(), CC="gcc-1")
    (cli.folder / "host.json").write_text(cli("probe").stdout)
    assert cli.with_env(CUDA_HOME=None, CC=None).json("plan", "--replay", "host.json") == cli.json("plan")


def test_a_replay_runs_nothing(monkeypatch, tmp_path):
    monkeypatch.delattr("subprocess.Popen")
    assert make_plan(Options(gpus=["A100"]), host=HOST, env={"HOME": str(tmp_path)}).toolkit.version == "12.4"


def test_the_api_takes_one_value_for_a_list_and_a_path_for_text(tmp_path):
    assert Options(consumers="nvcc", search=[tmp_path], python=tmp_path) == Options(
        consumers=["nvcc"], search=str(tmp_path), python=str(tmp_path)
    )
    assert (PixiOptions(folder=tmp_path).folder, PixiOptions(frameworks="torch").frameworks) == (
        str(tmp_path),
        ("torch",),
    )


def test_a_python_too_old_to_serve_is_not_installed(cli):
    assert "3.7 or newer" in cli("apply", "--pixi", "--dry-run", "--with", "python==3.6", status=2).stderr
