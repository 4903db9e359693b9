"""Each word's strongest NPMI partners in the training split. It stays sparse however long the vocabulary is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from topictree.models.core.compiling import compiled
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Group

_CONTEXT_WORDS = 10_000
_PAIRS_KEPT = 3_000_000
_PARTNER_RANGE = (64, 1000)
_COUNTS_AT_ONCE = 4_000_000
_PRIOR_DOCUMENTS = 2
"""A pair seen together n times keeps n / (n + this) of its NPMI: rare words reach a high one by chance."""


@dataclass(frozen=True)
class Association:
    partners: Tensor
    """Words × a fixed number of word ids, ascending in each row."""
    strengths: Tensor
    """The positive NPMI of each word with each of its partners."""

    @classmethod
    def count(cls, documents: Documents, vocabulary_size: int, group: Group) -> Self:
        """From every rank's `documents`. Partners are sought among the most frequent words."""
        ones = np.ones(len(documents.word_ids), np.int8)
        holds = csr_array((ones, documents.word_ids, documents.word_starts), shape=(len(documents), vocabulary_size))
        totals = np.append(np.bincount(documents.word_ids, minlength=vocabulary_size), len(documents))
        group.sum_in_place(totals)
        contexts = np.sort(np.argsort(-totals[:-1], kind="stable")[:_CONTEXT_WORDS])
        by_word, in_context = holds.T.tocsr(), _pattern(holds[:, contexts])
        log_shares = torch.from_numpy(np.log(np.maximum(totals[:-1], 1) / totals[-1])).float()
        context_ids = torch.from_numpy(contexts)

        kept = min(len(contexts), int(np.clip(_PAIRS_KEPT // vocabulary_size, *_PARTNER_RANGE)))
        partners, strengths = torch.zeros(vocabulary_size, kept, dtype=torch.int32), torch.zeros(vocabulary_size, kept)
        for words in torch.arange(vocabulary_size).split(_COUNTS_AT_ONCE // len(contexts)):
            together, holders = np.zeros((len(words), len(contexts)), np.int32), by_word[words.numpy()]
            _count_together(*_pattern(holders), *in_context, together)
            group.sum_in_place(together)
            own = slice(group.rank, None, group.size)  # the ranks share the ranking too
            counts = torch.from_numpy(together[own]).float()
            log_joint = (counts.clamp(min=1) / totals[-1]).log_().clamp_(max=-1e-6)
            npmi = (log_shares[words[own], None] + log_shares[context_ids]).div_(log_joint).sub_(1)  # equation 15
            npmi.clamp_(0, 1).mul_(counts / (counts + _PRIOR_DOCUMENTS)).mul_(words[own, None] != context_ids)
            columns = npmi.topk(kept, dim=1, sorted=False).indices.sort(dim=1).values
            partners[words[own]], strengths[words[own]] = context_ids[columns].int(), npmi.gather(1, columns)
        group.sum_in_place(partners)
        group.sum_in_place(strengths)
        return cls(partners, strengths)

    def to(self, device: torch.device) -> Self:
        return type(self)(self.partners.to(device), self.strengths.to(device))

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """For each row of two arrays of word ids, the strength of every pair: rows × first's × second's."""
        wanted = second[:, None, :].expand(-1, first.shape[1], -1).int().contiguous()
        partners: Tensor = self.partners.index_select(0, first.ravel()).unflatten(0, first.shape)
        found = torch.searchsorted(partners, wanted).clamp_(max=partners.shape[2] - 1)
        strengths = self.strengths.take(first[:, :, None] * partners.shape[2] + found)
        return strengths * (partners.gather(2, found) == wanted)

    def word_vectors(self, size: int, generator: torch.Generator, spare: int = 10, iterations: int = 2) -> Tensor:
        """U·√S of a randomised SVD (Halko, Martinsson and Tropp, 2011), padded with zeros to `size` columns."""
        words, kept = self.partners.shape
        starts = np.arange(words + 1) * kept
        matrix = csr_array(
            (self.strengths.numpy().ravel(), self.partners.numpy().ravel(), starts), shape=(words, words)
        )
        matrix = matrix.copy()
        matrix.eliminate_zeros()
        transposed = matrix.T.tocsr()
        basis = torch.linalg.qr(
            sparse_times(matrix, torch.randn(words, min(size + spare, words), generator=generator))
        ).Q
        for _ in range(iterations):
            basis = torch.linalg.qr(sparse_times(matrix, sparse_times(transposed, basis))).Q
        left, singular_values, _ = torch.linalg.svd(sparse_times(transposed, basis).T, full_matrices=False)
        vectors = (basis @ left * singular_values.sqrt())[:, :size]
        return torch.nn.functional.pad(vectors, (0, size - vectors.shape[1]))


def _pattern(matrix: csr_array) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)


@compiled()
def _count_together(
    holder_starts: NDArray[np.int64],
    holders: NDArray[np.uint32],
    context_starts: NDArray[np.int64],
    contexts: NDArray[np.uint32],
    together: NDArray[np.int32],
) -> None:
    """The product of two patterns, straight into a dense array. scipy's sparse product takes ten times as long."""
    for word in range(len(together)):
        row = together[word]
        for document in holders[holder_starts[word] : holder_starts[word + 1]]:
            for context in contexts[context_starts[document] : context_starts[document + 1]]:
                row[context] += 1


def sparse_times(matrix: csr_array, dense: Tensor) -> Tensor:
    """Several times as fast as scipy's own product."""
    columns, starts = (torch.from_numpy(part).long() for part in (matrix.indices, matrix.indptr[:-1]))
    return embedding_bag(
        columns, dense.contiguous(), starts, mode="sum", per_sample_weights=torch.from_numpy(matrix.data)
    )
