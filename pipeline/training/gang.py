"""Launch one long task on each Dask worker, joined in a torch.distributed group, and watch over them."""

import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from topictree.errors import TopicTreeError
from topictree.models.rank import Alone
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.in_process import InProcess
from topictree.pipeline.settings import ClusterSettings
from topictree.pipeline.training.member import (
    Host,
    Member,
    PeerLostError,
    Seat,
    close_rendezvous,
    greet,
    take_seat,
    visible_gpus,
)

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_MEMBERSHIP_SECONDS = 1.0
_CAUSE_SECONDS = 5.0


def run_gang(
    cluster: Cluster,
    task: Callable[[Member], Result],
    settings: ClusterSettings,
    uses_gpu: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Result]:
    """Run `task` as every rank of a new group and return the results in order of rank."""
    if isinstance(cluster, InProcess):
        device = "cuda" if uses_gpu and settings.use_gpus and visible_gpus() else "cpu"
        return [task(Member(Alone(), device, on_progress, tempfile.gettempdir()))]
    client = cluster.client
    job = f"topictree-{uuid.uuid4().hex}"
    workers = cluster.worker_addresses()
    futures: dict[str, Future[Any]] = {}
    client.subscribe_topic(job, lambda event: on_progress(*event[1]))
    try:
        for worker in workers:
            futures[worker] = client.submit(greet, job, uses_gpu and settings.use_gpus, workers=[worker], pure=False)
        hosts = dict(zip(workers, _gather(client, futures), strict=True))
        devices = choose_devices(hosts)
        first = hosts[next(iter(devices))]
        futures = {}
        for rank, (worker, device) in enumerate(devices.items()):
            seat = Seat(job, rank, len(devices), device, first.ip, first.port, settings.timeout)
            futures[worker] = client.submit(take_seat, seat, task, workers=[worker], key=f"{job}-rank-{rank}")
        return _gather(client, futures)
    finally:
        with suppress(OSError):  # a lost scheduler must not hide the first error
            client.cancel(list(futures.values()))  # a rank notices at its next all-reduce or report
            client.unsubscribe_topic(job)
            for worker in workers:
                _close_soon(client, job, worker)


def choose_devices(hosts: dict[str, Host]) -> dict[str, str]:
    """The workers that become ranks, with their devices: one for each GPU or, without any, one for each process."""
    by_process = {host.process: worker for worker, host in reversed(hosts.items())}
    candidates = sorted(by_process.values())
    devices: dict[str, str] = {}
    claimed: set[str] = set()
    for worker in candidates:
        for index, gpu in enumerate(hosts[worker].gpus):
            if gpu not in claimed:
                claimed.add(gpu)
                devices[worker] = f"cuda:{index}"
                break
    return devices or dict.fromkeys(candidates, "cpu")


def _close_soon(client: "Client", job: str, worker: str) -> None:
    """Without waiting, because the worker may be frozen or gone."""
    from distributed import fire_and_forget

    fire_and_forget(client.submit(close_rendezvous, job, workers=[worker], allow_other_workers=True, pure=False))


def _gather(client: "Client", futures: dict[str, "Future[Any]"]) -> list[Any]:
    """Wait for tasks that are pinned to workers. A dead worker's task would stay pending for ever."""
    checked = time.monotonic()
    first_casualty: float | None = None
    while not all(future.status == "finished" for future in futures.values()):
        time.sleep(_POLL_SECONDS)
        now = time.monotonic()
        if now - checked > _MEMBERSHIP_SECONDS:
            checked = now
            if gone := sorted(futures.keys() - client.nthreads().keys()):
                raise TopicTreeError(
                    f"Worker {gone[0]} left the cluster during training: it was stopped, or ran out of memory. "
                    "Run the same command again."
                )
        failed = [future for future in futures.values() if future.status in ("error", "cancelled")]
        for future in failed:
            if not isinstance(future.exception(), PeerLostError):
                future.result()
        if failed:
            # Those ranks only lost a peer: allow the cause a moment to show.
            first_casualty = first_casualty or now
            if now - first_casualty > _CAUSE_SECONDS:
                failed[0].result()
    return [future.result() for future in futures.values()]
