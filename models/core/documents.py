"""A block of documents as bags of words: what both models read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Documents:
    """Two ragged arrays. Document d holds `word_ids[word_starts[d]:word_starts[d + 1]]`, and its labels likewise."""

    word_starts: NDArray[np.int64]
    word_ids: NDArray[np.int32]
    """Ascending and distinct within a document."""
    counts: NDArray[np.int32]
    label_starts: NDArray[np.int64]
    label_ids: NDArray[np.int32]
    positions: NDArray[np.int64]
    """Each document's row number in the whole corpus, which no division among workers changes."""

    @classmethod
    def from_matrix(cls, matrix: Any, labels: list[list[int]] | None = None) -> Self:
        """From a documents × words matrix of counts, dense or sparse."""
        from scipy.sparse import csr_array

        rows = csr_array(matrix, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        labels = labels or [[] for _ in range(rows.shape[0])]
        return cls(
            word_starts=rows.indptr.astype(np.int64),
            word_ids=rows.indices.astype(np.int32),
            counts=rows.data.astype(np.int32),
            label_starts=_starts(np.array([len(own) for own in labels], np.int64)),
            label_ids=np.array([label for own in labels for label in own], np.int32),
            positions=np.arange(rows.shape[0], dtype=np.int64),
        )

    @classmethod
    def concatenate(cls, blocks: list[Self]) -> Self:
        if len(blocks) < 2:
            return blocks[0] if blocks else cls.from_matrix(np.zeros((0, 1)))
        return cls(
            word_starts=_starts(np.concatenate([np.diff(block.word_starts) for block in blocks])),
            word_ids=np.concatenate([block.word_ids for block in blocks]),
            counts=np.concatenate([block.counts for block in blocks]),
            label_starts=_starts(np.concatenate([np.diff(block.label_starts) for block in blocks])),
            label_ids=np.concatenate([block.label_ids for block in blocks]),
            positions=np.concatenate([block.positions for block in blocks]),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def token_counts(self) -> NDArray[np.int64]:
        return np.diff(_starts(self.counts)[self.word_starts])

    def in_blocks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def sampled(self, share: float) -> Self:
        """About this share of the corpus, the same however it is divided into blocks."""
        return self.take(np.flatnonzero(self.positions * _GOLDEN_RATIO % 1 < share))

    def take(self, rows: NDArray[np.integer]) -> Self:
        """The documents at `rows`, in that order."""
        word_starts, words = _gather(self.word_starts, rows)
        label_starts, labels = _gather(self.label_starts, rows)
        return type(self)(
            word_starts,
            self.word_ids[words],
            self.counts[words],
            label_starts,
            self.label_ids[labels],
            self.positions[rows],
        )


def _starts(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _gather(starts: NDArray[np.int64], rows: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The starts of the chosen rows of a ragged array, and the index of each of their entries."""
    lengths = starts[rows + 1] - starts[rows]
    new_starts = _starts(lengths)
    return new_starts, np.repeat(starts[rows] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
