import pytest

from support import real, slurm


@pytest.fixture(scope="module")
def cluster(fake_driver_library):
    with slurm.running(fake_driver_library) as started:
        yield started


@pytest.fixture
def user(cli, cluster, tmp_path):
    toolkits = real.gather(tmp_path / "toolkits", "conda-12.4", "conda-13.0")
    cluster.forget_jobs()
    yield cli.with_env(SLURM_CONF=cluster.conf, CUDAFIX_SEARCH_PATH=toolkits)
    cluster.settle()
