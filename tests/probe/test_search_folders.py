"""inspect and plan find a library exactly where the real loader does."""

import re

import pytest

from support.cli import finding_ids

NAME = "libcudart.so.12"


@pytest.mark.parametrize(
    ("folder", "runpath", "variable", "asked"),
    [
        ("opt/lib/x86_64-linux-gnu", "{root}/opt/$LIB", "", "real/ext.so"),
        ("opt/lib64", "{root}/opt/${{LIB}}", "", "real/ext.so"),
        ("opt", "", "/nowhere;{root}/opt", "real/ext.so"),
        ("opt/glibc-hwcaps/x86-64-v2", "{root}/opt", "", "real/ext.so"),
        ("opt/glibc-hwcaps/other", "{root}/opt", "", "real/ext.so"),
        ("linked", "$ORIGIN", "", "linked/ext.so"),
        ("real", "$ORIGIN", "", "linked/ext.so"),
    ],
)
def test_inspect_agrees_with_ldd(cli, tmp_path, folder, runpath, variable, asked):
    for name in (folder, "real", "linked"):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
    build = ("gcc", "-shared", "-xc", "/dev/null", "-xnone", "-Wl,--no-as-needed", "-o")
    cli.execute(*build, f"{folder}/{NAME}", f"-Wl,-soname,{NAME}")
    cli.execute(*build, "real/ext.so", f"{folder}/{NAME}", f"-Wl,-rpath,{runpath.format(root=tmp_path) or '/nowhere'}")
    (tmp_path / "linked/ext.so").symlink_to("../real/ext.so")
    user = cli.with_env(LD_LIBRARY_PATH=variable.format(root=tmp_path) or None)
    truth = re.search(rf"{NAME} => (/\S+)?", user.execute("ldd", tmp_path / asked).stdout)[1]
    (file,) = user.json("inspect", tmp_path / asked, status=None)["files"]
    assert [need["found"] for need in file["needs"]] == [truth]


def test_a_driver_after_a_semicolon_is_found(cli, make_driver):
    user = cli.with_env(LD_LIBRARY_PATH=f"/nowhere;{make_driver()}")
    assert user.json("probe")["driver"]["state"] == "ok"
    assert "libcuda-not-on-path" not in finding_ids(user.json("plan", status=None))
