"""Notice frozen workers and have them removed, so that Dask gives their tasks to others and nothing waits for ever."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from topictree.pipeline.settings import ClusterSettings

if TYPE_CHECKING:
    from distributed import Client

_TICK_SECONDS = 0.5
_LONGEST_TICK_SECONDS = 2.0
_HEARTBEATS_MISSED = 4
_NANNY_SECONDS = 15


@dataclass(frozen=True)
class Terms:
    """What the current stage asks of the cluster."""

    settings: ClusterSettings = field(default_factory=ClusterSettings)
    note: Callable[[str], None] = lambda message: None
    paths: dict[str, str] = field(default_factory=dict)
    """As `preflight.check_for` takes them."""


class Warden:
    """A thread in the client that follows the workers' heartbeats, as the scheduler records them."""

    def __init__(self, client: "Client", terms: Callable[[], Terms], on_deserted: Callable[[], None]) -> None:
        """`on_deserted` is called while the cluster has been without any worker for `cluster.wait_seconds`."""
        self._client, self._terms, self._on_deserted = client, terms, on_deserted
        self.reasons: dict[str, str] = {}
        """Why each evicted worker was."""
        self.leaving: set[str] = set()
        """Evicted workers that the scheduler may still list."""
        self._heartbeats: dict[str, float] = {}
        self._silences = defaultdict[str, float](float)
        self._pauses = defaultdict[str, float](float)
        self._suspects: set[str] = set()
        self._deserted = 0.0
        self._stop = threading.Event()
        _in_background(self._patrol)

    def stop(self) -> None:
        self._stop.set()

    def evict(self, worker: str, reason: str) -> None:
        """What Dask itself does after five silent minutes: the worker's nanny restarts it, or else it is dropped."""
        self.reasons[worker] = reason
        self.leaving.add(worker)
        self._terms().note(f"Worker {worker} {reason}, so it is restarted or dropped.")
        _in_background(self._restart, worker)

    def _patrol(self) -> None:
        looked = time.monotonic()
        while not self._stop.wait(_TICK_SECONDS):
            with suppress(Exception):  # the stage hears of a lost scheduler through its futures
                scheduler: Any = self._client.scheduler
                workers = self._client.sync(scheduler.identity)["workers"]
                # Time for which the client or the scheduler stood still is not held against the workers.
                elapsed, looked = min(time.monotonic() - looked, _LONGEST_TICK_SECONDS), time.monotonic()
                self._look(workers, elapsed)

    def _look(self, workers: dict[str, Any], elapsed: float) -> None:
        from distributed.scheduler import heartbeat_interval

        settings = self._terms().settings
        timeout = max(settings.timeout, _HEARTBEATS_MISSED * heartbeat_interval(len(workers)))
        for worker, about in workers.items():
            is_silent = about["last_seen"] == self._heartbeats.get(worker)
            self._heartbeats[worker] = about["last_seen"]
            self._silences[worker] = self._silences[worker] + elapsed if is_silent else 0
            if self._silences[worker] > timeout and worker not in self._suspects | self.leaving:
                self._suspects.add(worker)
                _in_background(self._judge, worker, bool(about["nanny"]), settings)
            self._pauses[worker] = self._pauses[worker] + elapsed if _is_paused_and_idle(about) else 0
            if self._pauses[worker] > settings.timeout and worker not in self.leaving:
                self.evict(
                    worker, f"stayed paused for lack of memory for over {settings.timeout:g} s (cluster.timeout)"
                )
        self._deserted = 0 if workers else self._deserted + elapsed
        if self._deserted > settings.wait_seconds:
            self._on_deserted()

    def _judge(self, worker: str, has_nanny: bool, settings: ClusterSettings) -> None:
        """A long call that holds the GIL, such as loading a library, also stops the heartbeats."""
        is_spared = worker.startswith("inproc://") or (
            has_nanny and self._silences[worker] < settings.longest_wait and self._is_computing(worker, settings)
        )
        if not is_spared and self._silences[worker] and not self._stop.is_set():
            self.evict(worker, f"froze: it was silent for over {settings.timeout:g} s (cluster.timeout)")
        self._suspects.discard(worker)

    def _is_computing(self, worker: str, settings: ClusterSettings) -> bool:
        async def ask_nanny(dask_worker: Any) -> bool:
            import asyncio

            import psutil

            process = psutil.Process(dask_worker.pid)
            before = sum(process.cpu_times()[:2])
            await asyncio.sleep(1)
            return bool(sum(process.cpu_times()[:2]) > before)

        async def ask() -> Any:
            return await self._client.run(ask_nanny, workers=[worker], nanny=True)

        try:
            return bool(self._client.sync(ask, callback_timeout=min(settings.timeout + 2, _NANNY_SECONDS))[worker])
        except Exception:
            return False  # the whole host is frozen, or the worker has gone

    def _restart(self, worker: str) -> None:
        with suppress(Exception):
            scheduler: Any = self._client.scheduler
            self._client.sync(
                scheduler.restart_workers,
                workers=[worker],
                timeout=_NANNY_SECONDS,
                wait_for_workers=False,
                on_error="return",
                stimulus_id="topictree-frozen-worker",
            )
        self._silences[worker] = self._pauses[worker] = 0
        self.leaving.discard(worker)


def _is_paused_and_idle(about: dict[str, Any]) -> bool:
    """With no task left to end and free some memory, it would sit on those that it was given for ever."""
    tasks = about["metrics"].get("task_counts", {})
    return about["status"] == "paused" and not (tasks.get("executing") or tasks.get("long-running"))


def _in_background(job: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=job, args=arguments, name="topictree-warden", daemon=True).start()
