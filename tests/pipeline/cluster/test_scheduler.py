"""A scheduler that freezes, dies or is shut down under a command."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.pipeline.failures import OFTEN, Training, frozen, started, wait_for, worker_of
from tests.pipeline.forked import forked
from tests.pipeline.gangs import run_gang
from topictree.errors import TopicTreeError
from topictree.pipeline.cluster.cluster import Cluster, InProcess
from topictree.pipeline.settings.sections import ClusterSettings

FROZEN = "The Dask scheduler has not answered for over 2 s (cluster.timeout)"
GONE = "The Dask scheduler has gone"
SHORT_TIMEOUT = ClusterSettings(timeout=2)


@pytest.fixture
def scheduler(tmp_path):
    """A process of its own, with one worker."""
    file = tmp_path / "scheduler.json"

    def address():
        with suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_text())["address"]

    flags = ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with forked("-m", "distributed.cli.dask_scheduler", *flags, "--scheduler-file", file) as process:
        process.address = wait_for(address)
        with worker_of(process.address):
            yield process


@pytest.mark.parametrize(
    ("model", "how", "message"),
    [("ntsntm", signal.SIGSTOP, FROZEN), ("treelad", signal.SIGKILL, GONE)],
    ids=["frozen", "killed"],
)
def test_the_command_ends_with_the_reason_and_resumes(small_run, tmp_path, training, scheduler, how, message):
    flags = ["--model", training.model, "--set", OFTEN, "--set", "cluster.timeout=2", "--scheduler", scheduler.address]
    with started("-m", "topictree", "train", training.folder, *flags) as client:
        wait_for(training.checkpoints)
        scheduler.send_signal(how)
        complaint = client.communicate(timeout=90)[1]
    assert client.returncode == 1
    assert complaint.splitlines()[-1].startswith(f"topictree: {message}")
    assert "Traceback" not in complaint
    unbroken = Training.on_copy_of(small_run, tmp_path / "unbroken", training.model).run(InProcess())
    assert training.run(InProcess()).model_id == unbroken.model_id
    assert "Resuming from checkpoint" in training.notes.text or "had finished training" in training.notes.text


def test_a_rank_stops_without_being_told_and_a_borrowed_client_stays_open(tmp_path, scheduler):
    from distributed import Client

    def task(member):
        (tmp_path / "started").touch()
        try:
            while True:
                member.report(1, 2)
                time.sleep(0.05)
        finally:
            (tmp_path / "stopped").touch()

    with Client(scheduler.address, set_as_default=False) as client, ThreadPoolExecutor(1) as thread:
        with Cluster(client=client) as borrowed:
            future = thread.submit(run_gang, borrowed, task, SHORT_TIMEOUT)
            wait_for((tmp_path / "started").exists)
            with frozen(scheduler.pid):
                assert FROZEN in str(future.exception(90))
                wait_for((tmp_path / "stopped").exists)
        assert client.submit(abs, -1).result(90) == 1


@pytest.mark.parametrize(
    ("how", "message"), [(signal.SIGSTOP, FROZEN), (signal.SIGTERM, GONE)], ids=["frozen", "shut down"]
)
def test_any_other_step_ends_too(scheduler, how, message):
    with Cluster(scheduler=scheduler.address) as joined:
        with pytest.raises(TopicTreeError) as failure, joined.serving(SHORT_TIMEOUT, print):
            joined.reduce(time.sleep, [0.1] * 100, len, lambda _: scheduler.send_signal(how))
        assert message in str(failure.value)
