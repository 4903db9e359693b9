"""How long training runs, and what happens at which sweep."""

from dataclasses import dataclass
from typing import Self

from topictree.models.treelad.settings import TreeLADSettings

_SMALL_CORPUS = 100_000
"""Beyond this many documents each round teaches the topics more, and fewer rounds are needed."""


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    discarded: int
    """The sweeps of burn-in. At least one sweep follows them."""
    passes: int
    """Of the classifier."""

    @classmethod
    def of(cls, settings: TreeLADSettings, documents: int) -> Self:
        scale = min(1, _SMALL_CORPUS / max(documents, 1)) ** 0.5
        sweeps = settings.sweeps or max(round(50 * scale), 15)
        return cls(sweeps, int(settings.burn_in * sweeps), settings.classifier_passes or max(round(8 * scale), 4))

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
