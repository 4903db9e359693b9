"""One gang, from its launch until it has finished or lost a rank."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.gang.member import Member, announce_newcomers, take_seat
from topictree.pipeline.cluster.gang.roster import FETCH_SECONDS, Devices, Roster, strength
from topictree.pipeline.cluster.gang.torch_group import Seat, Traffic
from topictree.pipeline.cluster.gang.watch import PeerLostError, State
from topictree.pipeline.cluster.tasks import Call
from topictree.pipeline.settings.sections import ClusterSettings

if TYPE_CHECKING:
    from distributed import Future

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_MEMBERSHIP_SECONDS = 0.5
_CAUSE_SECONDS = 5.0
_NETWORK_ADVICE = "check that workers can reach each other's ports, or raise cluster.timeout"


class RankLost(Exception):
    """Says which worker failed, and why. Another gang may fare better."""


class Attempt(Generic[Result]):
    def __init__(
        self,
        cluster: Cluster,
        roster: Roster,
        devices: Devices,
        settings: ClusterSettings,
        on_event: Callable[..., None],
    ) -> None:
        """`on_event` gets what ranks `tell`, except what this class needs itself."""
        self._cluster, self._roster, self._settings, self._on_event = cluster, roster, settings, on_event
        self._devices, self._workers = devices, list(devices)
        self._job = f"topictree-{uuid.uuid4().hex}"
        self._hosts = dict(roster.hosts)
        self._events = SimpleQueue[Any]()
        self._futures: dict[str, Future[Any]] = {}
        self._results: dict[str, tuple[Result, Traffic]] = {}
        self._states: dict[str, State] = {}
        self._announcement: Future[bool] | None = None
        self._started = time.monotonic()
        self._first_complaint: float | None = None

    def run(self, task: Callable[[Member], Result]) -> list[tuple[Result, Traffic]]:
        client = self._cluster.client
        # The task may hold much, such as all pairs of labels, so it is sent once, and workers hand it on.
        seated = self._cluster.submit_to(self._workers[0], "plan", Call, take_seat, task)
        client.subscribe_topic(self._job, lambda event: self._events.put(event[1]))
        try:
            self._launch(seated, 0, None)
            checked = time.monotonic()
            while len(self._results) < len(self._workers):
                time.sleep(_POLL_SECONDS)
                self._hear_events(seated)
                self._collect()
                if time.monotonic() - checked > _MEMBERSHIP_SECONDS:
                    checked = time.monotonic()
                    self._check_workers()
            return [self._results[worker] for worker in self._workers]
        finally:
            with suppress(Exception):  # a lost scheduler must not hide the first error
                # Each rank's watch notices this.
                client.cancel([seated, *self._futures.values(), *filter(None, [self._announcement])])
                client.unsubscribe_topic(self._job)
            self._hear_events(None)

    def _launch(self, seated: "Future[Call]", rank: int, rendezvous: tuple[str, int] | None) -> None:
        worker, size, settings = self._workers[rank], len(self._workers), self._settings
        device, process = self._devices[worker], self._hosts[worker].process
        seat = Seat(self._job, rank, size, device, process, rendezvous, settings.timeout, settings.longest_wait)
        self._futures[worker] = self._cluster.submit_to(worker, "train", _run_rank, seat, inputs=[seated])

    def _hear_events(self, seated: "Future[Call] | None") -> None:
        while not self._events.empty():
            rank, kind, *details = self._events.get()
            if kind == "state":
                self._states[self._workers[rank]] = details[0]
            elif kind != "rendezvous":
                self._on_event(kind, *details)
            elif seated is not None:
                for other in range(1, len(self._workers)):
                    self._launch(seated, other, (details[0], details[1]))

    def _collect(self) -> None:
        """Raises a rank's own failure at once. Those that only lost a peer allow the cause a moment to show."""
        from distributed import KilledWorker

        complaints = []
        for worker, future in self._futures.items():
            error = future.exception() if future.status == "error" else None
            if isinstance(error, KilledWorker):
                raise self._left(worker)
            if isinstance(error, PeerLostError):
                complaints.append(f"Worker {worker} lost touch with the other ranks ({error}); {_NETWORK_ADVICE}")
            elif future.status in ("error", "cancelled"):
                self._cluster.result_of(future)
            elif future.status == "finished" and worker not in self._results:
                with suppress(TimeoutError):  # a dead worker's pinned task would stay pending for ever
                    self._results[worker] = self._cluster.result_of(future, FETCH_SECONDS)
        if complaints:
            self._first_complaint = self._first_complaint or time.monotonic()
            if time.monotonic() - self._first_complaint > _CAUSE_SECONDS:
                self._check_workers()
                raise RankLost(complaints[0])

    def _check_workers(self) -> None:
        settings, monitor = self._settings, self._cluster.monitor
        present = self._cluster.usable_workers()
        unfinished = [worker for worker in self._workers if worker not in self._results]
        for worker in unfinished:
            if worker in present and self._states.get(worker) == "stuck":
                monitor.evict(worker, f"hung: its rank did nothing for over {settings.timeout:g} s (cluster.timeout)")
                present.remove(worker)
            if worker not in present:
                raise self._left(worker)
        if unfinished and all(self._states.get(worker) == "waiting" for worker in unfinished):
            raise RankLost(
                f"Workers {', '.join(unfinished[:3])}{' and others' * (len(unfinished) > 3)} lost touch: all ranks "
                f"waited for each other for over {settings.timeout:g} s; {_NETWORK_ADVICE}"
            )
        absent = [worker for worker in unfinished if worker not in self._states]
        if absent and time.monotonic() - self._started > settings.longest_wait:
            raise RankLost(f"Worker {absent[0]} never started its rank: it is busy, or paused for lack of memory")
        if strength(self._roster.on_offer(present)) > strength(self._devices):
            self._announce()

    def _announce(self) -> None:
        told = self._announcement
        with suppress(TimeoutError):
            if told is None or (told.status == "finished" and not told.result(FETCH_SECONDS)):
                self._announcement = self._cluster.submit_to(
                    self._workers[0], "announce", announce_newcomers, self._job
                )

    def _left(self, worker: str) -> RankLost:
        reason = self._cluster.monitor.reasons.pop(worker, "left the cluster: it was stopped, or ran out of memory")
        return RankLost(f"Worker {worker} {reason}")


def _run_rank(seat: Seat, seated: Call) -> Any:
    return seated(seat)
