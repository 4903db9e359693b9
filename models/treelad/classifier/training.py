"""Make the classifier's examples from a finished sampler."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from topictree.models.documents import Documents
from topictree.models.rank import Rank
from topictree.models.treelad.classifier.examples import FOLDS, Examples, fold_of
from topictree.models.treelad.classifier.model import features
from topictree.models.treelad.model import FittedTreeLAD
from topictree.models.treelad.sampler import Sampler

_DOCUMENTS_AT_ONCE = 1024


def inverse_document_frequencies(rank: Rank, vocabulary_size: int) -> NDArray[np.float32]:
    """Smoothed as in scikit-learn, over the training documents."""
    counts = np.zeros(vocabulary_size + 1, np.int64)
    for block in rank.training:
        counts += np.append(np.bincount(block.word_ids, minlength=vocabulary_size), len(block))
    rank.group.sum_in_place(counts)
    return np.asarray(1 + np.log((counts[-1] + 1) / (counts[:-1] + 1)), np.float32)


def cross_fitted_examples(
    rank: Rank, sampler: Sampler, model: FittedTreeLAD, idf: NDArray[np.float32], on_progress: Callable[[float], None]
) -> Examples:
    """Place each fold's labelled documents as new ones, in topics made from the other folds' tokens.

    The final topics would give a training document's labels away: its tokens were assigned under them. This spends
    the sampler's counts. `on_progress` is told the share that is done.
    """
    examples = Examples(rank, len(idf) + len(model.tree) + 1, len(model.tree.label_nodes))
    for fold in range(FOLDS):
        others = partial(_lies_outside, fold)
        sampler.recount(others)
        blind = replace(model, word_probabilities=sampler.topics.means(), initial_weights=sampler.shares(others))
        for index, block in enumerate(rank.training):
            chosen = np.flatnonzero((fold_of(block.positions) == fold) & (np.diff(block.label_starts) > 0))
            for documents in block.take(chosen).in_blocks(_DOCUMENTS_AT_ONCE):
                examples.add(documents, features(documents, blind.node_weights(documents), idf))
                on_progress((fold + index / len(rank.training)) / FOLDS)
    return examples


def _lies_outside(fold: int, block: Documents) -> NDArray[np.bool_]:
    return np.asarray(fold_of(block.positions) != fold)
