"""What holds for every generated host."""

from dataclasses import replace
from itertools import product

from hypothesis import given, settings, strategies as st

from cudafix.data.tables import shipped_tables
from cudafix.model.driver import DriverLibrary
from cudafix.model.environment import after_sourcing, after_undoing
from cudafix.model.libraries import Listing
from cudafix.model.versions import major, release

from support import hosts
from support.emitted import sourced_host
from support.hosts import ids, plan

VERSIONS = ["11.8", "12.0", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.5"]
DRIVERS = ["470.82.01", "525.60.13", "535.183.01", "550.54.14", "570.26", "580.65.06", "620.70.06"]
GPUS = ["6.0", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]
TORCHES = [
    hosts.torch("2.1.2", "11.8", "37 50 60 70 75 80 86 90"),
    hosts.torch(),
    hosts.torch("2.8.0", "12.8", "70 75 80 86 90 100 120", gcc_limits={"12.8": 13}),
    hosts.torch("2.14.1", "13.0", "75 80 86 90 100 120", cxx_standard=20),
]
STUB = DriverLibrary("/stubs/libcuda.so.1", "stub", status=34)
seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def some(values, most, least=0):
    return st.lists(st.sampled_from(values), min_size=least, max_size=most, unique=True)


@st.composite
def toolkits(draw, version):
    return hosts.toolkit(version, math=draw(st.booleans()), self_contained=draw(st.booleans()))


@st.composite
def machines(draw):
    kits = [draw(toolkits(version)) for version in draw(some(VERSIONS, 4))]
    majors = draw(some(range(8, 17), 3))
    glibc = draw(st.sampled_from(["2.36", "2.36", "2.41"]))
    compilers = [hosts.gcc(one, default=at == 0, glibc=glibc) for at, one in enumerate(majors)]
    compilers += [hosts.gcc(one, conda=True) for one in draw(some([11, 13, 15], 1))]
    homes = [kit.root for kit in kits] + ["/gone"]
    options = {
        "CUDA_HOME": homes,
        "PATH": [f"{home}/bin:/usr/bin" for home in homes],
        "CC": [one.cc for one in compilers] + ["gcc-1"],
        "CXX": [one.cxx for one in compilers] + ["g++-1"],
        "TORCH_CUDA_ARCH_LIST": ["7.5", "8.0+PTX", "9.0a", "7.0;8.0;9.0", "8,6", ""],
        "CUDAARCHS": ["75", "80-real", "all-major", "native", "35"],
        "NVCC_APPEND_FLAGS": ["-O3", "-ccbin g++-1"],
        "LD_LIBRARY_PATH": ["/stubs", "/mine:/stubs:"],
    }
    env = {name: draw(st.sampled_from(options[name])) for name in draw(some(list(options), 8))}
    driver = hosts.driver(draw(st.sampled_from(DRIVERS)), *draw(some(GPUS, 2, 1)))
    packages = dict(draw(some([("numba", "0.61.2"), ("triton", "3.2.0")], 2)))
    return hosts.host(
        kits,
        compilers,
        env,
        [Listing("/stubs", ("libcuda.so.1",))],
        driver=replace(driver, libraries=(*driver.libraries, STUB)),
        python=hosts.serving(draw(st.none() | st.sampled_from(TORCHES)), packages),
        ptxas=(hosts.tritons_ptxas("12.4"), *(hosts.ptxas(kit.version) for kit in kits)),
    )


def can_build(host, toolkit, compiler, torch=None):
    """The rules again, from the release table and with none of the resolver's code."""
    row, cuda = shipped_tables().release_of(toolkit.version), shipped_tables().cuda_of_driver(host.driver.version)
    sms = [
        int(code) for code in row.gpu_codes.split() if code.isdecimal() and code not in ("53", "62", "72", "87", "101")
    ]
    if torch:
        sms = [sm for sm in sms if f"{sm // 10}.{sm % 10}" in torch.accepted_archs]
    reads_ptx = release(row.ptx) <= release(shipped_tables().release_of(cuda).ptx)
    facts = [
        major(toolkit.version) <= major(cuda),
        all(any(sm <= gpu.sm and (sm // 10 == gpu.sm // 10 or reads_ptx) for sm in sms) for gpu in host.driver.gpus),
        compiler.major <= row.max_gcc,
        compiler.glibc != "2.41" or major(toolkit.version) >= 13,
    ]
    if torch:
        facts += [
            major(toolkit.version) == major(torch.cuda),
            toolkit.has_header("cusparse.h"),
            (11 if torch.cxx_standard == 20 else 9) <= compiler.major <= torch.gcc_limits.get(toolkit.version, 99),
        ]
    return all(facts)


@seeded
@given(machines())
def test_every_plan_passes_every_rule(host):
    made = plan(host)
    if {"nvcc", "torch-ext"} & set(made.ready):
        assert can_build(host, made.toolkit, made.compiler, host.python.torch if "torch-ext" in made.ready else None)
        readable = release(shipped_tables().release_of(made.toolkit.version).ptx) <= release(
            shipped_tables().release_of(host.driver.cuda).ptx
        )
        assert all(arch.code in made.toolkit.gpu_codes and (readable or not arch.ptx) for arch in made.archs)
        for gpu in host.driver.gpus:
            assert any(arch.cubin_runs_on(gpu.sm) or arch.ptx_runs_on(gpu.sm) for arch in made.archs)


@seeded
@given(machines())
def test_blocked_only_when_brute_force_finds_no_set(host):
    pairs = list(product(host.toolkits, host.compilers))
    assert bool(plan(host, consumers=("nvcc",)).ready) == any(can_build(host, *pair) for pair in pairs)
    if plan(host, consumers=("torch",)).ready:
        possible = any(can_build(host, *pair, host.python.torch) for pair in pairs)
        assert bool(plan(host, consumers=("torch-ext",)).ready) == possible


@seeded
@given(machines(), st.randoms(use_true_random=False))
def test_the_order_of_discovery_does_not_matter(host, random):
    fields = ("toolkits", "compilers", "nvccs", "ptxas")
    shuffled = {name: tuple(random.sample(getattr(host, name), len(getattr(host, name)))) for name in fields}
    assert plan(replace(host, **shuffled)) == plan(host)


@seeded
@given(machines())
def test_planning_inside_the_emitted_environment_finds_no_error_and_changes_nothing(host):
    ready = tuple(plan(host).ready)
    if ready:
        first = plan(host, consumers=ready)
        again = plan(sourced_host(host, first), consumers=ready)
        assert (ids(again), again.changes, again.settings) == (set(), {}, first.settings)
        assert after_undoing(after_sourcing(host.env, first.settings)) == host.env


@seeded
@given(machines(), st.sampled_from(VERSIONS), st.sampled_from(["nvcc", "torch", "torch-ext", "triton", "numba"]))
def test_adding_a_toolkit_never_blocks_a_consumer_taken_alone(host, version, consumer):
    more = replace(host, toolkits=(*host.toolkits, hosts.toolkit(version, "/added")))
    assert set(plan(more, consumers=(consumer,)).ready) >= set(plan(host, consumers=(consumer,)).ready)
