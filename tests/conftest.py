import os
import signal
import subprocess
import sys
from multiprocessing import forkserver
from unittest.mock import patch

import pytest

# Before numpy and torch are loaded. On such small arrays, and beside other tests, threads only spin for each other.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a hundred subprocesses compiles the package again

pytest.register_assert_rewrite("tests.example_checks")

_COMPILER = pytest.StashKey[subprocess.Popen]()
_USE_THE_KERNELS = """
from topictree import NTSNTM, TreeLAD
TreeLAD(sweeps=2).fit(["red apple", "blue whale"] * 20, ["fruit", "animal"] * 20).evaluate()
NTSNTM(epochs=1).fit(["red apple", "blue whale"] * 20)
"""


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Fill numba's cache while tests are collected. Otherwise every process and test host would compile at once."""
    config.stash[_COMPILER] = subprocess.Popen([sys.executable, "-c", _USE_THE_KERNELS], cwd=config.rootpath)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node):
    node.config.stash[_COMPILER].wait()


@pytest.fixture(scope="session", autouse=True)
def _workers_forked_with_torch():
    """Spares each new worker of this process's clusters the imports. Commands in subprocesses start as users' do."""
    own = [f"topictree.pipeline.{name}" for name in ("job", "stages.train.ntsntm", "stages.train.treelad")]
    preload, heavy = forkserver.set_forkserver_preload, ["torch", "numba.np.arraymath", "numba.np.linalg", *own]
    with patch.object(forkserver, "set_forkserver_preload", lambda modules: preload([*modules, *heavy])):
        yield


@pytest.fixture(scope="session", autouse=True)
def _state_outside_the_home_folder(tmp_path_factory):
    with patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path_factory.mktemp("state"))):
        yield


@pytest.fixture(scope="session")
def cluster():
    """A real cluster of two worker processes, shared by the tests that leave it unharmed."""
    from topictree.pipeline.cluster.cluster import Cluster

    with Cluster(workers=2) as started:
        yield started


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and the processes that it starts would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
