"""A sample of the training documents, each as its words and as a point near those on the same subject."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from topictree.models.core.compiling import compiled, frozen
from topictree.models.core.documents import Documents
from topictree.models.core.points import DIMENSIONS, points_of
from topictree.models.ntsntm.guide.neighbours import Mapper, nearest

_NEIGHBOURS = 15
_SMOOTHING_ROUNDS = 5


@dataclass(frozen=True)
class Sample:
    documents: Documents
    presence: csr_array
    """Documents × words: log(1 + count), which keeps one repeated word from deciding a subject."""
    points: Tensor
    """Of unit length."""
    smoothed: Tensor
    """Each point after it has several times become the mean of its neighbours."""
    graph: csr_array
    """Documents × documents: each one's neighbours, itself among them."""

    @classmethod
    def of(
        cls,
        documents: Documents,
        word_vectors: Tensor,
        leaves: int,
        generator: torch.Generator,
        mapper: Mapper,
        encoded: Tensor | None = None,
    ) -> Self:
        """`word_vectors` come from co-occurrence. `encoded` has a sentence encoder's vector for each document."""
        presence = presence_of(documents, len(word_vectors))
        points = points_of(documents, word_vectors, generator, encoded)
        points = normalize(points @ torch.linalg.eigh(points.T @ points)[1][:, -DIMENSIONS:], dim=1)

        # A neighbourhood must stay well within a leaf.
        count = 1 + min(_NEIGHBOURS, len(points) // (4 * leaves))
        neighbours, smoothed = torch.from_numpy(nearest(points.numpy(), count, mapper)), points
        for _ in range(_SMOOTHING_ROUNDS):
            smoothed = normalize(embedding_bag(neighbours, smoothed, mode="mean"), dim=1)
        starts, shape = np.arange(len(points) + 1) * count, (len(points),) * 2
        graph = csr_array((np.ones(starts[-1], np.float32), neighbours.numpy().ravel(), starts), shape=shape)
        return cls(documents, presence, points, smoothed, graph)

    def __len__(self) -> int:
        return len(self.documents)

    def take(self, rows: NDArray[np.integer]) -> Self:
        parts = self.presence[rows], self.points[rows], self.smoothed[rows], self.graph[rows][:, rows]
        return type(self)(self.documents.take(rows), *parts)

    def around(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean of a value over each document's neighbours, and then over theirs."""
        for _ in range(2):
            values = (self.graph @ values + values) / (self.graph.sum(axis=1) + 1)
        return values

    def totals(self, membership: NDArray[np.float32]) -> NDArray[np.float32]:
        """Groups × words: the sum of `presence`, for documents × groups that say how far each belongs to each."""
        return np.asarray(self.presence.T @ membership).T


def counts_of(documents: Documents, words: int) -> csr_array:
    values = documents.counts.astype(np.float32)
    return csr_array((values, documents.word_ids, documents.word_starts), shape=(len(documents), words))


def presence_of(documents: Documents, words: int) -> csr_array:
    return counts_of(documents, words).log1p()


def one_hot(groups: NDArray[np.integer], count: int | None = None) -> csr_array:
    shape = (len(groups), count or int(groups.max()) + 1)
    return csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), shape=shape)


def sums_by_group(rows: csr_array, groups: NDArray[np.int64]) -> NDArray[np.float32]:
    """Groups × columns."""
    sums = np.zeros((groups.max() + 1, rows.shape[1]), np.float32)
    _add_rows(frozen(rows.indptr, np.int64), frozen(rows.indices, np.int64), rows.data, frozen(groups, np.int64), sums)
    return sums


@compiled()
def _add_rows(
    starts: NDArray[np.int64],
    columns: NDArray[np.int64],
    values: NDArray[np.float32],
    groups: NDArray[np.int64],
    sums: NDArray[np.float32],
) -> None:
    for row, group in enumerate(groups):
        own = sums[group]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            own[np.uint64(columns[entry])] += values[entry]
