"""A sample of the training documents, each as its words and as a point near those on the same subject."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from topictree.models.core.documents import Documents
from topictree.models.ntsntm.association import Association, sparse_times

Mapper = Callable[..., Any]
"""Like `map`, perhaps on several threads."""

_DIMENSIONS = 128
_SPARE_DIMENSIONS = 32
_POWER_ITERATIONS = 4
_LSA_WEIGHT, _ENCODER_WEIGHT = 0.5, 1.6
"""Against 1 for the sums of word vectors."""
_NEIGHBOURS = 15
_SMOOTHING_ROUNDS = 5
_ROWS_AT_ONCE = 512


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
        weighted = _tf_idf(documents, len(word_vectors))
        views = [_LSA_WEIGHT * _view(weighted, _lsa(weighted, generator)), _view(weighted, word_vectors)]
        if encoded is not None:
            encoded = normalize(encoded, dim=1)
            views.append(_ENCODER_WEIGHT * normalize(encoded - encoded.mean(0), dim=1))
        points = normalize(torch.cat(views, dim=1), dim=1)
        points = normalize(points @ torch.linalg.eigh(points.T @ points)[1][:, -_DIMENSIONS:], dim=1)

        # A neighbourhood must stay well within a leaf.
        count = 1 + min(_NEIGHBOURS, len(points) // (4 * leaves))
        parts = mapper(lambda rows: (rows @ points.T).topk(count, dim=1, sorted=False)[1], points.split(_ROWS_AT_ONCE))
        neighbours, smoothed = torch.cat(list(parts)), points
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


def word_directions(association: Association, generator: torch.Generator) -> Tensor:
    return normalize(association.word_vectors(_DIMENSIONS, generator, _SPARE_DIMENSIONS, _POWER_ITERATIONS), dim=1)


def counts_of(documents: Documents, words: int) -> csr_array:
    values = documents.counts.astype(np.float32)
    return csr_array((values, documents.word_ids, documents.word_starts), shape=(len(documents), words))


def presence_of(documents: Documents, words: int) -> csr_array:
    return counts_of(documents, words).log1p()


def one_hot(groups: NDArray[np.integer], count: int | None = None) -> csr_array:
    shape = (len(groups), count or int(groups.max()) + 1)
    return csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), shape=shape)


def _tf_idf(documents: Documents, words: int) -> csr_array:
    """Sublinear, with rows of unit length."""
    idf = 1 + np.log((1 + len(documents)) / (1 + np.bincount(documents.word_ids, minlength=words)))
    values = (1 + np.log(documents.counts)) * idf[documents.word_ids]
    values /= np.sqrt(np.add.reduceat(values**2, documents.word_starts[:-1])).repeat(np.diff(documents.word_starts))
    shape = (len(documents), words)
    return csr_array((values.astype(np.float32), documents.word_ids, documents.word_starts), shape=shape)


def _lsa(weighted: csr_array, generator: torch.Generator) -> Tensor:
    """The leading right singular vectors, by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    transposed = weighted.T.tocsr()
    basis = torch.randn(weighted.shape[1], min(_DIMENSIONS + _SPARE_DIMENSIONS, *weighted.shape), generator=generator)
    for _ in range(_POWER_ITERATIONS):
        basis = torch.linalg.qr(sparse_times(transposed, sparse_times(weighted, basis))).Q
    projected = sparse_times(weighted, basis)
    return torch.as_tensor(basis @ torch.linalg.eigh(projected.T @ projected)[1][:, -_DIMENSIONS:])


def _view(weighted: csr_array, word_rows: Tensor) -> Tensor:
    """The documents' sums of these rows, without the direction that they all share, at a mean length of 1."""
    sums = sparse_times(weighted, word_rows)
    shared = normalize(normalize(sums, dim=1).mean(0), dim=0)
    sums -= (sums @ shared)[:, None] * shared
    return torch.as_tensor(sums / (sums.norm(dim=1).mean() + 1e-12))
