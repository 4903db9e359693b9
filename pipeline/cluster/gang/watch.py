"""A rank's line to the launcher, and the thread that tells a stuck rank from one that is slow or waits for others."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from topictree.errors import TopicTreeError

if TYPE_CHECKING:
    from distributed import Worker

State = Literal["working", "waiting", "stuck"]
"""A rank is waiting, or stuck, once it has been in one exchange, or idle outside any, for the whole time-out."""

_TICK_SECONDS = 0.2
_LONGEST_TICK_SECONDS = 1.0
_HEARTBEATS_MISSED = 10


class PeerLostError(TopicTreeError):
    """This rank is sound, but another has failed or fallen silent, or the launcher has stopped the gang."""


class Watch:
    """That of a rank in the client's own process, which needs no watching."""

    has_newcomers = False
    """Whether more workers wait to join. Only rank 0 is told."""

    def __init__(self, tell: Callable[..., None]) -> None:
        self.tell = tell
        """Sends the launcher an event: its kind, then its details."""
        self._exchanges = 0
        self._is_exchanging = self._is_excused = False

    def check(self) -> None:
        """Raises if the rank should stop."""

    @contextmanager
    def exchanging(self) -> Iterator[None]:
        self.check()
        self._exchanges += 1
        self._is_exchanging = True
        try:
            yield
        finally:
            self._is_exchanging = False

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For waiting on the store, which has a time limit of its own."""
        before, self._is_excused = self._is_excused, True
        try:
            yield
        finally:
            self._is_excused = before


class WorkerWatch(Watch):
    """To be made in the thread that runs the rank."""

    def __init__(self, worker: "Worker", job: str, rank: int, timeout: float) -> None:
        super().__init__(lambda kind, *details: worker.log_event(job, (rank, kind, *details)))
        self.on_stop: Callable[[], None] = lambda: None
        """Called from the watching thread, to free a rank that waits for a peer."""
        self._worker, self._key, self._timeout = worker, worker.get_current_task(), timeout
        self._cpu_seconds = _cpu_clock_of_this_thread()
        self._last_answer, self._unanswered = worker.scheduler_delay, 0.0
        self._is_cut_off = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="topictree-watch", daemon=True)
        self._thread.start()

    def check(self) -> None:
        if self._is_cancelled():
            raise PeerLostError("the scheduler fell silent" if self._is_cut_off else "the job was cancelled")

    def end(self) -> None:
        self._ended.set()
        self._thread.join()

    def _is_cancelled(self) -> bool:
        # Dask cannot interrupt a running task; it only marks it, also when the client has died.
        task = self._worker.state.tasks.get(self._key)
        is_running = task is not None and task.state in ("executing", "long-running")
        return self._is_cut_off or not is_running or self._worker.status.name in ("closing", "closed")

    def _listen_for_scheduler(self, elapsed: float) -> None:
        """A frozen or unreachable one cannot pass on that the launcher has given up."""
        answer = self._worker.scheduler_delay  # measured anew at each heartbeat
        self._unanswered = self._unanswered + elapsed if answer == self._last_answer else 0
        self._last_answer = answer
        interval = self._worker.periodic_callbacks["heartbeat"].callback_time / 1000
        self._is_cut_off |= self._unanswered > self._timeout + _HEARTBEATS_MISSED * interval

    def _watch(self) -> None:
        state: State = "working"
        self.tell("state", state)
        activity: Any = None
        looked, unchanged_for = time.monotonic(), 0.0
        while not self._ended.wait(_TICK_SECONDS):
            if self._is_cancelled():
                self.on_stop()
                continue
            is_exchanging, now = self._is_exchanging, time.monotonic()
            elapsed = min(now - looked, _LONGEST_TICK_SECONDS)
            self._listen_for_scheduler(elapsed)
            latest = (
                ("exchange", self._exchanges) if is_exchanging else now if self._is_excused else self._cpu_seconds()
            )
            unchanged_for = unchanged_for + elapsed if latest == activity else 0
            activity, looked, before = latest, now, state
            state = "working" if unchanged_for <= self._timeout else "waiting" if is_exchanging else "stuck"
            if state != before:
                self.tell("state", state)


def _cpu_clock_of_this_thread() -> Callable[[], float]:
    """Where the system has none, a rank always seems to be at work."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.monotonic
    clock = time.pthread_getcpuclockid(threading.get_ident())
    return lambda: time.clock_gettime(clock)
