from functools import cache
from itertools import count

import pytest

from tests.pipeline.corpora import jsonl, run_prepare, write
from tests.pipeline.failures import SMALL, Training, wait_for
from tests.pipeline.runs import Pickling, prepared_run
from tests.planted import PlantedTree
from topictree.pipeline.cluster.cluster import Cluster, InProcess


@pytest.fixture
def prepared(request, tmp_path):
    """Prepare files, or a list of records, into a fresh run folder: on real workers, if files are to be divided."""
    numbers = count()

    def run(*sources, **chosen):
        number = next(numbers)
        if isinstance(sources[0], list):
            sources = [write(tmp_path / f"input-{number}" / "docs.jsonl", jsonl(sources[0]))]
        cluster = request.getfixturevalue("cluster") if "part_bytes" in chosen else Pickling()
        return run_prepare(cluster, tmp_path / f"run-{number}", *sources, **chosen)

    return run


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    records = PlantedTree((2, 2)).records(300, length=30)
    for record in records:
        record["labels"] = sorted({word.partition("_")[0] for word in record["text"].split()} - {"n"})
    folder = tmp_path_factory.mktemp("small") / "run"
    prepared_run(folder, InProcess(), records, *SMALL)
    return folder


@pytest.fixture
def training(small_run, tmp_path, model):
    return Training.on_copy_of(small_run, tmp_path / "run", model)


@pytest.fixture(scope="session")
def unbroken(small_run, cluster, tmp_path_factory):
    """The id of each model when two workers train it with no checkpoint and no failure."""

    @cache
    def model_id(model):
        return Training.on_copy_of(small_run, tmp_path_factory.mktemp("unbroken") / "run", model).run(cluster).model_id

    return model_id


@pytest.fixture(scope="module")
def _victims():
    with Cluster(workers=2) as started:
        yield started


@pytest.fixture
def victims(_victims):
    """Two workers that may be harmed. Their nannies replace them."""
    _victims.client.cluster.scale(2)
    wait_for(lambda: len(set(_victims.client.nthreads()) - _victims.monitor.leaving) == 2)
    return _victims


@pytest.fixture
def joined(victims):
    """The same, as a command with --scheduler sees them."""
    with Cluster(scheduler=victims.client.scheduler.address) as cluster:
        yield cluster


@pytest.fixture
def no_cloud(monkeypatch):
    """Keeps the stores' clients from any request but those to the endpoint that they are given."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
