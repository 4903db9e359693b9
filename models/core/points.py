"""Documents as points that lie near those on the same subject, from nothing but a sample's own words."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from topictree.models.core.association import Association, sparse_times
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone, Group

DIMENSIONS = 128
_SPARE_DIMENSIONS = 32
_POWER_ITERATIONS = 4
_LSA_WEIGHT, _ENCODER_WEIGHT = 0.5, 1.6
"""Against 1 for the sums of word vectors."""


def word_directions(association: Association, generator: torch.Generator) -> Tensor:
    return normalize(association.word_vectors(DIMENSIONS, generator, _SPARE_DIMENSIONS, _POWER_ITERATIONS), dim=1)


def points_of(documents: Documents, word_vectors: Tensor, generator: torch.Generator, encoded: Tensor | None) -> Tensor:
    """Of unit length. `word_vectors` come from co-occurrence, and `encoded` from a sentence encoder."""
    idf = 1 + np.log((1 + len(documents)) / (1 + np.bincount(documents.word_ids, minlength=len(word_vectors))))
    weighted = documents.tf_idf(idf)
    lsa = leading_directions(weighted, DIMENSIONS, generator, Alone())
    views = [_LSA_WEIGHT * _view(weighted, lsa), _view(weighted, word_vectors)]
    if encoded is not None:
        encoded = normalize(encoded, dim=1)
        views.append(_ENCODER_WEIGHT * normalize(encoded - encoded.mean(0), dim=1))
    return normalize(torch.cat(views, dim=1), dim=1)


def leading_directions(rows: csr_array, count: int, generator: torch.Generator, group: Group) -> Tensor:
    """Right singular vectors of all ranks' rows, the first last, by subspace iteration (Halko and others, 2011)."""
    transposed, height = rows.T.tocsr(), np.array([rows.shape[0]])
    group.sum_in_place(height)
    basis = torch.randn(rows.shape[1], min(count + _SPARE_DIMENSIONS, height[0], rows.shape[1]), generator=generator)
    for _ in range(_POWER_ITERATIONS):
        group.sum_in_place(basis := sparse_times(transposed, sparse_times(rows, basis)))
        basis = torch.linalg.qr(basis).Q
    projected = sparse_times(rows, basis)
    group.sum_in_place(gram := projected.T @ projected)
    return torch.as_tensor(basis @ torch.linalg.eigh(gram)[1][:, -count:])


def _view(weighted: csr_array, word_rows: Tensor) -> Tensor:
    """The documents' sums of these rows, without the direction that they all share, at a mean length of 1."""
    sums = sparse_times(weighted, word_rows)
    shared = normalize(normalize(sums, dim=1).mean(0), dim=0)
    sums -= (sums @ shared)[:, None] * shared
    return torch.as_tensor(sums / (sums.norm(dim=1).mean() + 1e-12))
