import json
import venv
from dataclasses import replace

import pytest

from cudafix.model.environment import Prepend, after_sourcing
from cudafix.probe.python import probe_python

from support import real

BUILDER = """
CUDA_GCC_VERSIONS = {
    '11.0': (MINIMUM_GCC_VERSION, (10, 0)),
    '11.7': ((6, 0, 0), (11, 5, 0)),
}
cflags = ['-std=c++17']
supported_arches = ['7.5', '8.0',
                    '9.0a']
"""


@pytest.fixture
def site(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    return next((tmp_path / "env").glob("lib/python3*/site-packages"))


def write(site, files):
    for name, content in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(content)


def test_torch_is_read_and_never_imported(site, tmp_path):
    files = {
        "torch/__init__.py": f"open('{tmp_path}/imported', 'w')",
        "torch/version.py": "__version__ = '2.1.2+cu118'\ncuda = '11.8'\nhip = None\n",
        "torch/utils/cpp_extension.py": BUILDER,
        "torch/lib/libtorch_python.so": "\0sm_carveout\0sm_75 compute_75\0",
        "torch/include/pybind11/cast.h": "return caster.operator typename make_caster<T>::template cast_op_type<T>();",
    }
    write(site, files)
    torch = probe_python({}, str(tmp_path / "env")).torch
    assert (torch.version, torch.cuda, torch.archs) == ("2.1.2+cu118", "11.8", ("sm_75", "compute_75"))
    assert (torch.accepted_archs, torch.cxx_standard) == (("7.5", "8.0", "9.0a"), 17)
    assert torch.gcc_limits == {"11.0": 9, "11.7": 11} and torch.old_pybind
    assert not (tmp_path / "imported").exists()


def test_cuda_12_wheels_give_their_major_and_version(site, tmp_path):
    write(site, {"nvidia/nvjitlink/lib/libnvJitLink.so.12": "", "nvidia_nvjitlink_cu12-12.4.127.dist-info/RECORD": ""})
    (tree,) = probe_python({}, str(tmp_path / "env")).wheels
    assert (tree.cuda_majors, tree.lib.versions) == ((12,), {"libnvJitLink.so.12": "12.4.127"})


def test_the_active_environment_is_served_before_the_one_on_path(site, tmp_path):
    env = {"PATH": f"{real.fixture('wheels')}/bin"}
    assert probe_python(env, None).prefix == str(real.fixture("wheels"))
    assert probe_python({**env, "VIRTUAL_ENV": str(tmp_path / "env")}, None).prefix == str(tmp_path / "env")


@pytest.mark.full
def test_the_real_torch_agrees_with_what_was_read(cli):
    snapshot = cli.json("probe", "--python", real.fixture("torch"))
    ask = (
        "import json, torch; print(json.dumps([torch.__version__, torch.version.cuda, torch._C._cuda_getArchFlags()]))"
    )
    torch = snapshot["python"]["torch"]
    assert [torch["version"], torch["cuda"], " ".join(torch["archs"])] == json.loads(
        cli.execute(real.fixture("torch") / "bin/python", "-c", ask).stdout
    )
    assert (torch["cxx_standard"], torch["gcc_limits"]["13.0"]) == (20, 15)
    assert snapshot["python"]["ninja"] == f"{real.fixture('torch')}/bin/ninja"
    assert {one["version"][:4] for one in snapshot["ptxas"] if one["found_by"] == "triton"} == {"12.9", "13.3"}


def test_a_snapshot_holds_no_secret(cli):
    secrets = dict.fromkeys(["HF_TOKEN", "CUDA_LICENSE_KEY", "TRITON_API_KEY", "CUDAFIX_OLD_TOKEN"], "hunter2")
    printed = cli.with_env(**secrets, CUDAARCHS="80", NVCC_APPEND_FLAGS="-DApi_Key='x hunter2'", CFLAGS="hunter2")(
        "probe"
    ).stdout
    assert "hunter2" not in printed and json.loads(printed)["env"]["CUDAARCHS"] == "80"


def test_the_python_that_a_script_put_on_path_is_served(cli, site, tmp_path):
    sourced = replace(cli, env=after_sourcing(cli.env, [Prepend("PATH", f"{tmp_path}/env/bin", "")]))
    assert sourced.json("probe")["python"]["prefix"] == f"{tmp_path}/env"


def test_a_program_that_is_no_python_is_refused_in_a_line(cli):
    said = cli("plan", "--python", "/bin/ls", status=2).stderr
    assert said.splitlines()[0].endswith("it is not a Python interpreter")


@pytest.mark.parametrize(
    ("build", "plugins"), [("cuda126py311h1_200", {"jax-cuda12-plugin"}), ("cpu_py311h1_0", set())]
)
def test_condas_jaxlib_tells_its_cuda_by_its_build(site, tmp_path, build, plugins):
    write(tmp_path / "env", {f"conda-meta/jaxlib-0.5.2-{build}.json": "{}"})
    assert set(probe_python({}, str(tmp_path / "env")).packages) == plugins
