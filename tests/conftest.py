import pytest

from topictree.pipeline.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    """A real cluster of two worker processes, shared by the tests that leave it unharmed."""
    with Cluster(workers=2) as started:
        yield started
