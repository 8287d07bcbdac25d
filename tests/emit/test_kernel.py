"""The Jupyter kernel spec, installed and started by Jupyter itself."""

import json
import sys

import pytest

from support import real

ASK_THE_KERNEL = """
import sys
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name=sys.argv[1], startup_timeout=120) as kernel:
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    kernel.execute_interactive(code, timeout=120)
"""


@pytest.mark.full
def test_an_installed_kernel_starts_with_the_scripts_values(cli):
    flags = ("--python", sys.executable, "--for", "nvcc", "--search", real.fixture("conda-12.4"), "--driver", "535")
    emitted = cli("emit", "--format", "jupyter", *flags)
    assert "will not start" not in emitted.stderr
    folder = emitted.stdout.strip()
    cli.execute(sys.executable, "-m", "jupyter_client.kernelspecapp", "install", "--user", "--name", "gpu", folder)
    inside = json.loads(cli.execute(sys.executable, "-c", ASK_THE_KERNEL, "gpu").stdout)
    wanted = cli.json("plan", *flags)["env"]
    assert "cuda-12.4" in wanted["CUDA_HOME"] and {name: inside.get(name) for name in wanted} == wanted


def test_a_python_with_no_ipykernel_is_named_and_another_kernel_is_kept(cli, tmp_path):
    flags = ("emit", "--format", "jupyter", "--python", real.fixture("wheels"), "-o")
    assert "-m pip install ipykernel" in cli(*flags, "ours/kernel.json").stderr
    assert cli(*flags, "ours").stdout == f"{tmp_path}/ours\n"
    spec = tmp_path / "ours/kernel.json"
    assert str(real.fixture("wheels") / "bin/python") in json.loads(spec.read_text())["argv"]
    spec.write_text("{}")
    assert "was not written by cudafix" in cli(*flags, "ours", status=2).stderr
    assert spec.read_text() == "{}"
