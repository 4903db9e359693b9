"""What one stage asks of the cluster, and which workers fall short of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from topictree.errors import TopicTreeError
from topictree.pipeline.preflight import Check, UnfitWorkerError, check_for
from topictree.pipeline.settings import ClusterSettings

if TYPE_CHECKING:
    from distributed import Client

_POLL_SECONDS = 0.2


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

    def check(self) -> Check:
        return check_for(self.paths, self.store_packages)

    def wait_for_workers(self, client: "Client") -> None:
        wanted, started = self.settings.min_workers, time.monotonic()
        if (present := len(client.nthreads())) < wanted:
            self.note(f"Waiting for workers: {present} of {wanted} have joined.")
        while (present := len(client.nthreads())) < wanted:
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
