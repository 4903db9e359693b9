"""Estimate what more workers would give: time one rank's share of the work, and charge its messages to a network."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from topictree.models.core.association import Association
from topictree.models.core.rank import Alone, Rank
from topictree.models.ntsntm.batches import epochs_of
from topictree.models.ntsntm.objective import Noise
from topictree.models.ntsntm.schedule import Schedule
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.step import Learner
from topictree.models.treelad.sampler import Sampler
from topictree.pipeline.placing.view import View
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.train.feed import ArrayCache, load_share

WORKERS = (2, 8, 16, 32, 128)
BYTES_A_SECOND, SECONDS_A_MESSAGE = 1.25e9, 50e-6
"""Assumed: each worker has 10 Gbit/s to itself."""
_STEPS_TOGETHER = 5
"""The top words are ranked once in as many."""


@dataclass
class AbsentPeers:
    """Rank 0 of a group whose other ranks are not there. It counts what it would send, and gets its own data back."""

    size: int
    rank: int = 0
    bytes: float = 0
    messages: float = 0

    def sum_in_place(self, values: Any) -> None:
        """A ring all-reduce, as gloo's is."""
        self.bytes += 2 * (self.size - 1) / self.size * values.nbytes
        self.messages += 2 * (self.size - 1)

    def exchange(self, outgoing: Sequence[torch.Tensor], incoming: Sequence[torch.Tensor]) -> None:
        for peer in range(1, self.size):
            incoming[peer].copy_(outgoing[0][-len(incoming[peer]) :])
            self.bytes += outgoing[peer].nbytes
            self.messages += 1


@dataclass(frozen=True)
class Round:
    """One rank's step or sweep."""

    computing: float
    bytes: float
    messages: float

    @classmethod
    def timed(cls, work: Callable[[], object], group: AbsentPeers, rounds_in_work: int, repeats: int) -> "Round":
        work()
        group.bytes = group.messages = 0
        times = []
        for _ in range(repeats):
            started = time.thread_time()
            work()
            times.append(time.thread_time() - started)
        rounds = repeats * rounds_in_work
        return cls(statistics.median(times) / rounds_in_work, group.bytes / rounds, group.messages / rounds)

    @property
    def sending(self) -> float:
        return self.bytes / BYTES_A_SECOND + self.messages * SECONDS_A_MESSAGE

    @property
    def seconds(self) -> float:
        return self.computing + self.sending

    def __str__(self) -> str:
        sent = f"{self.bytes / 1e6:.1f} MB in {self.messages:.0f} messages"
        return f"{1e3 * self.computing:.0f} ms computing, {1e3 * self.sending:.0f} ms for {sent}"


def ntsntm_step(run: Run, corpus: Corpus, rank: Rank) -> Round:
    settings, words = run.settings.ntsntm, corpus.manifest.vocabulary_size
    steps = Schedule.of(settings, corpus.manifest.split_sizes["train"]).steps_per_epoch
    network, generator = StoredModel.open(run.folder, "ntsntm").load().network, torch.Generator()
    learner = Learner(network, settings, rank.group, 1e5, Association.count(rank.training[0], words, Alone()))
    parts = epochs_of(rank.training, steps, np.random.default_rng(0))

    def work() -> None:
        for _ in range(_STEPS_TOGETHER):
            batch = Batch.of(next(parts), words)
            learner.step(batch, Noise.draw(network, batch, settings, generator), step_size=0)

    return Round.timed(work, rank.group, _STEPS_TOGETHER, repeats=9)


def treelad_sweep(run: Run, corpus: Corpus, rank: Rank) -> Round:
    tree, numbers = StoredModel.open(run.folder, "treelad").load().tree, count(1)
    sampler = Sampler(rank, tree, corpus.manifest.vocabulary_size, run.settings.treelad, seed=0)
    sampler.settle(0)
    return Round.timed(lambda: sampler.sweep(next(numbers), keep=True), rank.group, 1, repeats=3)


def estimate(run: Run, job: float, epochs: float, sweeps: float, by_shard: float) -> None:
    """The seconds are those of two workers. Whatever of `job` is none of the other three is taken not to shrink."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    corpus, rounds = Corpus.open(run.folder), {}
    shards, fixed = len(corpus.manifest.shards), job - epochs - sweeps - by_shard
    print(f"An estimate, with {fixed:.0f} s that do not shrink, and {shards} shards:")
    for workers in WORKERS:
        with TemporaryDirectory() as folder:
            training, _ = load_share(corpus, 0, workers, ArrayCache(Path(folder), 2**30), View())
            rank = Rank(training, group=AbsentPeers(workers))
            rounds[workers] = step, sweep = ntsntm_step(run, corpus, rank), treelad_sweep(run, corpus, rank)
        parts = (
            epochs * step.seconds / rounds[2][0].seconds,
            sweeps * sweep.seconds / rounds[2][1].seconds,
            by_shard * math.ceil(shards / workers) / math.ceil(shards / 2),
        )
        print(f"  {workers} workers: a step is {step}; a sweep is {sweep}")
        print(
            "    epochs {:.0f} s, sweeps {:.0f} s, by shard {:.0f} s, job {:.0f} s".format(*parts, fixed + sum(parts))
        )
