"""Windows DLLs and wheels, linked by binutils around the GPU code of a real nvcc."""

import random
import subprocess
import zipfile

import pytest

from cudafix.binary.gpu_code import read_path
from cudafix.model.errors import InputError

SOURCE = '.section .nv_fatb,"a"\n.incbin "{}"\n.text\n.globl launch\nlaunch: .quad __imp_cudaMalloc\n'


@pytest.fixture(scope="module")
def dll(builds):
    """A DLL with a cubin for sm_86, which imports the runtime of CUDA 13."""
    folder, fatbin = (
        builds.folder,
        builds.make("86.fatbin", "-fatbin", "-gencode=arch=compute_86,code=sm_86", "kernel.cu"),
    )
    sources = {
        "cudart64_13.dll": (".globl cudaMalloc\ncudaMalloc: ret\n", []),
        "ops.pyd": (SOURCE.format(fatbin), ["cudart64_13.dll"]),
    }
    for name, (source, imports) in sources.items():
        subprocess.run(["as", "-o", "elf.o"], input=source, text=True, cwd=folder, check=True)
        subprocess.run(["objcopy", "-O", "pe-x86-64", "elf.o", "pe.o"], cwd=folder, check=True)
        subprocess.run(
            ["ld", "-m", "i386pep", "--shared", "--export-all-symbols", "-o", name, "pe.o", *imports],
            cwd=folder,
            check=True,
        )
    return folder / "ops.pyd"


def test_a_wheel_says_which_file_lacks_the_gpu_and_gives_no_linux_command(cli, dll):
    with zipfile.ZipFile(cli.folder / "ops.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(dll, "ops/_C.cp311-win_amd64.pyd")
        wheel.write(dll.with_name("cudart64_13.dll"), "ops/cudart64_13.dll")
    (file,) = cli.json("inspect", "ops.whl", "--gpu", "RTX 5090", "--driver", "580", status=1)["files"]
    assert file["path"].endswith(".pyd") and (file["cubins"], file["error"], file["problems"]) == (["sm_86"], 209, [])
    assert "sm_120" in file["fix"] and "source" not in file["fix"]


@pytest.mark.parametrize(("driver", "status", "error"), [("580", 0, None), ("560", 1, 35)])
def test_a_dll_runs_where_its_gpu_and_runtime_fit(cli, dll, driver, status, error):
    assert read_path(str(dll)).binaries[0].linking.needed == ("cudart64_13.dll",)
    assert cli.json("inspect", dll, "--gpu", "8.9", "--driver", driver, status=status)["files"][0]["error"] == error


def test_damaged_headers_give_an_answer_or_a_clear_error(dll, tmp_path):
    chance, refused = random.Random(1), 0
    for _ in range(400):
        data = bytearray(dll.read_bytes())
        for _ in range(4):
            at = chance.randrange(2, 800)
            data[at : at + 2] = chance.randbytes(2)
        (tmp_path / "x.dll").write_bytes(data)
        try:
            read_path(str(tmp_path / "x.dll"))
        except InputError:
            refused += 1
    assert 20 < refused < 400
