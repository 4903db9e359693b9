"""Run one long task on each Dask worker, joined in a group, and start it again when the workers change."""

import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import starmap
from typing import Any, TypeVar

from topictree.errors import InputError, TopicTreeError
from topictree.models.core.rank import Alone
from topictree.pipeline.cluster.cluster import Cluster, InProcess
from topictree.pipeline.cluster.gang.attempt import Attempt, RankLost
from topictree.pipeline.cluster.gang.member import Member, Regrouping
from topictree.pipeline.cluster.gang.roster import NO_GPU, Devices, Roster, has_gpus
from topictree.pipeline.cluster.gang.torch_group import Traffic
from topictree.pipeline.cluster.gang.turns import turn_on_gpus
from topictree.pipeline.cluster.gang.watch import Watch
from topictree.pipeline.cluster.gpus import current_gpu, on_device, visible_gpus
from topictree.pipeline.settings.sections import ClusterSettings

Result = TypeVar("Result")


@dataclass(frozen=True)
class GangSummary:
    """Of the gang that finished the training."""

    ranks: int
    device: str
    """`CPU`, or the names of the GPUs."""
    seconds: float
    bytes_exchanged: int
    """What all ranks together handed to all-reduces and exchanges."""
    seconds_exchanging: float
    """The mean over the ranks, including their waits for each other."""
    restarts: int
    """How many gangs came before it in this command."""


@dataclass
class Gang:
    """Its task is run from the top after each change of workers, and finds its own checkpoint."""

    cluster: Cluster
    settings: ClusterSettings
    uses_gpu: bool = False
    on_progress: Callable[[int, int], None] = lambda done, total: None
    note: Callable[[str], None] = lambda message: None
    useful_cpus: int | None = None
    """Without GPUs, more ranks than this would spend longer on their messages than they save."""
    _failures: int = 0
    """Since the last checkpoint."""

    def run(self, task: Callable[[Member], Result]) -> tuple[list[Result], GangSummary]:
        if isinstance(self.cluster, InProcess):
            return self._run_here(task)
        self.cluster.worker_addresses()  # waits for the first workers, and checks them
        roster = Roster(self.cluster, self.settings, self.uses_gpu, self.note, self.useful_cpus)
        devices, restarts = roster.muster(), 0
        while True:
            names = ", ".join(sorted(set(starmap(roster.name_of, devices.items()))))
            try:
                with turn_on_gpus(self.cluster.client, self.note) if has_gpus(devices) else nullcontext():
                    started = time.monotonic()
                    outcomes = Attempt[Result](self.cluster, roster, devices, self.settings, self._on_event).run(task)
                return _summed_up(outcomes, names, started, restarts)
            except Regrouping:
                self.note("More workers have joined.")
                devices = roster.muster()
            except RankLost as loss:
                devices = self._recover(roster, devices, loss)
            restarts += 1
            self.note(f"Training goes on with {len(devices)} worker{'s' * (len(devices) > 1)}.")

    def _recover(self, roster: Roster, devices: Devices, loss: RankLost) -> Devices:
        self._failures += 1
        if self._failures > self.settings.retries:
            raise TopicTreeError(
                f"{loss}. That is failure {self._failures} since the last checkpoint, and cluster.retries is "
                f"{self.settings.retries}. Run the same command again to resume."
            ) from None
        self.note(f"{loss}. Waiting up to {self.settings.replacement_seconds:g} s for a replacement.")
        try:
            return roster.muster(lost=devices)
        except TopicTreeError as error:
            raise TopicTreeError(f"{loss}. {error}") from None

    def _on_event(self, kind: str, *details: Any) -> None:
        if kind == "progress":
            self.on_progress(*details)
        elif kind == "note":
            self.note(*details)
        elif kind == "checkpoint":
            self._failures = 0

    def _run_here(self, task: Callable[[Member], Result]) -> tuple[list[Result], GangSummary]:
        gpus = list(visible_gpus().values()) if self.uses_gpu and self.settings.use_gpus else []
        if self.uses_gpu and self.settings.require_gpus and not gpus:
            raise InputError(NO_GPU)
        started, number = time.monotonic(), current_gpu() if gpus else None
        device, name = ("cpu", "CPU") if number is None else (f"cuda:{number}", gpus[number])
        with on_device(device):
            result = task(Member(Alone(), device, self.on_progress, tempfile.gettempdir(), Watch(self._on_event)))
        return _summed_up([(result, Traffic())], name, started, 0)


def _summed_up(
    outcomes: list[tuple[Result, Traffic]], device: str, started: float, restarts: int
) -> tuple[list[Result], GangSummary]:
    sent, waited = sum(own.bytes for _, own in outcomes), sum(own.seconds for _, own in outcomes)
    summary = GangSummary(len(outcomes), device, time.monotonic() - started, sent, waited / len(outcomes), restarts)
    return [result for result, _ in outcomes], summary
