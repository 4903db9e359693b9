"""Train the classifier as one rank of a group."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.documents import Documents
from topictree.models.core.rank import Rank
from topictree.models.treelad.classifier.examples import Examples
from topictree.models.treelad.classifier.model import features
from topictree.models.treelad.model import FittedTreeLAD

FOLDS = 3
_DOCUMENTS_AT_ONCE = 1024
_MARGIN_FOR_RARITY = 0.2
_LEAST_EXAMPLES = 10


def inverse_document_frequencies(rank: Rank, vocabulary_size: int) -> NDArray[np.float32]:
    return 1 + _rarity(rank, lambda block: block.word_ids, vocabulary_size)


def target_margins(rank: Rank, label_count: int) -> NDArray[np.float32]:
    """A rare label asks more of its few documents, or common labels would outrank it even there."""
    return 1 + np.float32(_MARGIN_FOR_RARITY) * _rarity(rank, lambda block: block.label_ids, label_count)


def _rarity(rank: Rank, ids_in: Callable[[Documents], NDArray[np.int32]], size: int) -> NDArray[np.float32]:
    """-log of the share of training documents that have each id, smoothed as in scikit-learn's idf."""
    counts = _document_counts(rank, ids_in, size)
    return np.asarray(np.log((counts[-1] + 1) / (counts[:-1] + 1)), np.float32)


def _document_counts(rank: Rank, ids_in: Callable[[Documents], NDArray[np.int32]], size: int) -> NDArray[np.int64]:
    """How many training documents have each id, and then how many there are."""
    counts = np.zeros(size + 1, np.int64)
    for block in rank.training:
        counts += np.append(np.bincount(ids_in(block), minlength=size), len(block))
    rank.group.sum_in_place(counts)
    return counts


def add_cross_fitted(
    examples: Examples,
    rank: Rank,
    idf: NDArray[np.float32],
    fit_topics: Callable[[Rank], FittedTreeLAD],
    on_progress: Callable[[float], None],
) -> None:
    """Place each fold's labelled documents as new ones, in topics that were sampled afresh from the other folds.

    The final topics give a training document's labels away, even with its own tokens taken out, because those drew
    other documents' tokens after them. `on_progress` is told how many folds are done.
    """
    for fold in range(FOLDS):
        blind = fit_topics(replace(rank, training=_Selection(rank.training, partial(_outside, fold))))
        for index, block in enumerate(rank.training):
            chosen = np.flatnonzero((block.positions % FOLDS == fold) & (np.diff(block.label_starts) > 0))
            for documents in block.take(chosen).in_blocks(_DOCUMENTS_AT_ONCE):
                examples.add(documents, features(documents, blind.label_weights(documents), idf))
                on_progress(fold + index / len(rank.training))
        del blind  # before the next one is made


def with_at_most(rank: Rank, limit: int | None, documents: int, label_count: int) -> Rank:
    """Every rank reads every example, so their number must not grow with the corpus. Rare labels keep a few more."""
    if limit is None or documents <= limit:
        return rank
    frequencies = _document_counts(rank, lambda block: block.label_ids, label_count)[:-1]

    def sample(block: Documents) -> Documents:
        shares: Any = np.full(len(block), limit / documents)
        rows = np.repeat(np.arange(len(block)), np.diff(block.label_starts))
        np.maximum.at(shares, rows, _LEAST_EXAMPLES / frequencies[block.label_ids])
        return block.sampled(shares)

    return replace(rank, training=_Selection(rank.training, sample))


def _outside(fold: int, block: Documents) -> Documents:
    return block.take(np.flatnonzero(block.positions % FOLDS != fold))


class _Selection(Sequence[Documents]):
    """Some documents of each block, cut from it as it is read."""

    def __init__(self, blocks: Sequence[Documents], select: Callable[[Documents], Documents]) -> None:
        self._blocks, self._select = blocks, select

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: Any) -> Any:
        return self._select(self._blocks[int(index)])
