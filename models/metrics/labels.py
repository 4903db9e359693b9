"""How well ranked and predicted labels match the true ones, in sums that add up over blocks of documents."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import best_first
from topictree.models.core.documents import Documents

_WHOLE = 2**30
"""A document's average precision is counted in whole units, so that a sum does not depend on its order."""


@dataclass(frozen=True)
class LabelTally:
    documents: int
    average_precision: int
    right_in_first: NDArray[np.int64]
    """True labels among each document's first 1 and first 5."""
    by_label: NDArray[np.int64]
    """Three rows: how often each label is true, predicted, and both."""

    @classmethod
    def count(
        cls, documents: Documents, scores: NDArray[np.float32], threshold: float, learnt: NDArray[np.int64]
    ) -> Self:
        """Every document must have a label. Only the `learnt` labels are ranked, and only for a document with a word.

        Any other true label is missed, and earns nothing from the place that a tie would give it.
        """
        label_count = scores.shape[1]
        truth = np.zeros(scores.shape, np.bool_)
        truth[np.repeat(np.arange(len(documents)), np.diff(documents.label_starts)), documents.label_ids] = True
        places, ranked = best_first(scores[:, learnt], len(learnt))
        labels, has_words = learnt[places], np.diff(documents.word_starts)[:, None] > 0
        right, predicted = has_words & np.take_along_axis(truth, labels, axis=1), has_words & (ranked > threshold)

        # As in scikit-learn, labels with one score all take the last of their ranks.
        ranks = np.tile(np.arange(1, ranked.shape[1] + 1), (len(ranked), 1))
        ranks[:, :-1][ranked[:, :-1] == ranked[:, 1:]] = ranked.shape[1]
        ranks = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
        precisions = np.take_along_axis(right.cumsum(axis=1), ranks - 1, axis=1) / ranks
        average_precisions = (precisions * right).sum(axis=1) / truth.sum(axis=1)

        chosen = (labels[predicted], labels[predicted & right])
        return cls(
            len(documents),
            int(np.rint(average_precisions * _WHOLE).astype(np.int64).sum()),
            np.array([right[:, :1].sum(), right[:, :5].sum()]),
            np.stack([truth.sum(axis=0), *(np.bincount(ids, minlength=label_count) for ids in chosen)]),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.documents + other.documents,
            self.average_precision + other.average_precision,
            self.right_in_first + other.right_in_first,
            self.by_label + other.by_label,
        )

    def scores(self) -> dict[str, float]:
        """Macro F1 leaves out a label that is never true and never predicted, whose F1 would be 0/0."""
        true, predicted, both = self.by_label
        occurs = true + predicted > 0
        return {
            "lrap": self.average_precision / _WHOLE / self.documents,
            "precision_at_1": float(self.right_in_first[0] / self.documents),
            "precision_at_5": float(self.right_in_first[1] / 5 / self.documents),
            "micro_f1": float(2 * both.sum() / (true + predicted).sum()),
            "macro_f1": float(np.mean(2 * both[occurs] / (true + predicted)[occurs])),
        }
