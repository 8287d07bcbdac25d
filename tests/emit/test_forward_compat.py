"""Forward compatibility with the real libraries, shells and module systems, under made-up kernel drivers."""

import shutil

import pytest

from cudafix.data.forward_compat import compat_packages
from cudafix.probe import probe

from support import fake_driver, modules, real, shells
from support.cli import finding_ids
from support.kernel import on_kernel_driver, with_kernel_driver

pytestmark = pytest.mark.full

A100_ON_535 = ("--for", "nvcc", "--driver", "535.183.01", "--gpu", "A100")
MACHINES = [
    ("535.183.01", "NVIDIA A100-SXM4-80GB", True),
    ("580.65.06", "NVIDIA H100 80GB HBM3", True),
    ("550.54.14", "NVIDIA A100-SXM4-80GB", False),
    ("595.58.03", "NVIDIA A100-SXM4-80GB", False),
    ("535.183.01", "NVIDIA GeForce RTX 4090", False),
    ("535.183.01", "Tesla V100-SXM2-32GB", False),
    (None, "", False),
]


@pytest.fixture
def user(cli):
    """One with CUDA 13.0 alone, and the real package for 13.2."""
    return cli.with_env(CUDA_HOME=real.wheel_root(), CUDAFIX_SEARCH_PATH=real.fixture("compat-595"))


def test_the_table_agrees_with_each_librarys_own_note(tmp_path):
    search = [str(real.fixture(f"compat-{branch}")) for branch in (595, 590, 575)]
    found = probe({"PATH": ""}, search=search, root=str(tmp_path)).driver.libraries
    assert [(lib.kind, lib.version, lib.cuda, lib.branches) for lib in found] == [
        (lib.kind, lib.version, lib.cuda, lib.branches) for lib in compat_packages()
    ]


@pytest.mark.parametrize("shell", shells.DIALECTS)
def test_the_script_decides_when_it_is_sourced(user, shell):
    script = user("emit", "--shell", shells.DIALECTS[shell], *A100_ON_535).stdout.strip()
    (user.folder / "job").write_text(f"{shells.source(shell, script)}\nenv\ncudafix_deactivate\necho undone\nenv\n")
    folder = real.fixture("compat-595") / "cuda-compat"
    for version, model, is_used in MACHINES:
        done = user.execute(*with_kernel_driver(user.folder, version, model), real.program(shell), "job")
        sourced, _, undone = done.stdout.partition("undone\n")
        assert (f"\nLD_LIBRARY_PATH={folder}" in f"\n{sourced}") is is_used, (version, model)
        assert str(folder) not in undone
        is_too_old = version is not None and version < "580" and not is_used
        assert ("needs driver 580" in done.stderr) is (is_too_old and shells.DIALECTS[shell] == "sh"), done.stderr


def test_deciding_starts_no_process(user):
    inside = with_kernel_driver(user.folder, "535.183.01")
    trace = ("strace", "-f", "-o", "trace", "-etrace=clone,clone3,fork,vfork")
    shown = user.execute(*inside, *trace, "dash", "-c", '. "$0"; echo "$LD_LIBRARY_PATH"', user.emit(*A100_ON_535))
    assert "cuda-compat" in shown.stdout and "(" not in (user.folder / "trace").read_text()


@pytest.mark.parametrize(("system", "form"), [("lmod", "lmod"), ("lmod", "tcl"), ("environment-modules", "tcl")])
def test_a_modulefile_decides_when_it_is_loaded(user, system, form):
    path = user.folder / "modules/cudafix" / ("1.lua" if form == "lmod" else "1")
    user("emit", "--format", form, "-o", path, *A100_ON_535)
    loader = modules.user_of(user, system, user.folder / "modules")
    for version, model, is_used in MACHINES:
        command = (*with_kernel_driver(user.folder, version, model), modules.command(system), "sh", "load", "cudafix/1")
        loaded = loader.execute(*command).stdout
        assert "CUDA_HOME" in loaded and ("cuda-compat" in loaded) is is_used, (version, model)


def test_a_format_that_cannot_decide_leaves_it_out_and_warns(user):
    done = user("emit", "--format", "env", "-o", "vars", *A100_ON_535)
    assert "forward compatibility" in done.stderr and "cuda-compat" not in (user.folder / "vars").read_text()


@pytest.mark.parametrize("kernel_tells", [True, False])
def test_plan_inspect_and_verify_agree(cli, make_driver, kernel_tells):
    """With a kernel that does not tell its version, as in some sandboxes, the driver's own file does."""
    a100 = [fake_driver.gpu("8.0", "NVIDIA A100")]
    own = make_driver(version="580.65.06", gpus=a100)
    compat = make_driver("site/compat", version="595.45.04", gpus=a100, nvml=None)
    user = on_kernel_driver(cli, "580.65.06" if kernel_tells else None).with_env(LD_LIBRARY_PATH=own)
    user = user.with_env(CUDAFIX_SEARCH_PATH=f"{compat.parent}:{real.fixture('conda-13.2')}")
    (cli.folder / "k.cu").write_text("__global__ void k(int *x) { *x = 1; }\n")
    cli.execute(real.fixture("conda-13.2") / "bin/nvcc", "-fatbin", "-arch=compute_80", "k.cu")
    (file,) = user.json("inspect", "k.fatbin", status=1)["files"]
    assert file["error"] == 222 and file["fix"].startswith("cudafix apply --pixi --for nvcc --toolkit 13.2")

    user = user.with_path_first(compat, "LD_LIBRARY_PATH")
    plan, inspection = user.json("plan", "--toolkit", "13.2"), user.json("inspect", "k.fatbin")
    report = user.json("verify", "--toolkit", "13.2", status=1)
    assert plan["target"]["compat"] == inspection["target"]["compat"] == report["compat"]
    assert report["compat"]["serves_here"] and "compat-libcuda-misused" not in finding_ids(plan)
    for command in (("plan",), ("inspect", "k.fatbin")):
        assert "CUDA 13.2 by forward compatibility" in user(*command).stdout

    source = (*user.command[:7], "sh", "-c", '. "$0"; echo "$LD_LIBRARY_PATH"', user.emit("--toolkit", "13.2"))
    assert cli.execute(*source).stdout.startswith(f"{compat}:")
    if not kernel_tells:
        shutil.rmtree(own)
        assert str(compat) not in cli.execute(*source).stdout
