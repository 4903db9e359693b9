import os
import socket
import time

import dask.config
import psutil
import pytest

from tests.pipeline.failures.helpers import wait_for
from topictree import InputError, TopicTreeError
from topictree.pipeline.cluster import Cluster


def test_tasks_run_in_the_workers_processes(cluster):
    assert os.getpid() not in cluster.gather(lambda _: os.getpid(), range(8))
    assert sorted(cluster.map(len, ["a", "a", "abc"])) == [("a", 1), ("a", 1), ("abc", 3)]
    assert cluster.gather(repr, [(len, "not a task"), 2]) == [repr((len, "not a task")), "2"]
    assert cluster.gather(len, []) == []
    assert cluster.gather(abs, range(0, -70, -1)) == list(range(70))


def test_reduce_combines_in_order(cluster):
    done = []
    assert cluster.reduce(str, range(70), "".join, done.append) == "".join(map(str, range(70)))
    assert sorted(done) == list(range(70))


def test_error_on_a_worker_reaches_the_caller_as_it_is(cluster):
    def refuse(number):
        if number == 3:
            raise InputError("three is bad")
        return number

    with pytest.raises(InputError, match="three is bad"):
        cluster.gather(refuse, range(6))
    with pytest.raises(InputError, match="three is bad"):
        cluster.reduce(refuse, range(20), sum)


def test_a_failed_reduction_leaves_the_client_connected_and_no_task_behind(cluster):
    def refuse_first(number):
        time.sleep(0.05)
        return 1 / number

    stream = cluster.client.scheduler_comm
    with pytest.raises(ZeroDivisionError):
        cluster.reduce(refuse_first, range(200), sum)
    wait_for(lambda: not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    assert cluster.gather(abs, [-1]) == [1]
    assert cluster.client.scheduler_comm is stream


def test_local_cluster_listens_on_loopback_sees_the_environment_and_ends(monkeypatch, cluster):
    cluster.worker_addresses()  # an earlier cluster must not fix the environment of later ones
    monkeypatch.setenv("TOPICTREE_TEST_VARIABLE", "set later")
    with Cluster(workers=1) as local:
        (pid,) = local.client.run(os.getpid).values()
        assert local.gather(os.getenv, ["TOPICTREE_TEST_VARIABLE", "OMP_NUM_THREADS"]) == ["set later", "1"]
        sockets = [one for process in (os.getpid(), pid) for one in psutil.Process(process).net_connections("inet")]
        assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert not psutil.pid_exists(pid)


def test_task_that_kills_its_workers_is_explained():
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), Cluster(workers=1) as doomed:
        with pytest.raises(TopicTreeError, match="Workers kept dying in the task exit"):
            doomed.gather(os._exit, [1])
        assert doomed.gather(abs, [-1]) == [1]


def test_joining_leaves_the_cluster_running(cluster):
    with Cluster(scheduler=cluster.client.scheduler.address) as joined:
        assert joined.worker_addresses() == cluster.worker_addresses()
    assert cluster.gather(abs, [-1]) == [1]


def test_absent_scheduler_is_explained():
    with socket.socket() as reserved, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"), Cluster(scheduler=address) as absent:
            absent.worker_addresses()
