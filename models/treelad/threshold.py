"""Choose the score above which a label is predicted."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.documents import Documents
from topictree.models.core.rank import Rank
from topictree.models.treelad.model import FittedTreeLAD

_CANDIDATES = np.geomspace(1e-4, 1, 401)[:-1].astype(np.float32)
_LEAST_VALIDATION_DOCUMENTS = 20
_TRAINING_SAMPLE = 5000
_DOCUMENTS_AT_ONCE = 1024


def with_thresholds(model: FittedTreeLAD, rank: Rank, on_block: Callable[[], None]) -> FittedTreeLAD:
    """The best micro-averaged F1 on the validation documents, joined by some training ones if they are too few."""
    sizes = np.array([_count_labelled(rank.validation), _count_labelled(rank.training)], np.int64)
    rank.group.sum_in_place(sizes)
    tallies = _tally(model, rank.validation, on_block)
    if sizes[0] < _LEAST_VALIDATION_DOCUMENTS:
        stride = sizes[1] // _TRAINING_SAMPLE + 1
        sample = (block.take(np.flatnonzero(block.positions % stride == 0)) for block in rank.training)
        tallies += _tally(model, sample, on_block)
    rank.group.sum_in_place(tallies)
    of_topics, of_classifier = map(_best_threshold, tallies)
    classifier = model.classifier and replace(model.classifier, threshold=of_classifier)
    return replace(model, label_threshold=of_topics, classifier=classifier)


def _best_threshold(tally: NDArray[np.int64]) -> float:
    predicted, correct = np.cumsum(tally[:, ::-1], axis=1)[:, ::-1]
    f1 = 2 * correct[1:] / np.maximum(predicted[1:] + correct[0], 1)
    best = np.flatnonzero(f1 == f1.max())
    return float(_CANDIDATES[best[len(best) // 2]])  # the middle of a tie leaves a margin on both sides


def _count_labelled(blocks: Iterable[Documents]) -> int:
    return sum(int(np.count_nonzero(np.diff(block.label_starts))) for block in blocks)


def _tally(model: FittedTreeLAD, blocks: Iterable[Documents], on_block: Callable[[], None]) -> NDArray[np.int64]:
    """For the topics and for the classifier, how many scores exceed exactly n of the candidates.

    Row 0 of each counts all labels, and row 1 the true ones.
    """
    tallies = np.zeros((2, 2, len(_CANDIDATES) + 1), np.int64)
    for block in blocks:
        for labelled in block.take(np.flatnonzero(np.diff(block.label_starts))).in_blocks(_DOCUMENTS_AT_ONCE):
            best = model.place(labelled)
            rows = np.repeat(np.arange(len(labelled)), np.diff(labelled.label_starts))
            for tally, placement in zip(tallies, (best.without_classifier or best, best), strict=True):
                scores = placement.label_scores
                assert scores is not None
                for counts, chosen in zip(tally, (scores.ravel(), scores[rows, labelled.label_ids]), strict=True):
                    counts += np.bincount(np.searchsorted(_CANDIDATES, chosen), minlength=len(counts))
            on_block()
    return tallies
