import signal

import pytest

from topictree.pipeline.cluster.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    """A real cluster of two worker processes, shared by the tests that leave it unharmed."""
    with Cluster(workers=2) as started:
        yield started


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and the processes that it starts would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
