"""How long each step of a stage took, read from its progress."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from topictree.models.treelad.settings import Schedule
from topictree.pipeline.cluster.progress import Progress, Step
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.run import Run


class Timeline(Progress):
    def __init__(self) -> None:
        super().__init__(quiet=True)
        self.seconds: Counter[str] = Counter()
        self._shares: dict[str, list[tuple[float, float]]] = {}

    @contextmanager
    def step(self, title: str, unit: str, total: float | None = None) -> Iterator[Step]:
        started, shares = time.perf_counter(), self._shares.setdefault(title, [])
        with super().step(title, unit, total) as step:
            update = step.update

            def recorded(done: float, total: float | None = None) -> None:
                if total:
                    shares.append((done / total, time.perf_counter()))
                update(done, total)

            step.update = recorded
            yield step
        self.seconds[title] += time.perf_counter() - started

    def sweep_seconds(self, run: Run, corpus: Corpus) -> float:
        """TREE-LAD's sweeps with their merges. The first is timed as the mean of the rest: it follows the set-up."""
        schedule = Schedule.of(run.settings.treelad, corpus.manifest.split_sizes["train"])
        rounds = schedule.passes + schedule.sweeps
        sweeps = [(share * rounds - schedule.passes, at) for share, at in self._shares["Training TREE-LAD"]]
        (first, began), *_, (last, ended) = [one for one in sweeps if 1 <= one[0] < schedule.sweeps]
        return schedule.sweeps * (ended - began) / (last - first)
