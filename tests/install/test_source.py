"""What a build is given of a project's folder, and what makes two folders the same source."""

import pytest

from cudafix.install.building.source import copy_source, local_source, source_digest

from support.projects import write_files

SOURCES = ["setup.py", "pkg/dist/__init__.py", "pkg/build/lib/a.py", "build/version.py", "vendor/libold.so"]
PRODUCTS = ["dist/a.whl", "build/lib.linux/a.py", "build/k/libk.a", "pkg/k.o", "pkg/_C.cpython-311.so"]


@pytest.mark.parametrize(("more", "kept"), [([], []), (["PKG-INFO"], ["PKG-INFO", "a.egg-info/SOURCES.txt"])])
def test_a_copy_has_the_sources_and_no_products(tmp_path, more, kept):
    project = write_files(tmp_path / "p", dict.fromkeys([*SOURCES, *PRODUCTS, "a.egg-info/SOURCES.txt", *more], ""))
    copy_source(local_source(str(project)), str(copy := tmp_path / "copy"))
    assert {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()} == {*SOURCES, *kept}


def test_other_weights_of_the_same_size_are_another_source(tmp_path):
    def digest(byte):
        return source_digest(local_source(str(write_files(tmp_path, {"weights.pt": byte * (17 << 20)}))))

    assert digest(b"a") == digest(b"a") != digest(b"b")
