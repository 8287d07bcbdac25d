"""The manual is true: its commands run as they are printed, and what it names exists."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import typer

import cudafix
from cudafix.cli import _app

from support import checkout, container, manual, real, slurm
from support.cli import Cli, statuses
from support.fake_driver import gpu
from support.manual import PAGES, blocks, type_in
from support.projects import Builder, write_files, write_project
from support.wheelhouse import Venv

BUILD, REPAIR, CLUSTER, OFFLINE = (f"docs/guides/{name}.md" for name in ("build", "repair", "cluster", "offline"))
API, SETTINGS = "docs/reference/api.md", "docs/reference/settings.md"
COMMANDS = typer.main.get_command(_app([]))
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# Those of nvcc, the linker, pixi, pip, uv, Slurm, Apptainer and NVIDIA's installer.
OTHER_TOOLS_FLAGS = {
    *("--options-file", "--disable-new-dtags", "--frozen", "--hash", "--export"),
    *("--cleanenv", "--env", "--env-file", "--silent", "--toolkitpath"),
}
SHOW_NVCC = "import os\nos.system('nvcc --version')\n"


def flags_of(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts)}


def with_programs(user, **programs):
    """The same user, with `cudafix` and these commands on PATH."""
    for name, words in {"cudafix": user.command, **programs}.items():
        real.write_program(user.folder / "commands" / name, f'exec {shlex.join(map(str, words))} "$@"')
    return user.with_path_first(user.folder / "commands")


def with_kernels_on_the_cpu(user):
    # CMake's check would link the real runtime, which no fake driver serves. Too old a CMake is passed over.
    return with_programs(slurm.with_cpu_runtime(user), cmake=("echo", "cmake version 3.10.2"))


def at_a_workstation(builder, driver):
    """The user of a broken environment, with its venv active and a fake GPU."""
    user = with_kernels_on_the_cpu(builder.cli).with_path_first(builder.venv.prefix / "bin")
    return user.with_env(LD_LIBRARY_PATH=driver, CUDA_HOME=real.wheel_root())


def test_every_block_is_of_a_kind_that_a_test_here_runs():
    # A block with no language is a drawing.
    run = {page: {"sh"} for page in (BUILD, CLUSTER, OFFLINE)}
    run |= {"README.md": {"sh", "console"}, REPAIR: {"sh", "python"}, API: {"python"}, SETTINGS: {"toml"}}
    assert {page: kinds for page in PAGES if (kinds := manual.languages(page))} == run | {"docs/architecture.md": {""}}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", manual.prose(page)):
        target = os.path.normpath(Path(page).parent / path) if path else page
        assert target in PAGES and anchor in {"", *manual.anchors(target)}, f"{path}#{anchor}"
    ours = re.findall(r"[` ]((?:benchmarks|scripts|tests|cudafix/data|data)/[\w/.-]*\w)", manual.prose(page))
    assert [path for path in ours if not any((real.PROJECT / top / path).exists() for top in (".", "cudafix"))] == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in manual.text("README.md")] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_exists_on_the_command_that_it_is_given_to(page):
    by_command = {name: flags_of(command) for name, command in COMMANDS.commands.items()}
    anywhere = flags_of(COMMANDS).union(*by_command.values(), OTHER_TOOLS_FLAGS)
    # The table of causes, which is generated, quotes many other tools.
    written = manual.prose(page).partition("<!--")[0]
    for span in re.findall(r"`([^`\n]+)`", written):
        first = span.removeprefix("cudafix ").split(" ")[0]
        if first in by_command or first.startswith("--"):
            assert set(FLAG.findall(span.partition(" -- ")[0])) <= by_command.get(first, anywhere), span


def test_every_variable_that_is_named_is_in_the_code():
    files = (path for top in ("cudafix", "templates", "scripts", "tests") for path in (real.PROJECT / top).rglob("*.*"))
    code = b"".join(path.read_bytes() for path in files if path.is_file() and path.suffix != ".pyc")
    written = "".join(manual.prose(page).partition("<!--")[0] for page in PAGES)
    assert {name for name in re.findall(r"`\$?([A-Z]+_\w+)`", written) if name.encode() not in code} == set()


def test_every_exported_name_exists_and_is_on_the_api_page():
    assert [name for name in cudafix.__all__ if getattr(cudafix, name).__name__ != name] == []
    assert [name for name in cudafix.__all__ if f"`{name}`" not in manual.text(API)] == []


def test_the_api_pages_example_runs(cli):
    (example,) = blocks(API, "python")
    shown = cli.with_env(CUDA_HOME=real.wheel_root()).execute(sys.executable, "-c", example).stdout
    assert "V13.0.88" in shown and shown.endswith("[('nvcc', 'built')] False\n")


@pytest.mark.parametrize("example", blocks(SETTINGS, "toml"), ids=lambda example: example.split()[0])
def test_the_example_settings_are_accepted(cli, example):
    (cli.folder / "settings.toml").write_text(example)
    snapshot = real.PROJECT / "tests/cases/kaggle.json"
    cli.with_env(CUDAFIX_SETTINGS=cli.folder / "settings.toml")("plan", "--replay", snapshot, "--for", "triton")


def test_a_command_that_fails_fails_its_page(cli):
    assert type_in(cli, "a=1\n", "echo $a; false  # exits 1\n") == {"a=1": "", "echo $a; false": "1\n"}
    with pytest.raises(AssertionError, match="exited 1"):
        type_in(cli, "false && true\ntrue\n")


@pytest.mark.full
def test_the_readme_on_a_machine_with_no_compiler_on_its_path(cli, tmp_path):
    install, run_tests, *daily = blocks("README.md")
    # The suite that is running now is the one that this block starts.
    assert run_tests == "scripts/test\n" and "scripts/test" in (real.PROJECT / ".ci/run").read_text()
    bare = tmp_path / "bin"
    bare.mkdir()
    for name in ("sh", "bash", "mkdir", "ln", "env", "uname", "dirname", "cat", "rm"):
        (bare / name).symlink_to(real.program(name))
    (bare / "python3").symlink_to(os.path.realpath(sys.executable))

    fresh = Cli(checkout.clone(tmp_path / "clone"), checkout.installing(cli).with_env(PATH=bare, CUDAFIX_HOME=None).env)
    shown = type_in(fresh, install, *daily)[install.strip()]
    assert "Built and loaded, but not run" in shown
    nvcc = type_in(fresh, shown.splitlines()[-1], "echo $CUDACXX")["echo $CUDACXX"]
    assert os.path.realpath(nvcc).startswith(f"{tmp_path}/.local/share/cudafix/")


@pytest.mark.full
def test_the_readmes_transcript_on_a_small_project_of_that_name(cli):
    (transcript,) = blocks("README.md", "console")
    # The first command is the one that fails without cudafix.
    _, *typed = re.findall(r"^\$ (.*)", transcript.replace("~/.cache/cudafix-fixtures", str(real.ROOT)), re.M)
    builder = Builder(cli)
    write_project(cli.folder / "diff-gaussian-rasterization", "diff_gaussian_rasterization")
    user = with_programs(builder.cli).with_path_first(builder.venv.prefix / "bin")
    installed, _ = type_in(user.with_env(CUDAFIX_SEARCH_PATH=real.fixture("conda-12.2")), *typed).values()
    assert "(CUDA 12.2" in installed and "was not loaded on a GPU" in installed
    assert builder.cubins("diff_gaussian_rasterization") == ["sm_80"]


@pytest.mark.full
def test_the_guide_to_building(cli, make_driver):
    builder = Builder(cli)
    project = write_project(cli.folder / "project", nvcc_flags=["-gencode=arch=compute_37,code=sm_37"])
    write_files(project, {"Makefile": "all:\n\tnvcc -arch=sm_37 -c kernel.cu\n"})
    shown = type_in(at_a_workstation(builder, make_driver()), *blocks(BUILD))
    assert "loaded" in shown["cudafix install ./project"] and builder.cubins() == ["sm_90"]
    assert str(real.fixture("wheels")) in shown["cudafix apply --project . -- make"]
    assert builder.cubins(project / "kernel.o") == ["sm_90"] and (project / "nbody/nbody.cu").exists()


@pytest.mark.full
def test_the_guide_to_repairing(cli, make_driver, builds):
    builder = Builder(cli)
    library = builds.make("solver.so", "-shared", builds.object).read_bytes()
    wheel = builder.house.add("mesh", "1", {"mesh/__init__.py": "", "mesh/kept.so": library, "mesh/lost.so": library})
    shutil.copy(builds.program, cli.folder / "solver")
    write_files(cli.folder, {"train.py": "raise RuntimeError('CUDA driver is a stub library')"})
    user = with_programs(at_a_workstation(builder, make_driver()), jupyter=(Path(sys.executable).with_name("jupyter"),))

    shown = {}
    for block in blocks(REPAIR):
        if "--repair" in block:
            builder.venv.install(wheel)
            (builder.venv.site / "mesh/lost.so").unlink()
        shown |= type_in(user, block)
    assert "Verified" in shown["cudafix verify"] and "mesh" in shown["cudafix apply --undo-repair"]
    assert "release 13.0" in shown["cudafix run -- nvcc -V"]
    assert "stub-libcuda-loaded" in shown["python train.py 2>&1 | cudafix explain"]
    assert list(user.folder.glob(".local/share/jupyter/kernels/*/kernel.json"))
    (first_cell,) = blocks(REPAIR, "python")
    assert "release 13.0" in user.execute(sys.executable, "-c", first_cell + SHOW_NVCC).stdout


@pytest.mark.full
def test_the_guide_to_clusters(cli, fake_driver_library, tmp_path):
    Venv(tmp_path / "venvs/train", None)
    write_files(tmp_path, {"train.py": SHOW_NVCC, "job.log": "RuntimeError: CUDA driver is a stub library\n"})
    toolkits = real.gather(tmp_path / "toolkits", "conda-12.4", "conda-13.0")
    typed = [block.replace("/apps/", f"{tmp_path}/apps/") for block in blocks(CLUSTER) if "apptainer" not in block]
    user = with_kernels_on_the_cpu(cli).with_env(CUDAFIX_SEARCH_PATH=toolkits)
    with slurm.running(fake_driver_library) as cluster:
        user = user.with_env(SLURM_CONF=cluster.conf)
        user.execute("sh", "-c", "srun --partition=v100 --gres=gpu:1 cudafix probe > v100.json")
        shown = type_in(user, *typed)
    assert "Verified" in shown["cudafix apply --slurm"] and "release 12.4" in shown["job"]
    assert "H100" in shown["cudafix plan --replay ticket.json --why"]
    assert len(list(tmp_path.glob("apps/cudafix/nodes/*.json"))) == 2
    assert "CUDA_HOME" in (tmp_path / "apps/modulefiles/cudafix/12.4.lua").read_text()


@pytest.mark.full
def test_the_guide_to_clusters_in_an_apptainer_image(cli, tmp_path):
    clone, wheels = checkout.clone(tmp_path / "clone"), tmp_path / "wheels"
    checkout.installing(cli).execute(sys.executable, "-m", "pip", "wheel", "--wheel-dir", wheels, clone, "hatchling")
    write_files(tmp_path, {".config/pip/pip.conf": f"[global]\nno-index = true\nfind-links = {wheels}\n"})
    start, image = container.exec_in_image(tmp_path)
    write_files(clone, {"train.py": SHOW_NVCC})
    (clone / "train.sif").symlink_to(image)
    real.write_program(tmp_path / "bin/apptainer", f'shift; exec {shlex.join(map(str, start))} "$@"')
    user = replace(cli, folder=clone).with_path_first(tmp_path / "bin")
    *_, trained = type_in(user, *(block for block in blocks(CLUSTER) if "apptainer" in block)).values()
    assert "release 13.0" in trained

    inside, target = (*start, image, tmp_path / "in-image/bin/cudafix"), ("--driver", "580", "--gpu", "A100,H100")
    applied = json.loads(user.execute(*inside, "apply", "--light", "--json", *target).stdout)
    assert statuses(applied) == {"nvcc": "built"} and applied["plan"]["toolkit"]["root"] == "/usr/local/cuda"
    assert applied["plan"]["python"] == "/opt/python/bin/python3"
    user.execute(*inside, "emit", "--format", "env", "--shell", "sh", "-o", "cuda.env", *target)
    printed = user.execute(*start, "--env-file", "cuda.env", image, "sh", "-c", 'echo "$CUDAARCHS"; nvcc -V').stdout
    assert printed.startswith("80-real;90") and "release 13.0" in printed


@pytest.mark.full
def test_the_guide_to_working_offline(with_pixi, make_driver, tmp_path):
    connected, cut_off = blocks(OFFLINE)
    clone, other = checkout.clone(tmp_path / "clone"), tmp_path / "other"
    first = with_programs(checkout.installing(with_pixi), python3=(sys.executable,))
    type_in(replace(first, folder=clone), connected)
    other.mkdir()
    for name in ("wheels", "cuda"):
        (clone / name).rename(other / name)

    driver = make_driver(version="535.183.01", gpus=[gpu("8.0", "NVIDIA A100")])
    second = with_kernels_on_the_cpu(Cli.scrubbed(other)).with_env(LD_LIBRARY_PATH=driver, PYTHONPATH=None)
    shown = second.execute("unshare", "--map-root-user", "--net", "bash", "-ec", cut_off).stdout
    assert "Verified" in shown and list(other.glob("state/pixi/*/.pixi/envs/*/bin/nvcc"))
