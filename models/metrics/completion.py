"""Document completion: infer a document's weights from half of its tokens, and score the other half."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import scrambled
from topictree.models.core.documents import Documents
from topictree.models.core.matrices import Rows, as_sparse
from topictree.models.tree.fitted import FittedModel

_DOCUMENTS_AT_ONCE = 512
_LEAST_PROBABILITY = float(np.finfo(np.float32).smallest_subnormal)
"""Stands for a probability that has underflowed in φ."""


@dataclass(frozen=True)
class Completion:
    log_likelihood: float = 0.0
    tokens: int = 0
    """The hidden ones."""
    documents: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """The same in any order."""
        listed = list(parts)
        likelihood = math.fsum(part.log_likelihood for part in listed)
        return cls(likelihood, sum(part.tokens for part in listed), sum(part.documents for part in listed))

    @property
    def perplexity(self) -> float | None:
        return math.exp(-self.log_likelihood / self.tokens) if self.tokens else None


@dataclass(frozen=True)
class Completer:
    """Completes documents in the tree that a model reports."""

    model: FittedModel

    def complete(self, documents: Documents) -> Completion:
        """A document that leaves either half empty is passed over."""
        from topictree.models.tree.kernels import word_likelihoods  # spares the client numba

        parts = []
        for block in documents.in_blocks(_DOCUMENTS_AT_ONCE):
            seen, hidden = split_tokens(block)
            whole = np.flatnonzero((np.diff(seen.word_starts) > 0) & (np.diff(hidden.word_starts) > 0))
            if len(whole):
                weights, hidden = as_sparse(self.model.place(seen.take(whole)).weights), hidden.take(whole)
                likelihoods = np.maximum(word_likelihoods(hidden, weights, self._topics), _LEAST_PROBABILITY)
                sums = np.add.reduceat(hidden.counts * np.log(likelihoods), hidden.word_starts[:-1])
                parts.append(Completion(math.fsum(sums), int(hidden.counts.sum()), len(whole)))
        return Completion.total(parts)

    @cached_property
    def _topics(self) -> Rows:
        return Rows.of(self.model.topics().word_probabilities)


def split_tokens(documents: Documents) -> tuple[Documents, Documents]:
    """The seen and the hidden tokens of each document, by fair coins that depend only on its position and the word.

    A hash gives 64 coins. Of a word that is repeated more often, each further 64 tokens are halved exactly.
    """
    positions = np.repeat(documents.positions.astype(np.uint64), np.diff(documents.word_starts))
    coins = scrambled(scrambled(positions) + documents.word_ids.astype(np.uint64))
    tossed = documents.counts % 64
    heads = np.bitwise_count(coins & ((np.uint64(1) << tossed.astype(np.uint64)) - np.uint64(1)))
    seen = ((documents.counts - tossed) // 2 + heads).astype(np.int32)
    return _with_counts(documents, seen), _with_counts(documents, documents.counts - seen)


def _with_counts(documents: Documents, counts: NDArray[np.int32]) -> Documents:
    kept = counts > 0
    starts = np.r_[0, np.cumsum(kept)][documents.word_starts]
    return replace(documents, word_starts=starts, word_ids=documents.word_ids[kept], counts=counts[kept])
