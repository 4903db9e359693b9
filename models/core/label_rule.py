"""From documents' scores for every label to the labels that they are given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import levels_of

Scores = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class LabelPaths:
    """Labels written as paths imply their ancestors."""

    parents: NDArray[np.int64]
    """Each label's parent label, or -1."""

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """Each child with its parent, the deepest first."""
        order = np.argsort(-levels_of(self.parents), kind="stable")[: np.count_nonzero(self.parents >= 0)]
        return list(zip(order.tolist(), self.parents[order].tolist(), strict=True))

    def raised(self, values: NDArray[np.generic], join: np.ufunc) -> NDArray[np.generic]:
        """Documents × labels, with each label's value joined into its ancestors'."""
        values = values.copy()
        for child, parent in self.links:
            values[:, parent] = join(values[:, parent], values[:, child])
        return values

    def own(self, sums: Scores) -> Scores:
        """The inverse of adding up: what each label has beyond its children."""
        own = sums.copy()
        for child, parent in self.links:
            own[:, parent] -= sums[:, child]
        return np.maximum(own, 0)

    def deepest(self, has_label: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Without those that another implies."""
        deepest = has_label.copy()
        for child, parent in self.links:
            deepest[:, parent] &= ~has_label[:, child]
        return deepest


@dataclass(frozen=True, eq=False)
class LabelRule:
    threshold: float = 0.0
    """Labels that score above it are given."""
    paths: LabelPaths | None = None
    """If set, the best label is given too, with its ancestors."""
    is_exclusive: bool = False
    """Nothing else is, and the scores are those of a choice of one."""

    def chosen(self, scores: Scores) -> NDArray[np.bool_]:
        chosen = np.zeros(scores.shape, np.bool_) if self.is_exclusive else scores > self.threshold
        if self.paths is None:
            return chosen
        best = (self.paths.own(scores) if self.is_exclusive else scores).argmax(axis=1)
        chosen[np.arange(len(scores)), best] = True
        return np.asarray(self.paths.raised(chosen, np.logical_or), np.bool_)
