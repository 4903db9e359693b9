"""How well a document fits a model's topics, and how that compares with held-out documents of about its length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.documents import Documents
from topictree.models.core.matrices import Rows, as_sparse
from topictree.models.tree.fitted import FittedModel, Topics

_TOPICS = 6
"""Only a document's heaviest are asked, so that a jumble of subjects fits badly."""
_GAIN_WEIGHT = 1.5
_WORST_FIT = -1000.0
"""Of a document with no known word."""
_PEERS = 400
_THINNED_DOCUMENTS = 400
_ROUNDING = 1e-6
"""Fits this close are equal, so that copies of a text tie on any processor."""

Floats = NDArray[np.float64]
Longs = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Fit:
    topics: Rows
    usual: Floats
    """Each word's share of the training tokens."""

    @classmethod
    def of_model(cls, topics: Topics, word_counts: Longs) -> Self:
        return cls(Rows.of(topics.word_probabilities), (word_counts + 1) / (word_counts + 1).sum())

    def of(self, documents: Documents, unknown: Longs, weights: csr_array) -> Floats:
        """The mean over its words of their log probability, and of their log gain over the corpus's frequencies.

        The first finds odd words, and the second usual words in odd company. An unknown word counts as the rarest.
        """
        from topictree.models.tree.kernels import heaviest, word_likelihoods  # spares the client numba

        owners, usual = (
            np.repeat(np.arange(len(documents)), np.diff(documents.word_starts)),
            self.usual[documents.word_ids],
        )
        likely = usual / 100 + word_likelihoods(documents, heaviest(weights, _TOPICS), self.topics)
        presence, absence = np.log1p(documents.counts), unknown * np.log(2)
        known = np.bincount(owners, presence * (np.log(likely) + _GAIN_WEIGHT * np.log(likely / usual)), len(documents))
        total = known + absence * (np.log(self.usual.min()) - _GAIN_WEIGHT)
        size = np.bincount(owners, presence, len(documents))
        return np.where(size > 0, total / np.maximum(size + absence, 1e-9), _WORST_FIT)

    def measure(self, model: FittedModel, documents: Documents, unknown: Longs) -> Floats:
        """The length and the fit of each document that has a token, in two columns."""
        known, fits = documents.token_counts(), self.of(documents, unknown, as_sparse(model.place(documents).weights))
        return np.asarray(np.column_stack([known + unknown, fits])[known + unknown > 0])


@dataclass(frozen=True, eq=False)
class HeldOut:
    lengths: Longs
    """In tokens, ascending."""
    fits: Floats

    @classmethod
    def of(cls, measured: Floats) -> Self:
        order = np.argsort(measured[:, 0], kind="stable")
        return cls(measured[order, 0].astype(np.int64), measured[order, 1])

    def novelties(self, lengths: Longs, fits: Floats) -> Floats:
        """For each document, the share of those nearest to it in length that fit better. Short ones vary more."""
        peers, novelties = min(_PEERS, len(self.lengths)), np.empty(len(fits))
        starts, ends = (np.searchsorted(self.lengths, lengths, side) for side in ("left", "right"))
        firsts = ((starts + ends - peers) // 2).clip(0, len(self.lengths) - peers)
        windows = np.column_stack([np.minimum(firsts, starts), np.maximum(firsts + peers, ends)])
        distinct, window_of = np.unique(windows, axis=0, return_inverse=True)
        for number, (first, end) in enumerate(distinct):
            ranked, rows = np.sort(self.fits[first:end]), np.flatnonzero(window_of == number)
            below = sum(np.searchsorted(ranked, fits[rows] + margin) for margin in (-_ROUNDING, _ROUNDING)) / 2
            novelties[rows] = 1 - below / len(ranked)
        return novelties


def thinned(documents: Documents, unknown: Longs) -> Iterator[tuple[Documents, Longs]]:
    """Random parts of some documents, of lengths that few documents have, so that a short new one has peers too."""
    rng, length = np.random.default_rng(0), np.quantile(documents.token_counts() + unknown, 0.05) / 1.5
    rows = np.resize(np.arange(len(documents)), _THINNED_DOCUMENTS)
    some, unknown = documents.take(rows), unknown[rows]
    while length >= 1:
        shares = np.minimum(length / np.maximum(some.token_counts() + unknown, 1), 1)
        counts = rng.binomial(some.counts, shares.repeat(np.diff(some.word_starts)))
        matrix = csr_array(
            (counts, some.word_ids, some.word_starts), shape=(len(some), some.word_ids.max(initial=0) + 1)
        )
        yield Documents.from_matrix(matrix), rng.binomial(unknown, shares)
        length /= 2
