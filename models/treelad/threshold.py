"""Choose the score above which a label is predicted."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from topictree.models.documents import Documents
from topictree.models.fitted import FittedModel
from topictree.models.rank import Rank

_CANDIDATES = np.geomspace(1e-4, 1, 401)[:-1].astype(np.float32)
_LEAST_VALIDATION_DOCUMENTS = 20
_TRAINING_SAMPLE = 5000


def choose_threshold(model: FittedModel, rank: Rank) -> float:
    """The best micro-averaged F1 on the validation documents, joined by some training ones if they are too few."""
    sizes = np.array([_count_labelled(rank.validation), _count_labelled(rank.training)], np.int64)
    rank.group.sum_in_place(sizes)
    tally = _tally(model, rank.validation)
    if sizes[0] < _LEAST_VALIDATION_DOCUMENTS:
        stride = sizes[1] // _TRAINING_SAMPLE + 1
        tally += _tally(model, (block.take(np.flatnonzero(block.positions % stride == 0)) for block in rank.training))
    rank.group.sum_in_place(tally)
    predicted, correct = np.cumsum(tally[:, ::-1], axis=1)[:, ::-1]
    f1 = 2 * correct[1:] / np.maximum(predicted[1:] + correct[0], 1)
    best = np.flatnonzero(f1 == f1.max())
    return float(_CANDIDATES[best[len(best) // 2]])  # the middle of a tie leaves a margin on both sides


def _count_labelled(blocks: Iterable[Documents]) -> int:
    return sum(int(np.count_nonzero(np.diff(block.label_starts))) for block in blocks)


def _tally(model: FittedModel, blocks: Iterable[Documents]) -> NDArray[np.int64]:
    """How many scores exceed exactly n of the candidates: of all labels in row 0, and of the true ones in row 1."""
    tally = np.zeros((2, len(_CANDIDATES) + 1), np.int64)
    for block in blocks:
        labelled = block.take(np.flatnonzero(np.diff(block.label_starts)))
        scores = model.place(labelled).label_scores
        assert scores is not None
        rows = np.repeat(np.arange(len(labelled)), np.diff(labelled.label_starts))
        for counts, chosen in zip(tally, (scores.ravel(), scores[rows, labelled.label_ids]), strict=True):
            counts += np.bincount(np.searchsorted(_CANDIDATES, chosen), minlength=len(counts))
    return tally
