"""The site's and the user's settings files."""

import json

import pytest

from cudafix.inputs.settings_file import read_settings
from cudafix.model.errors import InputError
from cudafix.model.settings import Settings

from support import hosts, real

USUAL = '# caf\xe9\nsearch = ["/opt/apps"]\n\n[toolkits]\nban = ["12.10"]\n'


@pytest.fixture
def read(tmp_path):
    def from_files(user, site=""):
        for name, content in (("user", user), ("site", site)):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        files = {"CUDAFIX_SETTINGS": str(tmp_path / "user"), "CUDAFIX_SITE_SETTINGS": str(tmp_path / "site")}
        return read_settings({**files, "HOME": "/home/u", "SCRATCH": "/scratch/u"})

    return from_files


@pytest.fixture
def user_file(cli):
    path = cli.folder / ".config/cudafix/settings.toml"
    path.parent.mkdir(parents=True)
    return path


def test_the_user_adds_to_the_site_and_has_the_last_word(read, tmp_path):
    site = """
        search = "/site"
        toolkits = {prefer = ["12.4"], ban = ["11"]}
        slurm = {srun_args = ["-qa"], queue_wait = 5}
    """
    user = """
        search = ["~/x", "$SCRATCH/y", "z"]
        toolkits.prefer = "cuda/12.8"
        slurm = {srun-args = "-qb", queue_wait = 9}
    """
    assert read(user, site) == Settings(
        search=("/home/u/x", "/scratch/u/y", str(tmp_path / "z"), "/site"),
        preferred_toolkits=("12.8", "12.4"),
        banned_toolkits=("11",),
        srun_args=("-qa", "-qb"),
        queue_wait=9,
    )


@pytest.mark.parametrize(
    "content",
    [
        *(USUAL.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *((USUAL + "\0" * 300).encode(encoding) for encoding in ("utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        *(USUAL.replace("\n", ending) for ending in ("\r\n", "\r", " \t\n")),
        USUAL.replace("[toolkits]", "[Toolkits]").rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == Settings(search=("/opt/apps",), banned_toolkits=("12.10",))


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("search = [/opt]", "line 1"),
        ("serch = []", "Did you mean search?"),
        ("toolkits.ban = [12.10]", "quoted text"),
        ('toolkits.ban = ["newest"]', "neither a version nor a path"),
        ("slurm.queue_wait = 0", "whole number"),
        ('modules.enabled = "no"', "true or false"),
        ('compatibility.gpus = {X1 = "fast"}', "compute capability"),
        ('[[compatibility.releases]]\ncuda = "19.0"', "driver is missing"),
        ('[[compatibility.releases]]\ncuda = "12.4"\ngcc = 1', "no setting compatibility.releases[0].gcc"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, tmp_path, content, told):
    with pytest.raises(InputError) as raised:
        read(content)
    assert str(tmp_path / "user") in raised.value.message and told in f"{raised.value.message} {raised.value.hint}"


def test_a_file_that_is_named_must_exist_and_an_empty_name_means_none(tmp_path, user_file):
    with pytest.raises(InputError, match="cannot read settings file"):
        read_settings({"CUDAFIX_SETTINGS": str(tmp_path / "typo")})
    user_file.write_text(USUAL)
    assert read_settings({"HOME": str(tmp_path), "CUDAFIX_SETTINGS": "", "CUDAFIX_SITE_SETTINGS": ""}) == Settings()


def test_the_search_path_reaches_the_probe(cli, user_file):
    user_file.write_text(f'search = ["{real.fixture("wheels")}", "/not/on/this/machine"]\ntoolkits.ban = ["/usr"]')
    assert cli.json("plan")["toolkit"]["root"] == str(real.wheel_root())


def test_preferences_bans_and_extra_data_reach_the_plan(cli, user_file, tmp_path):
    snapshot = tmp_path / "host.json"
    snapshot.write_text(json.dumps(hosts.host([hosts.toolkit(one) for one in ("12.2", "12.4", "12.8")]).to_json()))
    user_file.write_text('toolkits = {prefer = ["12.2", "12.4"], ban = ["/opt/cuda-12.2"]}')
    assert cli.json("plan", "--replay", snapshot)["toolkit"]["version"] == "12.4"

    release = 'cuda = "19.0", driver = "900", ptx = "15.0", gpu_codes = "90", max_gcc = 20, max_clang = 30'
    user_file.write_text(f'[compatibility]\ngpus."Site X1" = "8.6"\nreleases = [{{{release}, max_standard = 23}}]')
    plan = cli.json("plan", "--replay", snapshot, "--gpu", "site-x1", "--driver", "905")
    assert (plan["target"]["cuda"], plan["archs"]) == ("19.0", ["8.6+PTX"])


def test_where_a_ban_leaves_no_toolkit_the_fix_is_a_pin_that_works(cli, user_file):
    user_file.write_text('toolkits.ban = ["11"]')
    replay = ("plan", "--replay", real.PROJECT / "tests/cases/kaggle.json", "--for", "torch-ext")
    pin = cli.json(*replay, status=3)["next"]["action"]["argv"][2:4]
    assert pin == ["--toolkit", "/usr/local/cuda-11.8"] and not cli.json(*replay, *pin)["blocks"]
