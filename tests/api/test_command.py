"""`cudafix apply -- CMD`, with a real nvcc."""

import pytest

from support import real
from support.projects import TARGET, write_files
from support.wheelhouse import Venv

FLAGS = ("--for", "nvcc", "--search", "{}", "--toolkit", "{}", *TARGET)
KERNEL = "__global__ void k(float *p) { *p = %s; }\nint main() {}\n"


@pytest.fixture
def flags():
    return [word.format(real.wheel_root()) for word in FLAGS]


def build(*nvcc_flags):
    return ["--", "sh", "-c", f"echo run >> runs; nvcc {' '.join(nvcc_flags)} -c k.cu"]


def runs(folder):
    return len((folder / "runs").read_text().split())


@pytest.mark.full
def test_what_made_it_pass_is_remembered_for_that_folder(cli, flags, tmp_path):
    write_files(tmp_path, {"k.cu": KERNEL % "1"})
    # What the calling shell's script does is not in force under the one that the command is given.
    done = cli.sourced(*flags, "--force-arch")("apply", *flags, *build("-arch=sm_37"))
    assert done.stderr.index("Trying again with --force-arch") < done.stderr.rindex("Running sh")
    assert "Your command passed, after 2 runs." in done.stdout and runs(tmp_path) == 2

    cli("run", *flags, *build("-arch=sm_37"))
    assert cli.json("inspect", "k.o", *TARGET)["files"][0]["cubins"] == ["sm_90"]
    cli.execute(
        "sh",
        "-c",
        'cd / && exec "$@"',
        "sh",
        *cli.command,
        "run",
        *flags,
        "--",
        "nvcc",
        "-arch=sm_37",
        "-c",
        tmp_path / "k.cu",
        status=1,
    )


@pytest.mark.full
def test_any_other_failure_is_run_once_and_held_against_no_set(cli, flags, tmp_path):
    write_files(tmp_path, {"k.cu": KERNEL % "no_such_name"})
    applied = cli.json("apply", *flags, *build(), status=1)
    assert (applied["command"]["passed"], applied["command"]["cause"]) == (False, "not-env-code-bug")
    assert (runs(tmp_path), applied["script"], applied["ruled_out"]) == (1, None, [])
    assert not [row for row in cli.json("plan", *flags)["rejections"] if row["rule"] == "tried"]


def test_a_command_cannot_follow_a_dry_run(cli):
    assert "as far as the checks" in cli("apply", "--pixi", "--dry-run", "--", "true", status=2).stderr


def test_run_warns_of_another_environments_python(cli, flags, tmp_path):
    venv = Venv(tmp_path / "env", None)
    served = (*flags, "--python", venv.python, "--")
    assert "/usr/bin/python3 belongs to another environment" in cli("run", *served, "python3", "-V").stderr
    assert "another environment" not in cli("run", *served, venv.python, "-V").stderr
