"""Two Dask workers with a memory limit, as a user would deploy them, and the peak memory of a process."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import dask.config
import yaml
from distributed import LocalCluster

from topictree.pipeline.cluster.cluster import Cluster

Result = TypeVar("Result")

_DEPLOYED = Path(__file__).parent.parent / "deploy/dask.yaml"


@contextmanager
def limited_workers(limit_bytes: int) -> Iterator[Cluster]:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    dask.config.update(dask.config.config, yaml.safe_load(_DEPLOYED.read_text()))
    local = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit_bytes, **loopback)
    with local, Cluster(scheduler=local.scheduler_address) as cluster:
        workers = cluster.worker_addresses()
        yield cluster
        if cluster.worker_addresses() != workers:
            raise SystemExit("A worker passed its memory limit and was restarted.")


def peak_bytes() -> int:
    """Since the last call. Linux only; `ru_maxrss` would include the peak of the process that started this one."""
    status = Path("/proc/self/status").read_text()
    Path("/proc/self/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """So that a client's memory owes nothing to earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
