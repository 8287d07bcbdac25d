"""Libraries outside toolkits and wheels, read from real files."""

from cudafix.probe.library_copies import find_copies, library_places
from cudafix.state.probe_cache import ProbeCache

from support.libraries import install_cudnn


def found(root, env=None, searched=()):
    return find_copies(library_places(env or {}, searched, None, (), str(root)), "x86_64", ProbeCache())


def test_a_copy_tells_its_version_its_cuda_and_who_names_it(tmp_path):
    prefix = install_cudnn(tmp_path / "site", "8.9.7", cuda=12, lib="lib64")
    for env in ({"CUDNN_ROOT": str(prefix)}, {"CUDNN_LIB_DIR": f"{prefix}/lib64/"}, {"CPATH": f"{prefix}/include"}):
        (copy,) = found(tmp_path, env, [str(prefix)])
        assert (copy.version, copy.cuda, copy.source, copy.found_by) == ("8.9.7", "12", "named", *env)


def test_of_two_majors_in_the_systems_folder_the_headers_one_counts(tmp_path):
    for version in ("9.1.0", "8.9.7"):
        install_cudnn(tmp_path / "usr", version, lib="lib/x86_64-linux-gnu")
    (copy,) = found(tmp_path)
    assert (copy.source, copy.version, copy.lib.sonames) == ("system", "8.9.7", ["libcudnn.so.8", "libcudnn_cnn.so.8"])


def test_a_damaged_library_is_still_listed(tmp_path):
    prefix = install_cudnn(tmp_path / "site", "9.1.0")
    (prefix / "lib/libcudnn.so.9.1.0").write_bytes(b"\x7fELF")
    assert [copy.glibcxx for copy in found(tmp_path, searched=[str(prefix)])] == [None]
