"""What `install` is given, as people type it and save it."""

import pytest

from cudafix.inputs.wanted import parse_wanted, read_wishlist
from cudafix.model.errors import InputError

from support.projects import write_files


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(
        write_files(tmp_path, {"sub/knn/setup.py": "", "knn/setup.py": "", "a-1.tar.gz": "", "empty/x": ""})
    )


@pytest.mark.parametrize(
    ("text", "kind", "spelled"),
    [
        ("Torch_Scatter[test] >= 2", "requirement", "Torch_Scatter[test]>=2"),
        ("sub/knn/[dev]", "folder", "{}/sub/knn[dev]"),
        ("file:sub#subdirectory=knn", "folder", "{}/sub/knn"),
        ("knn", "folder", "{}/knn"),
        ("knn==1", "requirement", "knn==1"),
        ("a-1.tar.gz", "source", "{}/a-1.tar.gz"),
        ("b @ git+https://example.org/b.git@v1", "source", "b @ git+https://example.org/b.git@v1"),
        ("https://example.org/c_d-1-py3-none-any.whl", "wheel", "c-d @ https://example.org/c_d-1-py3-none-any.whl"),
    ],
)
def test_each_kind(tmp_path, text, kind, spelled):
    wanted = parse_wanted(text)
    assert (wanted.kind, wanted.spelled) == (kind, spelled.format(tmp_path))


@pytest.mark.parametrize(
    ("text", "told"),
    [("./gone", "does not exist"), ("./empty", "neither a setup.py"), ("a b", "neither a path"), ("", "not something")],
)
def test_what_cannot_be_installed_is_named(text, told):
    with pytest.raises(InputError, match=told):
        parse_wanted(text)


def test_a_password_is_never_shown():
    assert parse_wanted("git+https://me:secret@example.org/b.git").origin == "git+https://example.org/b.git"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file(tmp_path, encoding):
    text = "# all\r\nnumpy \\\r\n  <2  # old\r\n\r\n-r more/b.txt\r\n-e sub/knn\r\n--extra-index-url=http://127.0.0.1/x\r\n"
    files = {"a.txt": text.encode(encoding), "more/b.txt": "-c c.txt\nknn; python_version > '3'", "more/c.txt": "six<2"}
    write_files(tmp_path, files)
    wishlist = read_wishlist([], ["a.txt"], [])
    listed = [(wanted.text, wanted.editable) for wanted in wishlist.items]
    assert listed == [("numpy<2", False), ("knn", False), (f"{tmp_path}/sub/knn", True)]
    assert wishlist.constraints == ["six<2"]
    assert wishlist.index_options == ["--extra-index-url http://127.0.0.1/x"]


def test_a_marker_or_an_option_may_follow_any_line(tmp_path):
    text = "./knn ; os_name == 'nt'\ngit+https://example.org/b.git; os_name == 'nt'\na==1 -f http://127.0.0.1/x --pre"
    wishlist = read_wishlist([], [str(write_files(tmp_path, {"a.txt": text}) / "a.txt")], [])
    assert [(wanted.text, wanted.marker) for wanted in wishlist.items] == [
        (f"{tmp_path}/knn", 'os_name == "nt"'),
        ("git+https://example.org/b.git", 'os_name == "nt"'),
        ("a==1", None),
    ]
    assert wishlist.index_options == ["--find-links http://127.0.0.1/x", "--pre"]


@pytest.mark.parametrize(
    ("text", "told"), [("-r a.txt", "includes itself"), ("a==1 --hash=sha256:0", "hashes"), ("--frob", "--frob")]
)
def test_a_bad_requirements_file_is_named(tmp_path, text, told):
    write_files(tmp_path, {"a.txt": text})
    with pytest.raises(InputError, match=f"requirements file {tmp_path}/a.txt.*{told}"):
        read_wishlist([], ["a.txt"], [])
