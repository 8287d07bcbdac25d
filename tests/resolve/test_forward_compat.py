"""When forward compatibility is offered, installed and used."""

from dataclasses import replace

import pytest

from cudafix.data.tables import shipped_tables
from cudafix.inputs.values import parse_gpus
from cudafix.model.driver import DriverLibrary, Gpu
from cudafix.model.host import System
from cudafix.model.request import Node, Request
from cudafix.resolve.installable.recipes import recipes

from support import hosts

PREFIX = f"{hosts.HOME}/pixi/x"
COMPAT = DriverLibrary(
    f"{PREFIX}/cuda-compat/libcuda.so.1", "compat", "595.45.04", "13.2", branches=(535, 570, 580, 590, 595)
)
TORCH_13 = hosts.python(hosts.torch("2.14.1", "13.0", "75 80 86 90 100 120"))


def machine(version, name="NVIDIA A100", capability="8.0", *libraries, **changes):
    driver = hosts.driver(version, gpus=(Gpu(name, capability),))
    driver = replace(driver, libraries=(*driver.libraries, *libraries))
    return hosts.host(**{"python": TORCH_13, "driver": driver, **changes})


def login_node(*libraries, **changes):
    return hosts.host(driver=hosts.Driver(libraries=libraries), python=TORCH_13, **changes)


def planned(host, **request):
    return hosts.plan(host, **{"consumers": ("torch",), "installed_prefixes": (PREFIX,), **request})


def compat_of(recipe):
    return next((wanted.version for wanted in recipe.requirements if wanted.name == "cuda-compat-impl"), None)


@pytest.mark.parametrize(
    ("driver", "gpu", "package"),
    [
        ("535.183.01", "A100", "==595.45.04"),
        ("550.54.14", "A100", "==590.48.01"),
        ("575.57.08", "Tesla T4", "==590.48.01"),
        ("535.183.01", "L40S", "==595.45.04"),
        ("565.57", "H100", None),
        ("470.82", "A100", None),
        ("535.183.01", "RTX 4090", None),
        ("535.183.01", "3090", None),
        ("535.183.01", "TITAN RTX", None),
        ("535.183.01", "V100", None),
    ],
)
def test_a_cuda_13_torch_gets_a_package_that_lists_the_branch_or_none(driver, gpu, package):
    (block,) = planned(login_node(), driver=driver, gpus=[gpu]).blocks
    assert block.is_installable is bool(package) and block.fix.startswith("cudafix apply --pixi  ") is bool(package)
    assert "pip install" in block.fix and not any("depends" in line for line in block.proof)
    found = recipes(login_node(), Request(hosts.HOME, driver=driver, gpus=parse_gpus([gpu], shipped_tables())))
    assert next(map(compat_of, found), None) == package
    assert package is None or (found[0].cuda, "torch-ext" in found[0].serves) == ("13.0", True)


def test_a_bare_capability_says_on_what_it_depends():
    (block,) = planned(login_node(), driver="535", gpus=["8.6"]).blocks
    assert block.is_installable and "depends on the card behind sm_86" in block.proof[-1]


@pytest.mark.parametrize("system", [System(glibc="2.17"), System(glibc="2.36", wsl=True)])
def test_it_is_not_offered_where_the_package_cannot_work(system):
    assert not planned(machine("535.183.01", system=system)).blocks[0].is_installable


def test_only_the_package_is_installed_where_the_rest_is_there():
    best = recipes(machine("535.183.01", toolkits=[hosts.toolkit("13.0")]), Request(hosts.HOME))[0]
    assert (best.cuda, best.gcc, best.compat) == (None, None, "13.2")


def test_a_toolkit_that_suits_the_driver_is_no_reason_for_it():
    host = machine("535.183.01", python=None, toolkits=[hosts.toolkit("13.0")])
    assert "forward" not in hosts.plan(host).blocks[0].fix
    assert {recipe.compat for recipe in recipes(host, Request(hosts.HOME))} == {None}


@pytest.mark.parametrize(("gpu", "is_used"), [("H100", True), ("8.6", False), ("RTX 4090", False)])
def test_a_toolkit_asked_for_beyond_the_driver_brings_it_for_its_ptx(gpu, is_used):
    request = {"driver": "580.65.06", "toolkit": "13.2", "consumers": ("nvcc",)}
    best = recipes(login_node(), Request(hosts.HOME, gpus=parse_gpus([gpu], shipped_tables()), **request))[0]
    assert (best.compat == "13.2") is is_used and "-arch=sm_" in best.variables["NVCC_PREPEND_FLAGS"]
    made = planned(login_node(COMPAT, toolkits=[hosts.toolkit("13.2", PREFIX)]), gpus=[gpu], **request)
    assert made.target.cuda == ("13.2" if is_used else "13.0")


def test_the_installed_librarys_own_note_outranks_the_table():
    without_535 = login_node(replace(COMPAT, branches=(570, 580)))
    made = planned(without_535, driver="535.183.01", gpus=["A100"])
    assert made.target.compat is None and "CUDA 13.1" in made.blocks[0].fix


def test_cuinit_outranks_the_note_and_its_refusal_is_told():
    made = planned(machine("535.183.01", "RTX A4000", "8.6", replace(COMPAT, status=804)))
    assert made.target.compat is None and "cuInit returns 804" in made.blocks[0].proof[-1]
    assert not made.blocks[0].is_installable


def test_it_is_a_fault_until_the_script_is_sourced():
    host = machine("535.183.01", "NVIDIA A100", "8.0", replace(COMPAT, status=0))
    made = planned(host)
    assert made.ready == ["torch"] and hosts.ids(made) == {"driver-too-old"} and made.findings[0].is_cured_by_script
    assert made.env["LD_LIBRARY_PATH"] == f"{PREFIX}/cuda-compat" and made.target.compat.branches == (
        535,
        570,
        580,
        590,
    )
    folder = hosts.Listing(f"{PREFIX}/cuda-compat", ("libcuda.so.1",))
    sourced = replace(host, env=host.env | made.env, loader=replace(host.loader, folders=(folder,)))
    again = planned(sourced)
    assert hosts.ids(again) == set() and again.target == made.target
    assert not any("libcuda.so.1" in folder.links for folder in again.folders)


def test_mixed_nodes_share_a_script_that_spares_those_it_would_break():
    old, geforce = machine("535.183.01"), machine("580.65.06", "NVIDIA GeForce RTX 4090", "8.9")
    made = planned(login_node(COMPAT), nodes=(Node("a100", old), Node("rtx", geforce)))
    assert (made.ready, made.target.cuda, made.target.compat.branches) == (["torch"], "13.0", (535, 570, 590))
    assert "LD_LIBRARY_PATH" not in made.env and not made.has_errors
    same_branch = machine("535.183.01", "NVIDIA GeForce RTX 4090", "8.9")
    assert not planned(login_node(COMPAT), nodes=(Node("a100", old), Node("rtx", same_branch))).ready


@pytest.mark.parametrize(("status", "is_ready"), [(0, True), (803, False)])
def test_a_trial_on_the_node_decides(status, is_ready):
    site = DriverLibrary("/site/compat/libcuda.so.1", "compat", "580.95.05", "13.0")
    node = Node("a100", machine("535.183.01", "NVIDIA A100", "8.0", replace(site, status=status)))
    assert bool(planned(login_node(site), nodes=(node,)).ready) is is_ready
    # A snapshot that anyone may have written puts nothing on the loader's path.
    assert not planned(login_node(), nodes=(node,)).ready
    assert not planned(login_node(site), nodes=(Node("bare", machine("535.183.01")),)).ready


def test_an_older_package_is_tried_where_the_channel_lacks_the_newest():
    found = recipes(machine("535.183.01"), Request(hosts.HOME))
    assert list(dict.fromkeys(recipe.compat for recipe in found)) == ["13.2", "13.1"]
