"""How often labels share a document: the evidence from which the label tree is built."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.documents import Documents

_WHOLE_VOTE = 2**24
"""Votes are whole numbers, so that ties stay ties in whatever order they are summed."""


@dataclass(frozen=True)
class Cooccurrence:
    """Two symmetric matrices of labels × labels. Memory follows the pairs that do occur together."""

    pairs: csr_array
    """C: the documents that have both labels. The diagonal counts each label's own."""
    votes: csr_array
    """The same, but a document with n labels counts 1/n: one that has a hundred says little about any two."""
    labelled: int
    """How many documents have any label."""

    @classmethod
    def count(cls, documents: Documents, label_count: int) -> Self:
        ones = np.ones(len(documents.label_ids), np.bool_)
        starts = documents.label_starts.astype(np.int32)
        has_label = csr_array((ones, documents.label_ids, starts), shape=(len(documents), label_count), copy=True)
        has_label.sum_duplicates()
        lengths = np.diff(has_label.indptr).astype(np.int64)
        vote = has_label.astype(np.int64)
        vote.data[:] = _WHOLE_VOTE // np.repeat(lengths, lengths)
        by_label = csr_array(has_label.T, dtype=np.int32)
        return cls(by_label @ has_label, by_label @ vote, int(np.count_nonzero(lengths)))

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        first, *rest = parts
        return cls(
            sum((part.pairs for part in rest), first.pairs),
            sum((part.votes for part in rest), first.votes),
            sum(part.labelled for part in parts),
        )

    def frequencies(self) -> NDArray[np.int64]:
        return np.asarray(self.pairs.diagonal(), np.int64)


def companions_in(matrix: csr_array, label: int) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """The labels seen with `label`, itself included, and their entries in `pairs` or `votes`."""
    row = slice(matrix.indptr[label], matrix.indptr[label + 1])
    return matrix.indices[row], matrix.data[row]
