"""How long training runs, and what happens at which sweep."""

import math
from dataclasses import dataclass
from typing import Self

from topictree.models.treelad.settings import TreeLADSettings


def _rounds(documents: int, most: int, up_to: int, least: int) -> int:
    """Beyond `up_to` documents each round teaches more, and fewer are needed."""
    return max(round(most * math.sqrt(min(1, up_to / max(documents, 1)))), least)


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    discarded: int
    """The sweeps of burn-in. At least one sweep follows them."""
    passes: int
    """Of the classifier."""

    @classmethod
    def of(cls, settings: TreeLADSettings, documents: int) -> Self:
        sweeps = settings.sweeps or _rounds(documents, most=50, up_to=100_000, least=15)
        passes = settings.classifier_passes or _rounds(documents, most=8, up_to=25_000, least=4)
        return cls(sweeps, int(settings.burn_in * sweeps), passes)

    @property
    def fold_sweeps(self) -> int:
        """Of each chain that gives the classifier its features. Labels rank well long before topics settle."""
        return min(self.sweeps, max(self.sweeps // 8, 2))

    def keeps(self, sweep: int) -> bool:
        """Whether the sweep's topics join the average."""
        return sweep > self.discarded

    def move_sweeps(self) -> set[int]:
        """The sweeps after which labels may move: all within burn-in, so that the average is of one tree."""
        return {self.discarded * quarters // 4 for quarters in (1, 2, 3)} - {0}
