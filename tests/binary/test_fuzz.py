"""Cut, huge and looping headers give a clear error or an answer, under a memory cap."""

import os
import random
import resource
import struct
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from cudafix.binary import fatbin
from cudafix.binary.gpu_code import read_path
from cudafix.data.tables import shipped_tables
from cudafix.inputs.values import parse_gpus
from cudafix.model.errors import InputError
from cudafix.model.plan import Target
from cudafix.resolve.binaries import judge

MEMORY_CAP = 300 << 20
EXTREMES = (0, 1, 8, 64, 0xFFFF, 2**31, 2**32 - 1, 2**63, 2**64 - 1, 2**64 - 16, 2**64 - 64)


def headers_of(data):
    """Where the fields are that steer the reader."""
    places = [0, max(len(data) - 128, 0)]
    for magic in (fatbin.MAGIC, b"PK\x01\x02", b"`\n"):
        places += [at for at in (data.find(magic), data.rfind(magic)) if at >= 0]
    if data.startswith(b"\x7fELF"):
        table = range(struct.unpack_from("<Q", data, 40)[0], len(data) - 63, 64)
        places += [*table, *(struct.unpack_from("<Q", data, at + 24)[0] for at in table)]
    return places


def mutate(data, places, chance):
    if chance.random() < 0.2:
        return data[: chance.choice(places) + chance.randrange(128)]
    changed = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        width = chance.choice((2, 4, 8))
        at = chance.choice(places) + chance.randrange(0, 96, width)
        value = chance.choice((*EXTREMES, len(data), chance.getrandbits(64)))
        changed[at : at + width] = value.to_bytes(8, "little")[:width]
    return changed


def fuzz(rounds, folder, *seeds):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    chance, results, path = random.Random(6), Counter(), Path(folder, "mutant")
    target = Target("580", "13.0", parse_gpus(["9.0"], shipped_tables()))
    for data in (Path(seed).read_bytes() for seed in seeds):
        places = headers_of(data)
        for _ in range(int(rounds)):
            path.write_bytes(mutate(data, places, chance))
            try:
                results.update(
                    judge(one, target, shipped_tables()).to_json()["verdict"] for one in read_path(str(path)).binaries
                )
            except InputError as error:
                assert error.message.startswith(f"{path} ")
                results["refused"] += 1
    print(results["refused"], results["runs"])


@pytest.mark.parametrize("rounds", [150, pytest.param(6000, marks=pytest.mark.full)])
def test_mutated_files(builds, tmp_path, rounds):
    library = builds.make("small.so", "-shared", "-cudart=none", builds.object, "main.cpp")
    subprocess.run(["ar", "rcs", tmp_path / "k.a", builds.object], check=True)
    with zipfile.ZipFile(tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(library, "k/_C.so")
        wheel.writestr("k-1.dist-info/METADATA", "Name: k\n")
    seeds = [builds.object, library, tmp_path / "k.a", tmp_path / "k.whl"]
    command = [sys.executable, __file__, str(rounds), tmp_path, *seeds]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, env=dict(os.environ))
    assert done.returncode == 0, done.stderr
    refused, runs = map(int, done.stdout.split())
    assert refused > rounds / 5 and runs > rounds / 5


def container(entries, size=None):
    return struct.pack("<4sHHQ", fatbin.MAGIC, 1, 16, len(entries) if size is None else size) + entries


def entry(header_size=64, size=0):
    return struct.pack("<H2xIQ12xI32x", 2, header_size, size, 90)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (container(entry(header_size=0)), "too short"),
        (container(entry(size=2**64 - 64)), "runs past the end"),
        (container(b"", size=2**64 - 16), "runs past the end"),
        (struct.pack("<4sHHQ", fatbin.MAGIC, 1, 0, 0), "no fat binary header"),
        (container(entry() * 1001), "more than 1000 architectures"),
    ],
    ids=["entry-stands-still", "entry-wraps-round", "container-wraps-round", "container-stands-still", "endless"],
)
def test_a_header_that_would_loop(tmp_path, content, complaint):
    (tmp_path / "k.fatbin").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        read_path(str(tmp_path / "k.fatbin"))


if __name__ == "__main__":
    fuzz(*sys.argv[1:])
