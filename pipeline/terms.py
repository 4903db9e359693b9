"""What one stage asks of the cluster, and which workers fall short of it."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from topictree.errors import TopicTreeError
from topictree.pipeline.preflight import Check, UnfitWorkerError, check_for
from topictree.pipeline.settings import ClusterSettings

if TYPE_CHECKING:
    from distributed import Client, Future

_POLL_SECONDS = 0.2
_WAITING_TASKS_FOR_A_THREAD = 10
"""An adaptive cluster allows 5 s for its tasks, and takes an unknown one to need 0.5 s."""


@dataclass
class Terms:
    settings: ClusterSettings = field(default_factory=ClusterSettings)
    note: Callable[[str], None] = lambda message: None
    paths: dict[str, str] = field(default_factory=dict)
    """As `preflight.check_for` takes them."""
    store_packages: set[str] = field(default_factory=set)
    unfit: set[str] = field(default_factory=set)
    """The workers that the stage leaves out."""
    pinned_to: list[str] | None = None
    """The only workers that may run the current tasks. Dask cannot be told which to avoid."""
    demand: list["Future[int]"] = field(default_factory=list)
    """Tasks that no worker can run. An adaptive cluster starts and keeps workers only while tasks are waiting."""

    def check(self) -> Check:
        return check_for(self.paths, self.store_packages)

    def wait_for_workers(self, client: "Client", may_adapt: bool) -> None:
        wanted, started = self.settings.min_workers, time.monotonic()
        if (present := len(client.nthreads())) < wanted:
            self.note(f"Waiting for workers: {present} of {wanted} have joined.")
        while True:
            threads = client.nthreads()
            tasks = 1 + _WAITING_TASKS_FOR_A_THREAD * max(threads.values(), default=1) * (wanted - 1)
            if may_adapt and (missing := range(len(self.demand), tasks)):
                keys = [f"topictree-demand-{uuid.uuid4().hex}" for _ in missing]
                self.demand += client.map(int, missing, key=keys, resources={"topictree-demand": 1})
            if (present := len(threads)) >= wanted:
                return
            if time.monotonic() - started > self.settings.wait_seconds:
                raise TopicTreeError(too_few_workers(present, self.settings))
            time.sleep(_POLL_SECONDS)

    def check_workers(self, client: "Client") -> list[UnfitWorkerError]:
        complaints = client.run(self.check(), on_error="ignore")
        return [UnfitWorkerError(worker, complaint) for worker, complaint in sorted(complaints.items()) if complaint]

    def leave_out(self, client: "Client", refusals: list[UnfitWorkerError]) -> None:
        """Raises the first of them if too few workers would remain."""
        self.unfit.update(refusal.worker for refusal in refusals)
        if refusals and len(client.nthreads().keys() - self.unfit) < self.settings.min_workers:
            raise refusals[0]
        for refusal in refusals:
            self.note(f"{refusal} It is left out.")


def too_few_workers(present: int, settings: ClusterSettings) -> str:
    return (
        f"After {settings.wait_seconds:g} s (cluster.wait_seconds) the cluster has {present} usable workers, and "
        f"cluster.min_workers is {settings.min_workers}. Start more, and run the same command again."
    )
