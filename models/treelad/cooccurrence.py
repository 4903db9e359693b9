"""How often labels share a document: the evidence from which the label tree is built."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.documents import Documents


@dataclass(frozen=True)
class Cooccurrence:
    """Memory follows the pairs of labels that do occur together."""

    pairs: csr_array
    """C, labels × labels and symmetric: the documents that have both. The diagonal counts each label's own."""
    labelled: int
    """How many documents have any label."""

    @classmethod
    def count(cls, documents: Documents, label_count: int) -> Self:
        has_label = csr_array(
            (np.ones(len(documents.label_ids), np.int32), documents.label_ids, documents.label_starts),
            shape=(len(documents), label_count),
            copy=True,
        )
        has_label.sum_duplicates()
        has_label.data[:] = 1
        return cls(csr_array(has_label.T @ has_label), int(np.count_nonzero(np.diff(documents.label_starts))))

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        return cls(sum((part.pairs for part in parts[1:]), parts[0].pairs), sum(part.labelled for part in parts))

    def frequencies(self) -> NDArray[np.int64]:
        return np.asarray(self.pairs.diagonal(), np.int64)

    def companions(self, label: int) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """The labels seen with `label`, itself included, and on how many documents."""
        row = slice(self.pairs.indptr[label], self.pairs.indptr[label + 1])
        return self.pairs.indices[row], self.pairs.data[row]
